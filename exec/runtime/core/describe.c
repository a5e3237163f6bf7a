#include "exec/runtime/core/describe.h"

#include "algos/job/job.h"
#include "algos/select/argcheck.h"
#include "algos/select/auto.h"

static uint64_t
hash_team (const TuttiTeam *team, TuttiCall call, const TuttiChoice *choice, TuttiLimits limits)
{
  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (team, &call, choice, limits, NULL);
  const TuttiChoice open = tutti_choice_open ();
  uint64_t sum = tutti_argcheck_applies (&call)
                     ? hash_team (team, tutti_argcheck_call (&call), &open, tutti_argcheck_limits)
                     : 0;

  for (call.rank = 0; recipe != NULL && call.rank < team->size; call.rank++) {
    g_autoptr (TuttiSchedule) schedule = tutti_recipe_schedule (recipe, &call);
    uint64_t hash;

    if (tutti_schedule_hash (schedule, &hash, NULL))
      sum += hash;
  }
  return sum;
}

/* Returns: the sum over all groups of this shape making the call, as with --group; for a group that
 * has no such siblings, over its own ranks. */
static uint64_t
hash_job (const TuttiTeam *own, const TuttiCall *call, const TuttiChoice *choice,
          TuttiLimits limits)
{
  TuttiShape shape = tutti_team_shape (own);
  uint64_t sum = 0;

  if (shape.size == 0 || !tutti_shape_resolve (&shape, own->cluster, NULL))
    return hash_team (own, *call, choice, limits);
  for (int sibling = 0; sibling < tutti_cluster_size (own->cluster) / shape.size; sibling++) {
    g_autoptr (TuttiTeam) team = tutti_team_of_shape (own->cluster, shape, sibling);
    sum += hash_team (team, *call, choice, limits);
  }
  return sum;
}

char *
tutti_describe_call (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *choice,
                     TuttiLimits limits, const TuttiRecipe *recipe, const char *source)
{
  const TuttiShape shape = tutti_team_shape (team);
  GString *text = g_string_new (NULL);
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  g_string_append_printf (text, "op=%s bytes=%" G_GUINT64_FORMAT " dtype=%s in_place=%d ranks=%d",
                          tutti_operator_names[call->op], tutti_call_bytes (call),
                          tutti_dtype_names[call->dtype], call->in_place, team->size);
  if (shape.size > 0)
    g_string_append_printf (text, " group=%d:%d", shape.size, shape.stride);
  g_string_append_printf (text, " source=%s algo=%s", source, recipe->name);
  if (!isnan (recipe->choice.split))
    g_string_append_printf (text, " split=%s",
                            g_ascii_formatd (number, sizeof number, "%g", recipe->choice.split));
  g_string_append_printf (text, " loops=%" G_GUINT64_FORMAT, recipe->n_loops);
  if (!tutti_operator_hides_size (call->op) &&
      tutti_cluster_size (team->cluster) <= TUTTI_MAX_HASHED_RANKS)
    g_string_append_printf (text, " schedule_hash=%016" G_GINT64_MODIFIER "x",
                            hash_job (team, call, choice, limits));
  return g_string_free (text, FALSE);
}
