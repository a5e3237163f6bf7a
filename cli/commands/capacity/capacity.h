/* The parts of `tutti capacity`. */
#pragma once

#include "base/text/units.h"
#include "cli/options/options.h"
#include "cli/options/study.h"
#include "sim/capacity/budget/budget.h"
#include "sim/capacity/serving/service.h"
#include "sim/capacity/step/search.h"

/* What the command's own options ask for. */
typedef struct {
  TuttiLanguageModel *model;
  int *stage_layers;
  TuttiLayoutSearch search;
  gboolean searches, tunes_fusion;
  double target;   /* seconds a step; 0 for none */
  double measured; /* the seconds of a real step, with the file for the fit to it; 0 for none */
  const char *fit_path;
  TuttiBudget budget;
} TuttiCapacityOptions;

gboolean tutti_capacity_options_read (const TuttiOptions *options, TuttiCapacityOptions *asked,
                                      GError **error);

gboolean tutti_measured_step_read (const TuttiOptions *options, TuttiCapacityOptions *asked,
                                   GError **error);

/* Fits the device of @description to the measured step, and saves it. The study gets that device,
 * and @step, whose layout was timed, is predicted with it. */
gboolean tutti_measured_step_fit (const TuttiCapacityOptions *asked, const TuttiOptions *options,
                                  cJSON *description, TuttiStudy *study, TuttiTrainingStep *step,
                                  GError **error);

/* @steps holds TuttiTrainingStep, the best first. @by_default is that one with HCCL's own fusion,
 * or NULL.
 */
TuttiTable *tutti_steps_table (const GArray *steps, const TuttiTrainingStep *by_default,
                               const TuttiCluster *cluster, const TuttiBudget *budget);
gboolean tutti_steps_print (const GArray *steps, const TuttiTrainingStep *by_default,
                            const TuttiCluster *cluster, const TuttiBudget *budget,
                            TuttiFormat format, GError **error);

/* Sets the fields of one step in the newest row. */
void tutti_step_fields (TuttiTable *table, const TuttiTrainingStep *step,
                        const TuttiTrainingStep *by_default, const TuttiCluster *cluster,
                        const TuttiBudget *budget);

/* Returns: (transfer full): the passes of a step that is just long enough to show how its pipeline
 * runs; NULL if it has no pipeline, or too large a one to draw. */
TuttiTable *tutti_passes_table (const TuttiTraining *training, const TuttiSetup *setup);

/* Refuses the first of the options in @names, with spaces between them, that was given. */
gboolean tutti_options_refuse_any (const TuttiOptions *options, const char *names, const char *why,
                                   GError **error);

/* Reads the command's own option @name, if it was given, as a quantity above 0. */
gboolean tutti_own_quantity (const TuttiOptions *options, const char *name, TuttiUnit unit,
                             double *value, GError **error);

gboolean tutti_device_check (const TuttiCluster *cluster, GError **error);

/* Reads the prices for cluster @index of @n_clusters. */
gboolean tutti_prices_read (const TuttiOptions *options, guint index, guint n_clusters,
                            TuttiPrices *prices, GError **error);

/* Leaves the prices to the caller if there are several clusters. */
gboolean tutti_budget_read (const TuttiOptions *options, TuttiBudget *budget, GError **error);

/* What follows from @budget: as fields of the newest row, and as sentences. */
void tutti_budget_fields (TuttiTable *table, const TuttiBudget *budget,
                          const TuttiTrainingStep *step, const TuttiCluster *cluster);
void tutti_budget_print (const TuttiBudget *budget, const TuttiTrainingStep *step,
                         const TuttiCluster *cluster);

/* Returns: (transfer full): one whole step of the layout in @options, on the cluster of @study.
 * @merges is as in tutti_step_graph_write(). */
TuttiWorkload *tutti_capacity_step (const TuttiOptions *options, TuttiStudy *study, gboolean merges,
                                    GError **error);

/* --compare. */
gboolean tutti_compare_run (const TuttiOptions *options, TuttiCapacityOptions *asked,
                            GError **error);

/* --serve. */
gboolean tutti_serve_run (const TuttiOptions *options, const TuttiCapacityOptions *asked,
                          GError **error);

/* @services holds TuttiService, the best first. Also writes any report. */
gboolean tutti_services_print (const GArray *services, const TuttiCluster *cluster,
                               const TuttiPrices *prices, const TuttiOptions *options,
                               GError **error);
