#include "algos/job/synthesis.h"

#include "algos/job/graph-bound.h"
#include "algos/packing/packing.h"
#include "algos/select/resolve.h"
#include "algos/synth/synth.h"
#include "base/core/error.h"

/* More trees must gain this share of the time to be worth their pieces. */
#define MIN_GAIN 0.006

/* Gains come in steps, so this many forests in a row may bring none. */
enum { PATIENCE = 3 };

static TuttiPacking *
packing_of (const TuttiJob *job)
{
  TuttiPacking *packing = tutti_packing_new (job->cluster, job->request.shape, job->calls);
  g_autofree char *key =
      g_strdup_printf ("packing %" G_GUINT64_FORMAT, tutti_packing_digest (packing));

  if (g_datalist_get_data (job->cluster->attached, key) == NULL)
    g_datalist_set_data_full (job->cluster->attached, key, packing,
                              (GDestroyNotify) tutti_packing_free);
  else
    tutti_packing_free (packing);
  return g_datalist_get_data (job->cluster->attached, key);
}

gboolean
tutti_synthesise (const TuttiJob *job, TuttiChoice *choice, TuttiLimits limits, GError **error)
{
  static GMutex lock;
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  TuttiChoice tried = *choice;
  TuttiAlgorithmSpec spec;
  double least = INFINITY;

  if (!tutti_algorithm_resolve (&tried, call.op, &spec, error))
    return FALSE;
  if (tutti_cluster_size (job->cluster) > TUTTI_MAX_FOREST_DEVICES)
    return tutti_refuse (error, "synth takes clusters of at most %d devices, and this has %d",
                         TUTTI_MAX_FOREST_DEVICES, tutti_cluster_size (job->cluster));

  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  const TuttiGraphCut cut = tutti_graph_cut (job);
  const double optimum =
      cut.kind != TUTTI_CUT_NONE && cut.bandwidth > 0 ? cut.bytes / cut.bandwidth : 0;
  TuttiPacking *packing = packing_of (job);
  for (int number = 0, last_gain = 0; number <= last_gain + PATIENCE; number++) {
    if ((tried.forest = tutti_packing_forest (packing, number, error)) == NULL)
      return FALSE;

    g_autoptr (TuttiRecipe) recipe =
        tutti_recipe_named (job->teams[0], &call, &tried, limits, error);
    if (recipe == NULL)
      return FALSE;

    const double seconds = tutti_recipe_estimate (recipe, &call);
    if (seconds < least * (1 - MIN_GAIN)) {
      least = seconds;
      last_gain = number;
      choice->forest = tried.forest;
    }
    if (tutti_synth_link_seconds (recipe, &call) - optimum < MIN_GAIN * 2 * least ||
        !tutti_packing_affords (packing, number + 1))
      break;
  }
  return TRUE;
}
