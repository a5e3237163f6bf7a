/* A call gets its plan's entry, or else `auto`. The config wins over both. */
#include "algos/recipe/algorithm.h"
#include "algos/select/auto.h"
#include "algos/select/select.h"
#include "base/core/error.h"
#include "base/core/log.h"
#include "base/text/units.h"
#include "exec/runtime/communicator.h"
#include "topologies/network/tiers.h"

#define INTERNAL_SCRATCH ((uint64_t) 4 << 20)

typedef enum {
  UNCOVERED,
  OTHER_BUFFER,
  OTHER_ALGORITHM,
  OTHER_SPLIT,
  UNFIT_SETTING,
  UNORDERED
} Warning;

/* Says each kind of thing once, on the communicator's first rank. */
G_GNUC_PRINTF (3, 4)
static void
warn_once (TuttiCommunicator *comm, Warning warning, const char *format, ...)
{
  va_list arguments;

  if (comm->rank != 0 || comm->warnings & 1U << warning)
    return;
  comm->warnings |= 1U << warning;
  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_say ("%s: %s", comm->config.name, text);
}

static gboolean
select_with (const TuttiChooser *chooser, const TuttiCall *call, const char *algo,
             TuttiSelection *selection, GError **error)
{
  TuttiSelector selector = { chooser->comm->session->plan, tutti_choice_open (), chooser->limits };

  selector.asked.algo = algo;
  return tutti_select (&selector, chooser->comm->team, call, selection, error);
}

static int
count_domains (const TuttiTeam *team)
{
  g_autoptr (GHashTable) nodes = g_hash_table_new (NULL, NULL);

  for (int rank = 0; rank < team->size; rank++)
    g_hash_table_add (nodes,
                      GINT_TO_POINTER (tutti_domain_of (team->cluster, team->devices[rank])));
  return (int) g_hash_table_size (nodes);
}

/* Returns: the algorithm that @setting means for @op on @team, or NULL if it says nothing of such a
 * team. Two levels make a `parallel` if @has_split, and else a `sequence`. */
static const char *
algorithm_of (const TuttiAlgoSetting *setting, TuttiOperator op, const TuttiTeam *team,
              gboolean has_split)
{
  const char *inner = setting->levels[0], *outer = setting->levels[1];

  if (setting->algo != NULL || (inner == NULL && outer == NULL))
    return setting->algo;

  const int n_nodes = count_domains (team);
  const char *decisive = n_nodes == 1 ? inner : outer;
  const gboolean pipelines = g_strcmp0 (decisive, "pipeline") == 0;
  if (decisive == NULL || op == TUTTI_BARRIER)
    return NULL;
  if (op == TUTTI_ALLTOALL || op == TUTTI_ALLTOALLV || op == TUTTI_ALLTOALLVC)
    return pipelines ? "hierarchical" : g_str_equal (decisive, "pairwise") ? decisive : NULL;
  if (!pipelines && (n_nodes == 1 || n_nodes == team->size))
    return decisive;

  g_autofree char *algo =
      g_strdup_printf ("%s{%s,%s}",
                       pipelines   ? "pipeline"
                       : has_split ? "parallel"
                                   : "sequence",
                       inner != NULL && !g_str_equal (inner, "pipeline") ? inner : "mesh",
                       pipelines ? "ring" : outer);
  return g_intern_string (algo);
}

/* Returns: whether the config names an algorithm that can serve @call. */
static gboolean
select_by_config (const TuttiChooser *chooser, const TuttiCall *call, TuttiSelection *selection)
{
  TuttiCommunicator *comm = chooser->comm;
  const char *algo = algorithm_of (&comm->config.algos[call->op], call->op, comm->team,
                                   !isnan (comm->config.split_ratio));
  g_autoptr (GError) error = NULL;

  if (algo == NULL || !select_with (chooser, call, algo, selection, NULL))
    return FALSE;

  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (comm->team, call, &selection->choice, chooser->limits, &error);
  if (recipe == NULL)
    warn_once (comm, UNFIT_SETTING, "%s is set aside for %s: %s", comm->config.names.algo,
               tutti_operator_names[call->op], error->message);
  return recipe != NULL;
}

