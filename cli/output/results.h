/* The row that sim, tune, verify and run give for a job. A command adds its own columns, with
 * table.h, between the beginning and the end or after it. */
#pragma once

#include "algos/job/job.h"
#include "cli/output/table.h"
#include "sim/predict/interval.h"

static inline TuttiTable *
tutti_results_new (void)
{
  return tutti_table_new ("results");
}

/* Adds a row with the call and its algorithm. */
void tutti_results_begin (TuttiTable *table, const TuttiJob *job);

/* The same for a request that has no job. */
void tutti_results_begin_request (TuttiTable *table, const TuttiRequest *request);

/* The time, and the bandwidths that follow from it. */
void tutti_results_time (TuttiTable *table, const TuttiJob *job, double seconds);
void tutti_results_request_time (TuttiTable *table, const TuttiRequest *request, double seconds);

/* The same for a prediction, with its interval in the table. */
void tutti_results_predicted_time (TuttiTable *table, const TuttiJob *job,
                                   const TuttiErrorSources *sources);

/* An interval: as the table's one column, and as the two fields of CSV and JSON. */
void tutti_results_show_interval (TuttiTable *table, TuttiTimeInterval interval);
void tutti_results_interval (TuttiTable *table, TuttiTimeInterval interval);

/* The rest of the call, which tutti_results_end() gives for a job. */
void tutti_results_call (TuttiTable *table, const TuttiRequest *request, int nodes,
                         int devices_per_node);

/* The schedule's @hash (0 if a large job has none), and the details that only CSV and JSON give. */
void tutti_results_end (TuttiTable *table, const TuttiJob *job, uint64_t hash);

void tutti_results_bound (TuttiTable *table, const TuttiJob *job);

/* tutti_results_end(), with how the prediction was folded and how sure it is. */
void tutti_results_end_prediction (TuttiTable *table, const TuttiJob *job,
                                   const TuttiPrediction *prediction,
                                   const TuttiErrorSources *sources);
