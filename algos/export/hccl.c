/* HCCL takes one algorithm an operator, and one split, buffer and engine a job. They are chosen for
 * one tuned call. Those that would slow any other call are left out, and every entry of the plan is
 * then checked against the rest. */
#include "algos/call/request.h"
#include "algos/export/export.h"
#include "algos/export/hccl-settings.h"
#include "algos/select/auto.h"
#include "base/core/error.h"
#include "topologies/description/load.h"

#include <string.h>

#define MIB ((uint64_t) 1 << 20)

enum { MAX_BUFFER_MIB = 4096 };
enum { WITH_ALGO = 1, WITH_SPLIT = 2, WITH_BUFFER = 4, WITH_ENGINE = 8, WITH_ALL = 15 };

static const TuttiVersion first_with_executors = { 9, 2, 0, TUTTI_BETA, 2 };

typedef struct {
  const TuttiPlan *plan;
  const TuttiCluster *cluster; /* the plan's, with HCCL as its library */
  TuttiHcclForm form;
  gboolean parses_form; /* the target's version does */
  TuttiHcclSettings wanted, settings;
} Export;

/* One call of an entry, and the plan's recipe for it, which may be NULL. */
typedef struct {
  TuttiTeam *team;
  TuttiCalls *calls;
  TuttiCall call;
  TuttiRecipe *tuned;
} Sample;

static Sample
sample_of (const Export *export, const TuttiPlanEntry *entry, uint64_t bytes)
{
  const TuttiRequest request = { entry->op, .bytes = bytes, .skew = TUTTI_DEFAULT_SKEW };
  const TuttiLimits limits = { export->plan->buffer_bytes, export->plan->deterministic,
                               TUTTI_FOR_HCCL };
  Sample sample = { .team = tutti_team_of_shape (export->cluster, entry->shape, 0),
                    .calls = tutti_calls_new (&request, entry->shape.size, NULL) };

  if (sample.calls != NULL) {
    sample.call = tutti_calls_get (sample.calls, 0);
    sample.tuned = tutti_recipe_new (sample.team, &sample.call, &entry->choice, limits, NULL);
  }
  return sample;
}

static void
clear_sample (Sample *sample)
{
  g_clear_pointer (&sample->tuned, tutti_recipe_free);
  g_clear_pointer (&sample->calls, tutti_calls_free);
  tutti_team_free (sample->team);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Sample, clear_sample)

static uint64_t
hash_of (const TuttiRecipe *recipe, const TuttiCall *call)
{
  g_autoptr (TuttiSchedule) schedule = tutti_recipe_schedule (recipe, call);
  uint64_t hash = 0;

  tutti_schedule_hash (schedule, &hash, NULL);
  return hash;
}

static const char *
algo_of (const TuttiRecipe *recipe)
{
  return recipe == NULL ? NULL : (recipe->inner != NULL ? recipe->inner : recipe)->choice.algo;
}

static gboolean
runs_as_tuned (const TuttiRecipe *recipe, const Sample *sample)
{
  return recipe != NULL && sample->tuned != NULL && recipe->n_loops == sample->tuned->n_loops &&
         recipe->choice.engine == sample->tuned->choice.engine &&
         hash_of (recipe, &sample->call) == hash_of (sample->tuned, &sample->call);
}

/* The plan's own buffer if that does it, or else the largest below it, or else the smallest above.
 */
static uint64_t
choose_buffer (const Export *export, const Sample *sample)
{
  const uint64_t own = CLAMP (export->plan->buffer_bytes / MIB, 1, MAX_BUFFER_MIB);
  const uint64_t n_tuned = sample->tuned->n_loops;
  uint64_t nearest = own, least_miss = UINT64_MAX;
  TuttiHcclSettings settings = export->wanted;

  for (uint64_t i = 0; i < MIN (2 * own, MAX_BUFFER_MIB); i++) {
    settings.buffer_mib = i < own ? own - i : i + 1;

    g_autoptr (TuttiRecipe) recipe = tutti_hccl_recipe (&settings, sample->team, &sample->call);
    const uint64_t n_loops = recipe != NULL ? recipe->n_loops : 0;
    const uint64_t miss = MAX (n_loops, n_tuned) - MIN (n_loops, n_tuned);
    if (runs_as_tuned (recipe, sample))
      return settings.buffer_mib;
    if (miss < least_miss) {
      least_miss = miss;
      nearest = settings.buffer_mib;
    }
  }
  return nearest;
}

static TuttiEngineKind
engine_or_default (const Export *export, TuttiEngineKind engine)
{
  return engine != TUTTI_ENGINE_DEFAULT ? engine : export->cluster->device.engine;
}