static void
note_use_of_plan (const TuttiChooser *chooser, const TuttiCall *call,
                  const TuttiSelection *selection)
{
  TuttiCommunicator *comm = chooser->comm;
  const char *op = tutti_operator_names[call->op];
  g_autofree char *buffer = tutti_size_format (chooser->limits.buffer_bytes);

  if (selection->use == TUTTI_OTHER_ALGORITHM_ASKED)
    warn_once (comm, OTHER_ALGORITHM, "%s wins over the plan: %s uses %s, not %s",
               comm->config.names.algo, op, selection->choice.algo,
               selection->entry->choice.algo != NULL ? selection->entry->choice.algo : "auto");
  else if (selection->use == TUTTI_PLAN_NOT_DETERMINISTIC)
    warn_once (comm, UNORDERED, "the plan is set aside for %s: it does not reduce in rank order",
               op);
  else if (selection->use == TUTTI_UNPLANNED && call->op != TUTTI_BARRIER)
    warn_once (comm, UNCOVERED,
               "the plan does not cover %s of %" G_GUINT64_FORMAT
               " bytes on these %d ranks; this and "
               "other such calls use auto",
               op, tutti_call_bytes (call), comm->size);
  else if (selection->use == TUTTI_PLANNED &&
           chooser->limits.buffer_bytes != comm->session->plan->buffer_bytes)
    warn_once (comm, OTHER_BUFFER, "the %s of %s wins over the plan's buffer", buffer,
               comm->config.names.buffer);
}

/* The ratio never selects an algorithm. Returns: whether it has changed @choice. */
static gboolean
apply_ratio (const TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice)
{
  const double ratio = chooser->comm->config.split_ratio;

  if (isnan (ratio))
    return FALSE;

  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (chooser->comm->team, call, choice, chooser->limits, NULL);
  if (recipe == NULL || !g_str_equal (recipe->algorithm->name, "parallel") ||
      choice->split == ratio)
    return FALSE;
  *choice = recipe->choice;
  choice->split = ratio;
  return TRUE;
}

gboolean
tutti_choose (TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice,
              const char **source, GError **error)
{
  const gboolean is_message = call->op == TUTTI_SENDRECV;
  TuttiSelection selection;
  const gboolean is_asked = !is_message && select_by_config (chooser, call, &selection);

  if (!is_asked && !select_with (chooser, call, NULL, &selection, error))
    return tutti_fail_at (error, "%s: ", chooser->comm->config.names.buffer);
  *choice = selection.choice;
  *source = is_asked                         ? chooser->comm->config.names.algo
            : selection.use == TUTTI_PLANNED ? "plan"
                                             : "auto";
  if (is_message)
    return TRUE;
  if (chooser->comm->session->plan != NULL)
    note_use_of_plan (chooser, call, &selection);
  if (apply_ratio (chooser, call, choice) && selection.entry != NULL)
    warn_once (chooser->comm, OTHER_SPLIT, "%s wins over the plan's split",
               chooser->comm->config.names.split_ratio);
  return TRUE;
}

static gboolean
choose (void *chooser, const TuttiCall *call, TuttiChoice *choice, GError **error)
{
  const char *source;

  return tutti_choose (chooser, call, choice, &source, error);
}

TuttiCache *
tutti_communicator_cache (TuttiCommunicator *comm, TuttiSelectionMode mode)
{
  TuttiChooser *chooser = &comm->choosers[mode];
  const TuttiPlan *plan = comm->session->plan;
  const gboolean is_internal = mode == TUTTI_INTERNAL;

  if (G_LIKELY (chooser->cache != NULL))
    return chooser->cache;
  chooser->comm = comm;
  chooser->limits.buffer_bytes = is_internal ? INTERNAL_SCRATCH : comm->config.buffer_bytes;
  chooser->limits.deterministic = mode == TUTTI_IN_RANK_ORDER ||
                                  (mode == TUTTI_AS_ASKED && plan != NULL && plan->deterministic);
  chooser->cache = tutti_cache_new (comm->core, comm->team, chooser->limits,
                                    is_internal ? NULL : choose, chooser);
  return chooser->cache;
}
