#include "sim/workload/replay-private.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "topologies/network/link.h"

#include <math.h>
#include <stdlib.h>

double
tutti_slowest_device (const TuttiCluster *cluster, int first, int count)
{
  double least = tutti_device_speeds (cluster, first).compute;

  for (int device = first; !tutti_nodes_are_alike (cluster) && device < first + count; device++)
    least = MIN (least, tutti_device_speeds (cluster, device).compute);
  return least;
}

double
tutti_slowest_of_program (const TuttiWorkload *workload, const TuttiCluster *cluster, int program)
{
  const int stride = workload->stride;
  double least = INFINITY;

  for (int first = program * stride; first < workload->n_ranks;
       first += workload->n_programs * stride)
    least = MIN (least, tutti_slowest_device (cluster, first, stride));
  return least;
}

TuttiLinkClass
tutti_busiest_link (const double *uses)
{
  TuttiLinkClass busiest = TUTTI_NO_LINK;
  double most = 0;

  /* On a tie the nearer link wins: uplinks that merely keep up with the NICs limit nothing. */
  for (TuttiLinkClass class = 0; class < TUTTI_N_LINK_CLASSES; class ++) {
    if (uses[class] > most * (1 + 1e-6)) {
      busiest = class;
      most = uses[class];
    }
  }
  return busiest;
}

/* Of the actions with ids from @first to @last. */
static double
compute_between (const TuttiProgram *program, size_t first, size_t last)
{
  double sum = 0;

  for (size_t id = first; id <= last; id++)
    if (program->actions.items[id - 1].kind == TUTTI_ACTION_DEVICE)
      sum += program->actions.items[id - 1].seconds;
  return sum;
}

static double
compute_seconds (const TuttiWorkload *workload, const TuttiCluster *cluster)
{
  double most = 0;

  for (int i = 0; i < workload->n_programs; i++) {
    const TuttiProgram *program = &workload->programs[i];
    most = MAX (most, compute_between (program, 1, program->actions.length) /
                          tutti_slowest_of_program (workload, cluster, i));
  }
  return most;
}

static int
compare_steps (const void *left, const void *right)
{
  return TUTTI_COMPARE (((const TuttiReplayedStep *) left)->seconds,
                        ((const TuttiReplayedStep *) right)->seconds);
}

/* The first step also sets up the optimizer, and others may evaluate or save, so this is the median
 * of those after the first. */
static TuttiReplayedStep
typical_step (const TuttiProgram *program, const TuttiActionSpan *spans,
              const TuttiActionSpan *free_spans)
{
  const size_t first = program->marks.length > 2 ? 1 : 0,
               n_steps = program->marks.length - 1 - first;
  g_autofree TuttiReplayedStep *steps = g_new (TuttiReplayedStep, n_steps);

  for (size_t i = 0; i < n_steps; i++) {
    const TuttiActionId *marks = &program->marks.items[first + i];
    steps[i] = (TuttiReplayedStep){ spans[marks[1] - 1].end - spans[marks[0] - 1].end,
                                    free_spans[marks[1] - 1].end - free_spans[marks[0] - 1].end,
                                    compute_between (program, marks[0], marks[1]) };
  }
  qsort (steps, n_steps, sizeof *steps, compare_steps);
  return steps[(n_steps - 1) / 2];
}

static void
find_step (TuttiReplay *replay, const TuttiWorkload *workload, const TuttiCluster *cluster,
           const GPtrArray *free_spans)
{
  TuttiReplayedStep *step = &replay->step;

  for (int i = 0; workload->keeps_spans && i < workload->n_programs; i++) {
    if (workload->programs[i].marks.length < 2)
      continue;

    const TuttiReplayedStep own =
        typical_step (&workload->programs[i], replay->spans->pdata[i], free_spans->pdata[i]);
    step->seconds = MAX (step->seconds, own.seconds);
    step->free_seconds = MAX (step->free_seconds, own.free_seconds);
    step->compute_seconds =
        MAX (step->compute_seconds,
             own.compute_seconds / tutti_slowest_of_program (workload, cluster, i));
  }
}

/* A call on the critical path may still hide computation, so only its share of the path counts. */
static void
share_out_exposed (TuttiReplay *replay, size_t n_calls)
{
  const double added = MAX (replay->seconds - replay->free_seconds, 0);
  double on_path = 0;

  for (size_t i = 0; i < n_calls; i++)
    on_path += replay->exposed[i];
  for (size_t i = 0; i < n_calls && on_path > 0; i++)
    replay->exposed[i] *= added / on_path;
}

gboolean
tutti_replay_needs_all_ranks (const TuttiWorkload *workload, const TuttiSetup *setup,
                              gboolean estimates)
{
  for (size_t i = 0; i < workload->communicators.length; i++)
    if (workload->communicators.items[i].ranks != NULL)
      return TRUE;
  return !estimates && (setup->fold == TUTTI_FOLD_OFF ||
                        workload->n_ranks != tutti_cluster_size (setup->cluster));
}

