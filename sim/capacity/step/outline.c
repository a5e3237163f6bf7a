#include "sim/capacity/step/outline.h"

#include "sim/capacity/step/passes.h"

#include <math.h>

static double
call_seconds (TuttiTimes *times, const TuttiRequest *request)
{
  if (request->bytes == 0)
    return 0;

  const TuttiTiming *timing = tutti_times_get (times, request, NULL);
  return timing != NULL ? timing->alone.seconds : INFINITY;
}

static double
pass_seconds (const TuttiStages *stages, const TuttiChunk *chunk, TuttiPassKind kind,
              TuttiTimes *times)
{
  const gboolean hides_experts = stages->pipeline.kind == TUTTI_DUALPIPE &&
                                 tutti_training_overlaps (stages->training, TUTTI_EP);
  g_auto (TuttiPassWork) work = { 0 };

  tutti_pass_work_add (&work, stages, kind, chunk->first, chunk->last);

  double seconds = work.device;
  for (size_t i = 0; i < work.calls.length; i++) {
    const TuttiPassCall *call = &work.calls.items[i];
    const double own = call_seconds (times, &call->request);
    const double slowed = own * tutti_call_share (stages->cluster);

    seconds += call->count *
               (call->role == TUTTI_EP && hides_experts ? 0 : fmax (own - call->beside, slowed));
  }
  return MAX (seconds, work.host);
}

static double
time_passes (const TuttiStages *stages, const TuttiPipeline *pipeline, TuttiTimes *times,
             GArray *timeline)
{
  const int n_chunks = tutti_pipeline_chunks (pipeline);
  g_autofree TuttiPassSeconds *seconds = g_new (TuttiPassSeconds, n_chunks);

  for (int i = 0; i < n_chunks; i++) {
    for (TuttiPassKind kind = 0; kind < TUTTI_N_PASS_KINDS; kind++) {
      seconds[i].of[kind] = pass_seconds (stages, &stages->chunks[i], kind, times);
      if (isinf (seconds[i].of[kind]))
        return INFINITY;
    }
  }
  return tutti_pipeline_time (pipeline, seconds, timeline);
}

/* The calls between the replicas of the first stage run one after another. */
static double
time_replicas (const TuttiStages *stages, gboolean of_experts, TuttiTimes *times)
{
  const TuttiTraining *training = stages->training;
  const int m = stages->pipeline.n_micro_batches;
  double seconds = 0;

  for (int i = 0, index; (index = tutti_pipeline_held (&stages->pipeline, 0, i)) >= 0; i++) {
    for (guint j = 0; j < stages->chunks[index].buckets->len; j++) {
      const TuttiBucket *bucket = &g_array_index (stages->chunks[index].buckets, TuttiBucket, j);
      const TuttiRequest gather =
          tutti_bucket_request (training, bucket, TUTTI_GATHER_WEIGHTS, of_experts);
      const TuttiRequest sum =
          tutti_bucket_request (training, bucket, TUTTI_SUM_SHARDS, of_experts);

      seconds += call_seconds (times, &gather) *
                     (tutti_training_frees_weights (training) ? (j > 0 ? 2 : 1) * m : 1) +
                 call_seconds (times, &sum) * (tutti_training_frees_gradients (training) ? m : 1);
    }
  }
  return seconds;
}

double
tutti_step_bound (const TuttiTraining *training, TuttiTimes *times)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, times->setup->cluster);
  const double replicas =
      fmax (time_replicas (stages, FALSE, times), time_replicas (stages, TRUE, times));

  return fmax (time_passes (stages, &stages->pipeline, times, NULL), replicas);
}

/* Except in DualPipe, the last stage starts when a micro-batch has passed all others. */
double
tutti_step_quick_bound (const TuttiTraining *training, TuttiTimes *times)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, times->setup->cluster);
  const TuttiPipeline *pipeline = &stages->pipeline;
  const int last = pipeline->n_stages - 1;
  const gboolean splits_backward = pipeline->kind == TUTTI_ZERO_BUBBLE;
  double seconds = 0;

  for (int i = 0; i < tutti_pipeline_chunks (pipeline) && pipeline->kind != TUTTI_DUALPIPE; i++) {
    const TuttiChunk *chunk = &stages->chunks[i];
    const int n_passes = i % pipeline->n_stages == last ? pipeline->n_micro_batches : i < last;

    if (n_passes > 0)
      seconds += n_passes *
                 (pass_seconds (stages, chunk, TUTTI_PASS_FORWARD, times) +
                  (splits_backward ? 0 : pass_seconds (stages, chunk, TUTTI_PASS_BACKWARD, times)));
  }
  return seconds;
}

GArray *
tutti_step_timeline (const TuttiTraining *training, const TuttiPipeline *pipeline,
                     TuttiTimes *times)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, times->setup->cluster);
  GArray *timeline = g_array_new (FALSE, FALSE, sizeof (TuttiTimedPass));

  time_passes (stages, pipeline, times, timeline);
  return timeline;
}
