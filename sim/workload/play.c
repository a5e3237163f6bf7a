#include "sim/workload/play-private.h"

#include "base/core/error.h"
#include "topologies/network/link.h"

double
tutti_slowest_device (const TuttiCluster *cluster, int first, int count)
{
  double least = 1;

  for (int device = first; cluster->faults != NULL && device < first + count; device++)
    least = MIN (least, tutti_device_factor (cluster, device));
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
share_out_exposed (TuttiPlay *play, size_t n_calls)
{
  const double added = MAX (play->seconds - play->free_seconds, 0);
  double on_path = 0;

  for (size_t i = 0; i < n_calls; i++)
    on_path += play->exposed[i];
  for (size_t i = 0; i < n_calls && on_path > 0; i++)
    play->exposed[i] *= added / on_path;
}

static gboolean
runs_in_full (const TuttiWorkload *workload, const TuttiTimes *times)
{
  for (size_t i = 0; i < workload->communicators.length; i++)
    if (workload->communicators.items[i].ranks != NULL)
      return TRUE;
  return !tutti_times_are_estimates (times) &&
         (tutti_times_setup (times)->fold == TUTTI_FOLD_OFF ||
          workload->n_ranks != tutti_cluster_size (tutti_times_setup (times)->cluster));
}

TuttiPlayedCall
tutti_played_call (int call, const TuttiRecipe *recipe, uint64_t hash)
{
  return (TuttiPlayedCall){ call, g_intern_string (recipe->name), recipe->choice.split,
                            recipe->n_loops, hash };
}

static gboolean
play_from_times (const TuttiWorkload *workload, TuttiTimes *times, TuttiPlay *play, GError **error)
{
  if (!tutti_play_in_brief (workload, tutti_times_setup (times)->cluster, times, play, error))
    return FALSE;
  for (size_t i = 0; i < workload->calls.length; i++) {
    const TuttiTiming *timing = tutti_times_find (times, &workload->calls.items[i].request);
    if (timing != NULL && timing->job != NULL && timing->request.op != TUTTI_SENDRECV) {
      const TuttiPlayedCall call =
          tutti_played_call ((int) i, timing->job->recipes[0], timing->alone.hash);
      g_array_append_val (play->calls, call);
    }
  }
  return TRUE;
}

TuttiPlay *
tutti_play (const TuttiWorkload *workload, TuttiTimes *times, GError **error)
{
  const TuttiSetup *setup = tutti_times_setup (times);
  g_autoptr (TuttiPlay) play = g_new0 (TuttiPlay, 1);

  if (tutti_slowest_device (setup->cluster, 0, workload->n_ranks) == 0) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "a device has failed, and the job needs it; drop it from the cluster's faults");
    return NULL;
  }
  play->exposed = g_new0 (double, workload->calls.length + 1);
  if (!tutti_play_in_brief (workload, setup->cluster, NULL, play, error))
    return NULL;
  *play = (TuttiPlay){ .free_seconds = play->seconds,
                       .compute_seconds = compute_seconds (workload, setup->cluster),
                       .exposed = play->exposed,
                       .calls = g_array_new (FALSE, FALSE, sizeof (TuttiPlayedCall)) };
  for (size_t i = 0; i < workload->calls.length; i++)
    play->exposed[i] = 0;
  if (runs_in_full (workload, times) ? !tutti_play_in_full (workload, setup, play, error)
                                     : !play_from_times (workload, times, play, error))
    return NULL;
  share_out_exposed (play, workload->calls.length);
  return g_steal_pointer (&play);
}

void
tutti_play_free (TuttiPlay *play)
{
  if (play == NULL)
    return;
  g_clear_pointer (&play->calls, g_array_unref);
  g_free (play->exposed);
  g_free (play);
}

double
tutti_play_exposed (const TuttiPlay *play, const TuttiWorkload *workload, const char *name,
                    unsigned operators)
{
  double sum = 0;

  for (size_t i = 0; i < workload->calls.length; i++)
    if (g_str_equal (tutti_workload_communicator_of (workload, (int) i)->name, name) &&
        operators & TUTTI_OPERATOR_BIT (workload->calls.items[i].request.op))
      sum += play->exposed[i];
  return sum;
}
