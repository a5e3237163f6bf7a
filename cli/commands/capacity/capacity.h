/* The parts of `tutti capacity`. */
#pragma once

#include "cli/options/options.h"
#include "cli/options/study.h"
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
                               const TuttiCluster *cluster);
gboolean tutti_steps_print (const GArray *steps, const TuttiTrainingStep *by_default,
                            const TuttiCluster *cluster, TuttiFormat format, GError **error);

/* Returns: (transfer full): the passes of a step that is just long enough to show how its pipeline
 * runs; NULL if it has no pipeline, or too large a one to draw. */
TuttiTable *tutti_passes_table (const TuttiTraining *training, const TuttiSetup *setup);
