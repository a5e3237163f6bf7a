/* What `tutti sim --explain` adds to a result. */
#pragma once

#include "algos/job/job.h"
#include "cli/output/table.h"
#include "sim/explain/explain.h"

/* Explains the newest row of @results in its fields. For the table format it also appends to @text
 * the tables that are to follow the results. */
void tutti_results_explain (TuttiTable *results, const TuttiJob *job,
                            const TuttiExplainer *explainer, TuttiFormat format, GString *text);