static const TuttiHcclName *
name_for (const Export *export, const TuttiPlanEntry *entry, TuttiEngineKind engine)
{
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (export->cluster, entry->shape, 0);

  return tutti_hccl_name_of (entry->choice.algo, entry->op, team,
                             engine_or_default (export, engine));
}

/* A split and a buffer are tuned for one algorithm, so they go only with that. */
static void
want_call (Export *export, const TuttiPlanEntry *entry, uint64_t bytes)
{
  g_auto (Sample) sample = sample_of (export, entry, bytes);
  const TuttiEngineKind engine = engine_or_default (export, entry->choice.engine);
  TuttiHcclSettings settings = export->wanted;

  if (sample.tuned == NULL || (engine == TUTTI_ENGINE_CCU && export->form == TUTTI_HCCL_LEVELS))
    return;
  if (engine != TUTTI_ENGINE_AICPU || engine != export->cluster->device.engine)
    settings.engine = engine;
  if (export->parses_form)
    settings.names[entry->op] = name_for (export, entry, engine);

  g_autoptr (TuttiRecipe) recipe = tutti_hccl_recipe (&settings, sample.team, &sample.call);
  if (recipe == NULL || g_strcmp0 (algo_of (recipe), algo_of (sample.tuned)) != 0)
    return;
  if (export->form == TUTTI_HCCL_EXECUTORS && g_str_has_prefix (algo_of (recipe), "parallel"))
    settings.split = entry->choice.split;
  export->wanted = settings;
  export->wanted.buffer_mib = choose_buffer (export, &sample);
}

/* Returns: the entry for the largest sizes of @op that HCCL has a name for, or NULL. */
static const TuttiPlanEntry *
find_nameable (const Export *export, TuttiShape shape, TuttiOperator op, TuttiEngineKind engine)
{
  for (guint i = export->plan->entries->len; export->parses_form && i-- > 0;) {
    const TuttiPlanEntry *entry = tutti_plan_entry (export->plan, i);
    if (tutti_plan_entry_serves (entry, shape, op) && name_for (export, entry, engine) != NULL)
      return entry;
  }
  return NULL;
}

/* Takes @settings if they make the call faster than those so far, and no other call slower. */
static void
consider (Export *export, const TuttiHcclSettings *settings, const TuttiPlanEntry *entry,
          uint64_t bytes)
{
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (export->cluster, entry->shape, 0);

  if (tutti_hccl_seconds (settings, team, entry->op, bytes) >=
      tutti_hccl_seconds (&export->settings, team, entry->op, bytes))
    return;

  g_autofree char *slowdown = tutti_hccl_find_slowdown (settings, export->cluster, export->plan);
  if (slowdown == NULL)
    export->settings = *settings;
}

static void
consider_each_part (Export *export, const TuttiPlanEntry *entry, uint64_t bytes)
{
  const TuttiHcclSettings *wanted = &export->wanted;

  for (unsigned parts = 1; parts <= WITH_ALL; parts++) {
    TuttiHcclSettings settings = tutti_hccl_defaults (wanted->deterministic);
    const TuttiHcclName *name = wanted->names[entry->op];

    settings.split = parts & WITH_SPLIT ? wanted->split : NAN;
    settings.buffer_mib = parts & WITH_BUFFER ? wanted->buffer_mib : 0;
    settings.engine = parts & WITH_ENGINE ? wanted->engine : TUTTI_ENGINE_DEFAULT;
    /* A name belongs to its engine. */
    if ((parts & WITH_ALGO) && settings.engine == wanted->engine)
      settings.names[entry->op] = name;
    consider (export, &settings, entry, bytes);
  }
}

static void
name_other_operators (Export *export, const TuttiPlanEntry *focus, gboolean allows_slower)
{
  for (TuttiOperator op = 0; op < TUTTI_N_OPERATORS; op++) {
    TuttiHcclSettings settings = export->settings;
    const TuttiPlanEntry *entry =
        op != focus->op ? find_nameable (export, focus->shape, op, settings.engine) : NULL;
    if (entry == NULL)
      continue;
    export->wanted.names[op] = settings.names[op] = name_for (export, entry, settings.engine);
    if (allows_slower)
      export->settings = settings;
    else
      consider (export, &settings, entry, tutti_export_largest_size (entry));
  }
}

