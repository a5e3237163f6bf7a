/* The memory and the time that follow from a pipeline's orders. */
#include "sim/workload/pipeline.h"

static double
walk_memory (const TuttiPipeline *pipeline, int stage, const double *kept)
{
  g_autoptr (GArray) order = tutti_pipeline_order (pipeline, stage);
  double held = 0, most = 0;

  for (guint i = 0; i < order->len; i++) {
    const TuttiStagePass *pass = &g_array_index (order, TuttiStagePass, i);
    held += pass->kind == TUTTI_PASS_FORWARD ? kept[pass->chunk] : 0;
    held -= tutti_pass_ends_backward (pass) ? kept[pass->chunk] : 0;
    most = MAX (most, held);
  }
  return most;
}

double
tutti_pipeline_peak (const TuttiPipeline *pipeline, int stage, const double *kept)
{
  int n_periods;
  TuttiPipeline shorter = tutti_pipeline_shorten (pipeline, &n_periods);
  const double peak = walk_memory (&shorter, stage, kept);

  shorter.n_micro_batches += pipeline->n_stages;
  return n_periods == 0 ? peak : peak + n_periods * (walk_memory (&shorter, stage, kept) - peak);
}

typedef struct {
  TuttiStagePass *order;
  gsize length, next;
  double now;
} StageClock;

typedef struct {
  const TuttiPipeline *pipeline;
  const TuttiPassSeconds *seconds;
  GArray *timeline;
  double *ends; /* of each pass forwards and backwards; negative until it has run */
} Timer;

static double *
end_of (const Timer *timer, const TuttiStagePass *pass, int chunk)
{
  return &timer->ends[((size_t) pass->micro_batch * tutti_pipeline_chunks (timer->pipeline) +
                       chunk) *
                          2 +
                      (pass->kind != TUTTI_PASS_FORWARD)];
}

/* Returns: whether the stage had a next pass with its input, and has run it. */
static gboolean
run_next (const Timer *timer, StageClock *clock, int stage)
{
  if (clock->next == clock->length)
    return FALSE;

  const TuttiStagePass *first = &clock->order[clock->next];
  const TuttiStagePass *last = first + first->joins_next;
  double start = clock->now, seconds = 0;

  for (const TuttiStagePass *pass = first; pass <= last; pass++) {
    const int source = tutti_pass_neighbour (pass, -1);
    const gboolean has_source = source >= 0 && source < tutti_pipeline_chunks (timer->pipeline);
    const double ready = has_source ? *end_of (timer, pass, source) : 0;
    if (ready < 0)
      return FALSE;
    start = MAX (start, ready);
    seconds += timer->seconds[pass->chunk].of[pass->kind];
  }
  clock->now = start + seconds;
  for (const TuttiStagePass *pass = first; pass <= last; pass++, clock->next++) {
    const TuttiTimedPass timed = { *pass, stage, start,
                                   start + timer->seconds[pass->chunk].of[pass->kind] };
    if (pass->kind != TUTTI_PASS_WEIGHTS)
      *end_of (timer, pass, pass->chunk) = clock->now;
    if (timer->timeline != NULL)
      g_array_append_val (timer->timeline, timed);
    start = timed.end;
  }
  return TRUE;
}

/* Sweeps up and down the stages, as the passes do. */
static double
walk_time (const TuttiPipeline *pipeline, const TuttiPassSeconds *seconds, GArray *timeline)
{
  const int p = pipeline->n_stages;
  const size_t n_ends = (size_t) 2 * pipeline->n_micro_batches * tutti_pipeline_chunks (pipeline);
  g_autofree double *ends = g_new (double, n_ends);
  g_autofree StageClock *clocks = g_new0 (StageClock, p);
  const Timer timer = { pipeline, seconds, timeline, ends };
  double end = 0;

  for (size_t i = 0; i < n_ends; i++)
    ends[i] = -1;
  for (int stage = 0; stage < p; stage++) {
    g_autoptr (GArray) order = tutti_pipeline_order (pipeline, stage);
    clocks[stage].order = g_array_steal (order, &clocks[stage].length);
  }
  for (gboolean has_moved = TRUE; has_moved;) {
    has_moved = FALSE;
    for (int i = 0; i < 2 * p; i++) {
      const int stage = MIN (i, 2 * p - 1 - i);
      while (run_next (&timer, &clocks[stage], stage))
        has_moved = TRUE;
    }
  }
  for (int stage = 0; stage < p; stage++) {
    end = MAX (end, clocks[stage].now);
    g_free (clocks[stage].order);
  }
  return end;
}

double
tutti_pipeline_time (const TuttiPipeline *pipeline, const TuttiPassSeconds *seconds,
                     GArray *timeline)
{
  int n_periods;
  TuttiPipeline shorter = tutti_pipeline_shorten (pipeline, &n_periods);

  if (n_periods == 0 || timeline != NULL)
    return walk_time (pipeline, seconds, timeline);

  const double time = walk_time (&shorter, seconds, NULL);
  shorter.n_micro_batches += pipeline->n_stages;
  return time + n_periods * (walk_time (&shorter, seconds, NULL) - time);
}
