/* Writes a training step as a workload, with a program for each stage of the pipeline. */
#pragma once

#include "sim/capacity/step/stages.h"
#include "sim/workload/workload.h"

/* The step follows @pipeline, whatever the batch. Its communicators are named by their roles. With
 * @merges, one action stands for equal calls of a pass. Gives in @host_wait the most seconds by
 * which a stage's host takes longer than its device. */
TuttiWorkload *tutti_step_graph_write (const TuttiStages *stages, const TuttiPipeline *pipeline,
                                       gboolean merges, double *host_wait);

/* Returns: (transfer full): a short step, which makes every call that the real one does. */
TuttiWorkload *tutti_step_graph_short (const TuttiTraining *training, const TuttiCluster *cluster);
