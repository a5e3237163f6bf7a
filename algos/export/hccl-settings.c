#include "algos/export/hccl-settings.h"

#include "algos/call/request.h"
#include "algos/select/auto.h"
#include "base/text/exact.h"
#include "base/text/units.h"

#define FIRST_SIZE ((uint64_t) 1 << 10)
#define LAST_SIZE ((uint64_t) 1 << 34)

/* Below this the estimates cannot tell two schedules apart. */
#define TOLERANCE 1.01

/* Returns: what HCCL is told to run where it would run @own, or NULL. */
static const char *
imposed_algo (const TuttiHcclSettings *settings, const TuttiRecipe *own, TuttiOperator op)
{
  const TuttiHcclName *name = settings->names[op];

  if (settings->deterministic && tutti_operator_reduces (op))
    return "ordered";
  name = name != NULL ? tutti_hccl_name_under (name, op, own->choice.engine) : NULL;
  return name != NULL ? tutti_hccl_name_algo (name, own->team) : NULL;
}

TuttiRecipe *
tutti_hccl_recipe (const TuttiHcclSettings *settings, const TuttiTeam *team, const TuttiCall *call)
{
  const TuttiLimits limits = { settings->buffer_mib > 0 ? settings->buffer_mib << 20
                                                        : TUTTI_DEFAULT_BUFFER,
                               FALSE, TUTTI_FOR_HCCL };
  TuttiChoice choice = tutti_choice_open ();

  choice.algo = g_intern_static_string ("vendor");
  choice.engine = settings->engine;

  /* HCCL's own choice shows which engine takes the call. */
  g_autoptr (TuttiRecipe) own = tutti_recipe_new (team, call, &choice, limits, NULL);
  if (own == NULL)
    return NULL;

  const char *imposed = imposed_algo (settings, own, call->op),
             *default_value = own->inner->choice.algo;
  const char *algo = imposed != NULL ? imposed : default_value;
  choice.engine = own->choice.engine;
  choice.split = g_str_has_prefix (algo, "parallel") ? settings->split : NAN;
  if (!g_str_equal (algo, default_value))
    choice.algo = g_intern_string (algo);
  else if (isnan (choice.split))
    return g_steal_pointer (&own);

  TuttiRecipe *recipe = tutti_recipe_new (team, call, &choice, limits, NULL);
  return recipe != NULL ? recipe : g_steal_pointer (&own);
}

double
tutti_hccl_seconds (const TuttiHcclSettings *settings, const TuttiTeam *team, TuttiOperator op,
                    uint64_t bytes)
{
  g_autoptr (TuttiCalls) calls =
      tutti_calls_new (&(TuttiRequest){ op, .bytes = bytes }, team->size, NULL);
  if (calls == NULL)
    return INFINITY;

  const TuttiCall call = tutti_calls_get (calls, 0);
  g_autoptr (TuttiRecipe) recipe = tutti_hccl_recipe (settings, team, &call);
  return recipe != NULL ? recipe->costs.launch + recipe->algorithm->estimate (recipe, &call)
                        : INFINITY;
}

static char *
find_slowdown_on (const TuttiHcclSettings *settings, const TuttiTeam *team)
{
  static const TuttiOperator operators[] = { TUTTI_ALLREDUCE, TUTTI_REDUCESCATTER, TUTTI_ALLGATHER,
                                             TUTTI_REDUCE,    TUTTI_BROADCAST,     TUTTI_SCATTER,
                                             TUTTI_ALLTOALL };
  const TuttiHcclSettings defaults = tutti_hccl_defaults (settings->deterministic);

  for (size_t i = 0; i < G_N_ELEMENTS (operators); i++) {
    for (uint64_t bytes = FIRST_SIZE; bytes <= LAST_SIZE; bytes *= 2) {
      const double before = tutti_hccl_seconds (&defaults, team, operators[i], bytes);
      const double after = tutti_hccl_seconds (settings, team, operators[i], bytes);
      if (after <= TOLERANCE * before)
        continue;

      g_autofree char *size = tutti_size_format (bytes);
      return g_strdup_printf ("%s of %s on %d ranks would take %.0f %% longer",
                              tutti_operator_names[operators[i]], size, team->size,
                              100 * (after / before - 1));
    }
  }
  return NULL;
}

char *
tutti_hccl_find_slowdown (const TuttiHcclSettings *settings, const TuttiCluster *cluster,
                          const TuttiPlan *plan)
{
  const int per_node = cluster->devices_per_node;
  const TuttiShape common[] = { { tutti_cluster_size (cluster), 1 },
                                { per_node, 1 },
                                { 2 * per_node, 1 },
                                { cluster->nodes, per_node } };
  const guint n_common = G_N_ELEMENTS (common);
  g_autoptr (GHashTable) tried = g_hash_table_new (NULL, NULL);
  char *slowdown = NULL;

  for (guint i = 0; slowdown == NULL && i < n_common + plan->entries->len; i++) {
    TuttiShape shape = i < n_common ? common[i] : tutti_plan_entry (plan, i - n_common)->shape;
    if (shape.size < 2 || !tutti_shape_resolve (&shape, cluster, NULL) ||
        !g_hash_table_add (tried, GSIZE_TO_POINTER ((gsize) shape.size << 32 | shape.stride)))
      continue;

    g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, shape, 0);
    slowdown = find_slowdown_on (settings, team);
  }
  return slowdown;
}

static void
print_names (GString *text, const TuttiHcclSettings *settings, TuttiHcclForm form)
{
  g_autoptr (GString) value = g_string_new (NULL);

  for (int op = 0; op < TUTTI_N_OPERATORS; op++)
    if (settings->names[op] != NULL)
      g_string_append_printf (value,
                              form == TUTTI_HCCL_LEVELS ? "/%s=level0:NA;level1:%s" : ";%s:%s",
                              tutti_operator_names[op], settings->names[op]->theirs);
  if (value->len > 0 && form == TUTTI_HCCL_EXECUTORS)
    g_string_append (text, "export HCCL_USE_NEW_SELECTOR=1\n");
  if (value->len > 0)
    g_string_append_printf (text, "export HCCL_ALGO='%s'\n", value->str + 1);
}

char *
tutti_hccl_print (const TuttiHcclSettings *settings, TuttiHcclForm form)
{
  static const char *const modes[][TUTTI_N_ENGINES] = {
    [TUTTI_HCCL_LEVELS] = { "AI_CPU", NULL, "AIV" },
    [TUTTI_HCCL_EXECUTORS] = { "AICPU_TS", "CCU_SCHED", "AIV" },
  };
  GString *text = g_string_new (NULL);

  print_names (text, settings, form);
  if (!isnan (settings->split)) {
    g_autofree char *split = tutti_exact_format (settings->split);
    g_string_append_printf (text, "export HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO=%s\n", split);
  }
  if (settings->buffer_mib > 0)
    g_string_append_printf (text, "export HCCL_BUFFSIZE=%" G_GUINT64_FORMAT "\n",
                            settings->buffer_mib);
  if (settings->engine != TUTTI_ENGINE_DEFAULT && modes[form][settings->engine] != NULL)
    g_string_append_printf (text, "export HCCL_OP_EXPANSION_MODE=%s\n",
                            modes[form][settings->engine]);
  if (settings->deterministic)
    g_string_append (text, "export HCCL_DETERMINISTIC=strict\n");
  return g_string_free (text, FALSE);
}