static const char *
explain_difference (const Export *export, const TuttiPlanEntry *entry, const Sample *sample)
{
  const TuttiChoice *choice = &entry->choice;
  const TuttiHcclName *name = name_for (export, entry, choice->engine);
  g_autoptr (TuttiRecipe) wanted = tutti_hccl_recipe (&export->wanted, sample->team, &sample->call);

  if (runs_as_tuned (wanted, sample))
    return "its settings are left out";
  if (g_strcmp0 (algo_of (wanted), algo_of (sample->tuned)) != 0) {
    if (name == NULL)
      return "HCCL has no name for it with this operator and engine, and keeps its own choice; "
             "tuning for the target hccl searches what it has";
    if (!export->parses_form)
      return "HCCL reads its name only from 9.2.0-beta.2; if yours is as new, give the target "
             "version";
    if (name != export->wanted.names[entry->op])
      return "HCCL takes one algorithm an operator";
  }
  if (engine_or_default (export, choice->engine) !=
      engine_or_default (export, export->wanted.engine))
    return "HCCL takes one engine a job, of those that the device has";
  if (!isnan (choice->split) && choice->split != export->wanted.split)
    return "HCCL takes one split a job, for parallel on the Ascend 950";
  if (choice->matcher != tutti_matcher_default (export->cluster))
    return "HCCL picks its matcher itself";
  return "HCCL's loops follow from one buffer of whole MiB";
}

static void
note_differences (const Export *export, const TuttiPlanEntry *entry, GPtrArray *notes)
{
  for (guint i = 0; i < MAX (entry->points->len, 1); i++) {
    const uint64_t bytes = entry->points->len > 0
                               ? g_array_index (entry->points, TuttiPlanPoint, i).bytes
                               : entry->max_bytes;
    g_auto (Sample) sample = sample_of (export, entry, bytes);
    g_autoptr (TuttiRecipe) recipe =
        sample.tuned != NULL ? tutti_hccl_recipe (&export->settings, sample.team, &sample.call)
                             : NULL;

    if (!runs_as_tuned (recipe, &sample)) {
      tutti_export_note (notes, entry, "%s will not run as tuned: %s",
                         entry->choice.algo != NULL ? entry->choice.algo : "auto",
                         sample.tuned != NULL ? explain_difference (export, entry, &sample)
                                              : "it cannot serve this size");
      return;
    }
  }
}

static void
note_side_effects (const Export *export, const char *text, gboolean allows_slower, GPtrArray *notes)
{
  const TuttiHcclName *const *names = export->settings.names;
  g_autofree char *slowdown =
      tutti_hccl_find_slowdown (&export->wanted, export->cluster, export->plan);

  if (slowdown != NULL)
    tutti_export_note (notes, NULL,
                       "HCCL's settings hold for every call, and with the plan's, %s%s", slowdown,
                       allows_slower ? ""
                                     : "; those that slow any call are left out. If the "
                                       "job makes no such calls, allow slower calls");
  if (strstr (text, "NEW_SELECTOR") != NULL &&
      (!names[TUTTI_ALLREDUCE] || !names[TUTTI_REDUCESCATTER] || !names[TUTTI_ALLGATHER]))
    tutti_export_note (notes, NULL,
                       "under HCCL_USE_NEW_SELECTOR, HCCL's own cost model chooses "
                       "for those of allreduce, reducescatter and allgather that "
                       "HCCL_ALGO does not name");
  if (*text == '\0')
    tutti_export_note (notes, NULL, "nothing is set, so HCCL keeps its defaults");
}

static TuttiCluster *
cluster_with_hccl (const TuttiCluster *cluster, GError **error)
{
  char *settings[] = { "library=hccl", "vendor.generation=ascend-950", NULL };
  const TuttiClusterOverrides overrides = { .settings = settings };

  if (cluster->library == TUTTI_LIBRARY_NCCL || cluster->library == TUTTI_LIBRARY_RCCL)
    return tutti_refuse_null (
        error, "the plan's cluster runs %s, not hccl; export it to nccl-tuner or msccl",
        tutti_library_names[cluster->library]);
  return tutti_cluster_from_json (
      cluster->json, cluster->library == TUTTI_LIBRARY_NONE ? &overrides : NULL, error);
}

char *
tutti_export_hccl (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes,
                   const TuttiExportOptions *options, GPtrArray *notes, GError **error)
{
  g_autoptr (TuttiCluster) cluster = cluster_with_hccl (plan->cluster, error);
  if (cluster == NULL)
    return NULL;

  Export export = { plan, cluster, tutti_hccl_form (cluster),
                    .wanted = tutti_hccl_defaults (plan->deterministic),
                    .settings = tutti_hccl_defaults (plan->deterministic) };
  export.parses_form = export.form == TUTTI_HCCL_LEVELS ||
                       !tutti_version_is_before (options->version, first_with_executors);
  want_call (&export, entry, bytes);
  if (options->allows_slower)
    export.settings = export.wanted;
  else
    consider_each_part (&export, entry, bytes);
  name_other_operators (&export, entry, options->allows_slower);

  char *text = tutti_hccl_print (&export.settings, export.form);
  for (guint i = 0; i < plan->entries->len; i++)
    note_differences (&export, tutti_plan_entry (plan, i), notes);
  note_side_effects (&export, text, options->allows_slower, notes);
  return text;
}
