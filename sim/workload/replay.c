#include "sim/workload/replay-private.h"

#include "base/core/error.h"
#include "topologies/network/link.h"

double
tutti_slowest_device (const TuttiCluster *cluster, int first, int count)
{
  double least = tutti_device_speeds (cluster, first).compute;

  for (int device = first; !tutti_nodes_are_alike (cluster) && device < first + count; device++)
    least = MIN (least, tutti_device_speeds (cluster, device).compute);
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

static double
compute_seconds (const TuttiWorkload *workload, const TuttiCluster *cluster)
{
  const int n_ranks = workload->n_ranks / workload->n_programs;
  double most = 0;

  for (int i = 0; i < workload->n_programs; i++) {
    const TuttiProgram *program = &workload->programs[i];
    double sum = 0;
    for (size_t j = 0; j < program->actions.length; j++)
      if (program->actions.items[j].kind == TUTTI_ACTION_DEVICE)
        sum += program->actions.items[j].seconds;
    most = MAX (most, sum / tutti_slowest_device (cluster, i * n_ranks, n_ranks));
  }
  return most;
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

static gboolean
needs_all_ranks (const TuttiWorkload *workload, const TuttiTimes *times)
{
  for (size_t i = 0; i < workload->communicators.length; i++)
    if (workload->communicators.items[i].ranks != NULL)
      return TRUE;
  return !times->estimates && (times->setup->fold == TUTTI_FOLD_OFF ||
                               workload->n_ranks != tutti_cluster_size (times->setup->cluster));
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

TuttiReplay *
tutti_replay (const TuttiWorkload *workload, TuttiTimes *times, GError **error)
{
  const TuttiSetup *setup = times->setup;
  g_autoptr (TuttiReplay) replay = g_new0 (TuttiReplay, 1);

  if (tutti_slowest_device (setup->cluster, 0, workload->n_ranks) == 0)
    return tutti_refuse_null (
        error, "a device has failed, and the job needs it; drop it from the cluster's faults");
  replay->exposed = g_new0 (double, workload->calls.length + 1);
  if (!tutti_simulate_representatives (workload, setup->cluster, NULL, replay, error))
    return NULL;
  *replay = (TuttiReplay){ .free_seconds = replay->seconds,
                           .compute_seconds = compute_seconds (workload, setup->cluster),
                           .exposed = replay->exposed,
                           .calls = g_array_new (FALSE, FALSE, sizeof (TuttiReplayedCall)) };
  for (size_t i = 0; i < workload->calls.length; i++)
    replay->exposed[i] = 0;
  if (needs_all_ranks (workload, times) ? !tutti_simulate_all_ranks (workload, setup, replay, error)
                                        : !replay_from_times (workload, times, replay, error))
    return NULL;
  share_out_exposed (replay, workload->calls.length);
  return g_steal_pointer (&replay);
}

void
tutti_replay_free (TuttiReplay *replay)
{
  g_clear_pointer (&replay->calls, g_array_unref);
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
