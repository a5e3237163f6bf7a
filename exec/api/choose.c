/* A call gets its plan's entry, or else `auto`. HCCL's variables and the config win over both. */
#include "algos/algorithm.h"
#include "algos/auto.h"
#include "base/error.h"
#include "base/units.h"
#include "exec/api/communicator.h"

#define INTERNAL_SCRATCH ((uint64_t) 4 << 20)

typedef enum {
  UNCOVERED,
  OTHER_BUFFER,
  OTHER_ALGORITHM,
  OTHER_SPLIT,
  UNFIT_WISH,
  UNORDERED
} Notice;

/* Says each kind of thing once, on the communicator's first rank. */
static void notify (TuttiCommunicator *comm, Notice notice, const char *format, ...)
    G_GNUC_PRINTF (3, 4);

static void
notify (TuttiCommunicator *comm, Notice notice, const char *format, ...)
{
  va_list arguments;

  if (comm->rank != 0 || comm->notices & 1U << notice)
    return;
  comm->notices |= 1U << notice;
  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_say ("%s: %s", comm->settings.name, text);
}

/* Where each rank knows only its own size, all take the entry for the largest sizes. */
static const TuttiPlanEntry *
find_entry (const TuttiCommunicator *comm, const TuttiCall *call)
{
  const TuttiPlan *plan = comm->session->plan;
  const TuttiShape shape = tutti_team_shape (comm->team);

  if (!tutti_operator_hides_size (call->op))
    return tutti_plan_find (plan, shape, call->op, tutti_call_bytes (call));
  for (guint i = plan->entries->len; i-- > 0;)
    if (tutti_plan_entry_serves (tutti_plan_entry (plan, i), shape, call->op))
      return tutti_plan_entry (plan, i);
  return NULL;
}

static gboolean
check_scratch (const TuttiChooser *chooser, const TuttiCall *call, const TuttiChoice *choice,
               GError **error)
{
  const TuttiPlan *plan = chooser->comm->session->plan;
  const TuttiLimits planned = { plan->buffer_bytes, plan->deterministic };

  if (chooser->limits.buffer_bytes == plan->buffer_bytes)
    return TRUE;

  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (chooser->comm->team, call, choice, planned, error);
  if (recipe == NULL)
    return FALSE;

  g_autofree char *needed = tutti_size_format (recipe->scratch_bytes);
  g_autofree char *given = tutti_size_format (chooser->limits.buffer_bytes);
  if (recipe->scratch_bytes > chooser->limits.buffer_bytes)
    return tutti_refuse (error,
                         "the plan needs %s of scratch for this %s, but HCCL_BUFFSIZE or the "
                         "config allows %s",
                         needed, tutti_operator_names[call->op], given);
  notify (chooser->comm, OTHER_BUFFER,
          "the %s of HCCL_BUFFSIZE or the config wins over the plan's buffer", given);
  return TRUE;
}

/* Returns: whether @choice can serve @call. If not, that is said, with @who asked for it. */
static gboolean
serves (const TuttiChooser *chooser, const TuttiCall *call, const TuttiChoice *choice,
        Notice notice, const char *who)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (chooser->comm->team, call, choice, chooser->limits, &error);

  if (recipe == NULL)
    notify (chooser->comm, notice, "%s is set aside for %s: %s", who,
            tutti_operator_names[call->op], error->message);
  return recipe != NULL;
}

/* Returns: the entry that the call follows, or NULL. */
static const TuttiPlanEntry *
consult_plan (const TuttiChooser *chooser, const TuttiCall *call)
{
  TuttiCommunicator *comm = chooser->comm;
  const TuttiPlan *plan = comm->session->plan;
  const TuttiPlanEntry *entry = plan != NULL ? find_entry (comm, call) : NULL;

  if (plan != NULL && entry == NULL && call->op != TUTTI_BARRIER)
    notify (comm, UNCOVERED,
            "the plan does not cover %s of %" G_GUINT64_FORMAT " bytes on these %d ranks; this and "
            "other such calls use auto",
            tutti_operator_names[call->op], tutti_call_bytes (call), comm->size);
  if (entry != NULL && chooser->limits.deterministic && !plan->deterministic &&
      !serves (chooser, call, &entry->choice, UNORDERED, "the plan"))
    return NULL;
  return entry;
}

/* Returns: whether the wish has changed @choice. */
static gboolean
apply_wish (const TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice)
{
  const TuttiSettings *settings = &chooser->comm->settings;
  TuttiChoice wish = tutti_choice_open ();

  wish.algo = tutti_wish_algorithm (&settings->wishes[call->op], call->op, chooser->comm->team,
                                    !isnan (settings->split_ratio));
  if (wish.algo == NULL)
    return FALSE;
  wish = tutti_choice_override (choice, &wish);
  if (!serves (chooser, call, &wish, UNFIT_WISH, "HCCL_ALGO"))
    return FALSE;
  *choice = wish;
  return TRUE;
}

/* The ratio never selects an algorithm. Returns: whether it has changed @choice. */
static gboolean
apply_ratio (const TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice)
{
  const double ratio = chooser->comm->settings.split_ratio;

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
  *choice = tutti_choice_open ();
  *source = "auto";
  /* A send and its receive may be batched differently, which only the plainest schedule allows. */
  if (call->op == TUTTI_SENDRECV)
    return TRUE;

  const TuttiPlanEntry *entry = consult_plan (chooser, call);
  if (entry != NULL) {
    *choice = entry->choice;
    *source = "plan";
  }
  if (apply_wish (chooser, call, choice)) {
    *source = "HCCL_ALGO";
    if (entry != NULL)
      notify (chooser->comm, OTHER_ALGORITHM, "HCCL_ALGO wins over the plan: %s uses %s, not %s",
              tutti_operator_names[call->op], choice->algo, entry->choice.algo);
  } else if (entry != NULL && !check_scratch (chooser, call, choice, error)) {
    return FALSE;
  }
  if (apply_ratio (chooser, call, choice) && entry != NULL)
    notify (chooser->comm, OTHER_SPLIT,
            "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO wins over the plan's split");
  return TRUE;
}

static gboolean
choose (void *chooser, const TuttiCall *call, TuttiChoice *choice, GError **error)
{
  const char *source;

  return tutti_choose (chooser, call, choice, &source, error);
}

TuttiCache *
tutti_communicator_cache (TuttiCommunicator *comm, TuttiManner manner)
{
  TuttiChooser *chooser = &comm->choosers[manner];
  const TuttiPlan *plan = comm->session->plan;
  const gboolean is_internal = manner == TUTTI_INTERNAL;

  if (G_LIKELY (chooser->cache != NULL))
    return chooser->cache;
  chooser->comm = comm;
  chooser->limits.buffer_bytes = is_internal ? INTERNAL_SCRATCH : comm->settings.buffer_bytes;
  chooser->limits.deterministic = manner == TUTTI_IN_RANK_ORDER ||
                                  (manner == TUTTI_AS_ASKED && plan != NULL && plan->deterministic);
  chooser->cache = tutti_cache_new (comm->core, comm->team, chooser->limits,
                                    is_internal ? NULL : choose, chooser);
  return chooser->cache;
}
