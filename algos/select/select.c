#include "algos/select/select.h"

#include "algos/select/auto.h"
#include "algos/select/file.h"
#include "algos/synth/forest.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/units.h"

#include <string.h>

const TuttiPlanEntry *
tutti_select_entry (const TuttiPlan *plan, TuttiShape shape, TuttiOperator op, uint64_t bytes)
{
  if (!tutti_operator_hides_size (op))
    return tutti_plan_find (plan, shape, op, bytes);
  for (guint i = plan->entries->len; i-- > 0;)
    if (tutti_plan_entry_serves (tutti_plan_entry (plan, i), shape, op))
      return tutti_plan_entry (plan, i);
  return NULL;
}

/* "parallel" is no other algorithm than a plan's "parallel{mesh,nhr}", nor a file's relative path
 * another than its absolute one. But paths that differ in a letter's case are two files. */
static gboolean
is_same_algorithm (const char *asked, const char *planned)
{
  if (planned == NULL)
    return FALSE;

  g_autofree char *path = g_canonicalize_filename (asked, NULL);
  g_autofree char *executor = g_strndup (planned, strcspn (planned, "{"));
  if (tutti_user_names_file (planned))
    return g_str_equal (path, planned);
  return tutti_names_equal (asked, planned) || tutti_names_equal (asked, executor);
}

static gboolean
check_scratch (const TuttiSelector *selector, const TuttiTeam *team, const TuttiCall *call,
               const TuttiChoice *choice, GError **error)
{
  const TuttiLimits planned = { selector->plan->buffer_bytes, selector->limits.deterministic,
                                selector->limits.target };

  if (selector->limits.buffer_bytes >= planned.buffer_bytes)
    return TRUE;

  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (team, call, choice, planned, error);
  if (recipe == NULL)
    return FALSE;

  g_autofree char *size = tutti_size_format (tutti_call_bytes (call));
  g_autofree char *needed = tutti_size_format (recipe->scratch_bytes);
  g_autofree char *given = tutti_size_format (selector->limits.buffer_bytes);
  return recipe->scratch_bytes <= selector->limits.buffer_bytes ||
         tutti_refuse (error,
                       "the plan needs %s of scratch for %s of %s, but the buffer is only %s",
                       needed, tutti_operator_names[call->op], size, given);
}

static gboolean
breaks_determinism (const TuttiSelector *selector, const TuttiTeam *team, const TuttiCall *call,
                    const TuttiChoice *choice)
{
  if (!selector->limits.deterministic || selector->plan->deterministic ||
      !tutti_operator_reduces (call->op))
    return FALSE;

  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (team, call, choice, selector->limits, NULL);
  return recipe == NULL;
}

gboolean
tutti_select (const TuttiSelector *selector, const TuttiTeam *team, const TuttiCall *call,
              TuttiSelection *selection, GError **error)
{
  const TuttiPlanEntry *entry = selector->plan != NULL
                                    ? tutti_select_entry (selector->plan, tutti_team_shape (team),
                                                          call->op, tutti_call_bytes (call))
                                    : NULL;
  TuttiChoice asked = selector->asked;

  *selection = (TuttiSelection){ asked, TUTTI_UNPLANNED, entry };
  if (entry == NULL)
    return TRUE;

  TuttiChoice planned = tutti_choice_is_vendor (&asked)
                            ? entry->choice
                            : tutti_plan_entry_choice (entry, selector->limits.target);
  if (planned.forest != NULL && !tutti_forest_fits (planned.forest, team, call, NULL))
    planned = tutti_plan_entry_general (entry, selector->limits.target);
  /* A send and its receive may be batched differently, so no schedule may depend on the batch. */
  if (call->op == TUTTI_SENDRECV &&
      (planned.forest == NULL || selector->limits.target != TUTTI_FOR_TUTTI))
    return TRUE;
  if (asked.algo != NULL && !is_same_algorithm (asked.algo, planned.algo)) {
    selection->choice = tutti_choice_override (&planned, &asked);
    selection->use = TUTTI_OTHER_ALGORITHM_ASKED;
    return TRUE;
  }
  planned.is_from_plan &= asked.algo == NULL;
  asked.algo = NULL;
  planned = tutti_choice_override (&planned, &asked);
  if (breaks_determinism (selector, team, call, &planned)) {
    selection->use = TUTTI_PLAN_NOT_DETERMINISTIC;
    return TRUE;
  }
  selection->choice = planned;
  selection->use = TUTTI_PLANNED;
  return check_scratch (selector, team, call, &planned, error);
}

gboolean
tutti_select_for_request (const TuttiSelector *selector, const TuttiCluster *cluster,
                          const TuttiRequest *request, TuttiSelection *selection, GError **error)
{
  *selection = (TuttiSelection){ selector->asked, TUTTI_UNPLANNED, NULL };
  if (selector->plan == NULL)
    return TRUE;

  g_autoptr (TuttiCalls) calls = tutti_calls_new (request, request->shape.size, error);
  if (calls == NULL)
    return FALSE;

  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, request->shape, 0);
  const TuttiCall call = tutti_calls_get (calls, 0);
  return tutti_select (selector, team, &call, selection, error);
}