TuttiReplayedCall
tutti_replayed_call (int call, const TuttiRecipe *recipe, uint64_t hash)
{
  return (TuttiReplayedCall){ call, g_intern_string (recipe->name), recipe->choice.split,
                              recipe->n_loops, hash };
}

static gboolean
replay_from_times (const TuttiWorkload *workload, TuttiTimes *times, TuttiReplay *replay,
                   GError **error)
{
  if (!tutti_simulate_representatives (workload, times->setup->cluster, times, replay, error))
    return FALSE;
  for (size_t i = 0; i < workload->calls.length; i++) {
    const TuttiTiming *timing =
        g_hash_table_lookup (times->timings, &workload->calls.items[i].request);
    if (timing != NULL && timing->job != NULL && timing->request.op != TUTTI_SENDRECV) {
      const TuttiReplayedCall call =
          tutti_replayed_call ((int) i, timing->job->recipes[0], timing->alone.hash);
      g_array_append_val (replay->calls, call);
    }
  }
  return TRUE;
}

gboolean
tutti_replay_check_devices (const TuttiWorkload *workload, const TuttiCluster *cluster,
                            GError **error)
{
  return tutti_slowest_device (cluster, 0, workload->n_ranks) > 0 ||
         tutti_refuse (
             error, "a device has failed, and the job needs it; drop it from the cluster's faults");
}

TuttiReplay *
tutti_replay (const TuttiWorkload *workload, TuttiTimes *times, GError **error)
{
  const TuttiSetup *setup = times->setup;
  g_autoptr (TuttiReplay) replay = g_new0 (TuttiReplay, 1);

  if (!tutti_replay_check_devices (workload, setup->cluster, error))
    return NULL;
  replay->exposed = g_new0 (double, workload->calls.length + 1);
  if (!tutti_simulate_representatives (workload, setup->cluster, NULL, replay, error))
    return NULL;

  g_autoptr (GPtrArray) free_spans = replay->spans;
  *replay = (TuttiReplay){ .free_seconds = replay->seconds,
                           .compute_seconds = compute_seconds (workload, setup->cluster),
                           .exposed = replay->exposed,
                           .calls = g_array_new (FALSE, FALSE, sizeof (TuttiReplayedCall)) };
  for (size_t i = 0; i < workload->calls.length; i++)
    replay->exposed[i] = 0;
  if (tutti_replay_needs_all_ranks (workload, setup, times->estimates)
          ? !tutti_simulate_all_ranks (workload, setup, replay, error)
          : !replay_from_times (workload, times, replay, error))
    return NULL;
  share_out_exposed (replay, workload->calls.length);
  find_step (replay, workload, setup->cluster, free_spans);
  return g_steal_pointer (&replay);
}

void
tutti_replay_free (TuttiReplay *replay)
{
  g_clear_pointer (&replay->calls, g_array_unref);
  g_clear_pointer (&replay->spans, g_ptr_array_unref);
  g_free (replay->exposed);
  g_free (replay->sources);
  g_free (replay);
}

double
tutti_replay_exposed (const TuttiReplay *replay, const TuttiWorkload *workload, const char *name,
                      unsigned operators)
{
  double sum = 0;

  for (size_t i = 0; i < workload->calls.length; i++)
    if (g_str_equal (tutti_workload_communicator_of (workload, (int) i)->name, name) &&
        operators & TUTTI_OPERATOR_BIT (workload->calls.items[i].request.op))
      sum += replay->exposed[i];
  return sum;
}

static TuttiErrorSources
sources_of_call (const TuttiReplay *replay, const TuttiWorkload *workload, const TuttiTimes *times,
                 size_t call)
{
  const TuttiTiming *timing =
      g_hash_table_lookup (times->timings, &workload->calls.items[call].request);

  if (replay->sources != NULL)
    return replay->sources[call];
  return timing != NULL && timing->job != NULL ? tutti_error_sources (timing->job, &timing->alone)
                                               : (TuttiErrorSources){ 0 };
}

/* The calls share one cluster, so their errors do not average out. */
TuttiTimeInterval
tutti_replay_interval (const TuttiReplay *replay, const TuttiWorkload *workload,
                       const TuttiTimes *times)
{
  TuttiTimeInterval total = { replay->seconds, replay->seconds };

  for (size_t i = 0; i < workload->calls.length; i++) {
    if (replay->exposed[i] == 0)
      continue;

    const TuttiErrorSources sources = sources_of_call (replay, workload, times, i);
    const TuttiTimeInterval own =
        tutti_time_interval (&times->setup->cluster->uncertainty, &sources);
    if (sources.seconds > 0) {
      total.low -= replay->exposed[i] * (1 - own.low / sources.seconds);
      total.high += replay->exposed[i] * (own.high / sources.seconds - 1);
    }
  }
  return total;
}
