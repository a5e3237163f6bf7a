#include "algos/export/target.h"

#include "algos/export/hccl-names.h"
#include "algos/rounds/lower.h"
#include "algos/select/resolve.h"
#include "algos/vendor/nccl-model.h"
#include "base/core/error.h"

const char *const tutti_deployment_names[] = { "library", "plan",   "preload",
                                               "tuner",   "export", "none" };

#define MIB ((uint64_t) 1 << 20)

static uint64_t
loop_length_with (const TuttiSubject *subject, const TuttiChoice *choice, uint64_t buffer_bytes)
{
  const TuttiLimits limits = { buffer_bytes, subject->limits.deterministic,
                               subject->limits.target };
  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_named (subject->team, &subject->call, choice, limits, NULL);

  return recipe != NULL ? recipe->loop_length : 0;
}

/* HCCL's loops follow from its buffer, which is whole MiB. */
static void
round_to_hccl_buffer (const TuttiSubject *subject, TuttiChoice *choice)
{
  const uint64_t unit =
      tutti_dtype_size (subject->call.dtype) * tutti_call_blocks_a_loop (&subject->call);
  const uint64_t wanted = choice->loop_bytes / unit;
  uint64_t least = 1, most = MAX (subject->limits.buffer_bytes / MIB, 1);

  choice->loop_bytes = 0;
  while (least < most) {
    const uint64_t middle = least + (most - least + 1) / 2;
    if (loop_length_with (subject, choice, middle * MIB) <= wanted)
      least = middle;
    else
      most = middle - 1;
  }

  const uint64_t length = loop_length_with (subject, choice, least * MIB);
  if (length < loop_length_with (subject, choice, subject->limits.buffer_bytes))
    choice->loop_bytes = length * unit;
}

void
tutti_target_round_loop (const TuttiSubject *subject, TuttiChoice *choice)
{
  if (tutti_target_is_gpu (subject->limits.target) && tutti_choice_is_vendor (choice))
    choice->loop_bytes = 0;
  else if (subject->limits.target == TUTTI_FOR_HCCL && !subject->is_free && choice->loop_bytes > 0)
    round_to_hccl_buffer (subject, choice);
}

static void
add_candidates (GArray *all, const TuttiSubject *subject, const TuttiChoice *choice)
{
  g_autoptr (GArray) more =
      tutti_candidates (subject->team, &subject->call, choice, subject->limits, NULL);

  if (more != NULL)
    g_array_append_vals (all, more->data, more->len);
}

/* Returns: whether some generation of HCCL runs @algo, by name or by its own choice. */
static gboolean
is_hccls (const char *algo)
{
  for (const TuttiHcclName *name = tutti_hccl_names; name->theirs != NULL; name++)
    if (g_strcmp0 (algo, name->ours) == 0 || g_strcmp0 (algo, name->ours_flat) == 0)
      return TRUE;
  return FALSE;
}

static gboolean
has_name (const TuttiSubject *subject, const char *algo, TuttiEngineKind engine)
{
  return tutti_hccl_name_of (algo, subject->call.op, subject->team, engine) != NULL;
}

/* Of the algorithm that the user asks for, keeps the forms that this HCCL has a name for, or
 * failing those, the forms that any has. */
static void
keep_hccls (GArray *all, const TuttiSubject *subject, TuttiEngineKind engine)
{
  gboolean any_has_name = FALSE;

  for (guint i = 0; i < all->len; i++)
    any_has_name |= has_name (subject, g_array_index (all, TuttiCandidate, i).choice.algo, engine);
  for (guint i = all->len; i-- > 0;) {
    const char *algo = g_array_index (all, TuttiCandidate, i).choice.algo;
    if (any_has_name ? !has_name (subject, algo, engine) : !is_hccls (algo))
      g_array_remove_index (all, i);
  }
}

static void
add_algo (GArray *all, const TuttiSubject *subject, TuttiChoice choice, const char *algo)
{
  choice.algo = g_intern_static_string (algo);
  add_candidates (all, subject, &choice);
}

static TuttiRecipe *
hccls_own (const TuttiSubject *subject, TuttiEngineKind engine)
{
  const TuttiChoice vendor = tutti_choice_vendor (engine);
  const TuttiLimits limits = { subject->limits.buffer_bytes, FALSE, TUTTI_FOR_HCCL };

  return tutti_recipe_named (subject->team, &subject->call, &vendor, limits, NULL);
}

/* Whether HCCL chooses @algo for itself, and can be given its split. */
static gboolean
takes_split (const TuttiRecipe *own, const char *algo)
{
  return own != NULL && tutti_hccl_form (own->team->cluster) == TUTTI_HCCL_EXECUTORS &&
         g_str_has_prefix (algo, "parallel") && g_str_equal (algo, own->inner->choice.algo);
}

/* HCCL gives a call to another engine where the one asked for does not serve it. */
static void
add_hccl_candidates (GArray *all, const TuttiSubject *subject, TuttiChoice wanted)
{
  g_autoptr (TuttiRecipe) own = hccls_own (subject, wanted.engine);

  if (wanted.engine == TUTTI_ENGINE_DEFAULT)
    wanted.engine = own != NULL ? own->choice.engine : subject->team->cluster->device.engine;
  if (!tutti_choice_is_auto (&wanted)) {
    add_candidates (all, subject, &wanted);
    keep_hccls (all, subject, wanted.engine);
    return;
  }
  if (subject->limits.deterministic && tutti_operator_reduces (subject->call.op)) {
    add_algo (all, subject, wanted, "ordered");
    return;
  }
  for (const TuttiHcclName *name = tutti_hccl_names; name->theirs != NULL; name++) {
    const char *algo = tutti_hccl_name_algo (name, subject->team);
    if (tutti_hccl_name_of (algo, subject->call.op, subject->team, wanted.engine) == name &&
        !g_str_equal (algo, "ordered"))
      add_algo (all, subject, wanted, algo);
  }
  if (own != NULL && takes_split (own, own->inner->choice.algo) &&
      !has_name (subject, own->inner->choice.algo, wanted.engine))
    add_algo (all, subject, wanted, own->inner->choice.algo);
  /* Whoever gives a split means an algorithm that has one, if the operator has any. */
  if (!isnan (wanted.split) &&
      tutti_choice_takes_split (&wanted, subject->call.op, subject->limits))
    for (guint i = all->len; i-- > 0;)
      if (isnan (g_array_index (all, TuttiCandidate, i).choice.split))
        g_array_remove_index (all, i);
}

/* NCCL's own choice needs no forcing. */
static void
add_nccl_candidates (GArray *all, const TuttiSubject *subject, const TuttiChoice *wanted)
{
  const TuttiChoice vendor = tutti_choice_vendor (TUTTI_ENGINE_DEFAULT);
  g_autoptr (TuttiRecipe) own =
      tutti_recipe_named (subject->team, &subject->call, &vendor, subject->limits, NULL);
  TuttiChoice choice = vendor;

  choice.loop_bytes = TUTTI_MAX_BYTES; /* not searched */
  for (int pattern = 0; pattern < TUTTI_NCCL_N_PATTERNS; pattern++) {
    for (int protocol = 0; protocol < TUTTI_NCCL_N_PROTOCOLS; protocol++) {
      tutti_choice_set (&choice, "pattern", pattern);
      tutti_choice_set (&choice, "protocol", protocol);

      const TuttiChoice forced = tutti_choice_override (&choice, wanted);
      g_autoptr (TuttiRecipe) recipe =
          tutti_recipe_named (subject->team, &subject->call, &forced, subject->limits, NULL);
      if (recipe != NULL && own != NULL &&
          (wanted->n_settings > 0 || !g_str_equal (recipe->vendor_choice, own->vendor_choice)))
        add_candidates (all, subject, &forced);
    }
  }
}

GArray *
tutti_target_candidates (const TuttiSubject *subject, const TuttiChoice *wanted, GError **error)
{
  const TuttiTarget target = subject->limits.target;
  const gboolean is_vendor = tutti_choice_is_vendor (wanted);
  const gboolean is_forced = tutti_target_is_gpu (target) && is_vendor;

  if (subject->is_free || !(is_forced || (target == TUTTI_FOR_HCCL && !is_vendor)))
    return tutti_candidates (subject->team, &subject->call, wanted, subject->limits, error);

  g_autoptr (GArray) all = g_array_new (FALSE, FALSE, sizeof (TuttiCandidate));
  if (is_forced)
    add_nccl_candidates (all, subject, wanted);
  else
    add_hccl_candidates (all, subject, *wanted);
  if (all->len == 0)
    return tutti_refuse_null (
        error, "%s cannot be told how to do %s%s%s%s; tune for tutti, or without that",
        tutti_target_names[target], tutti_operator_names[subject->call.op],
        tutti_choice_is_auto (wanted) ? "" : " with ",
        tutti_choice_is_auto (wanted) ? "" : wanted->algo,
        isnan (wanted->split) ? "" : " at that split");
  for (guint i = all->len; i-- > 0;) {
    TuttiChoice *choice = &g_array_index (all, TuttiCandidate, i).choice;
    const uint64_t asked = loop_length_with (subject, choice, subject->limits.buffer_bytes);

    tutti_target_round_loop (subject, choice);
    if (wanted->loop_bytes > 0 &&
        loop_length_with (subject, choice, subject->limits.buffer_bytes) > asked)
      g_array_remove_index (all, i);
  }
  if (all->len == 0)
    return tutti_refuse_null (
        error, "%s cannot be given so small a loop; raise the loop size or leave it open",
        tutti_target_names[target]);
  tutti_candidates_sort (all);
  return g_steal_pointer (&all);
}

static gboolean
hccl_can_run (const TuttiSubject *subject, const TuttiRecipe *recipe)
{
  const TuttiChoice *choice = &recipe->choice;
  g_autoptr (TuttiRecipe) own = hccls_own (subject, choice->engine);

  if (subject->limits.deterministic && tutti_operator_reduces (subject->call.op))
    return g_str_equal (choice->algo, "ordered");
  return own != NULL && own->choice.engine == choice->engine &&
         (has_name (subject, choice->algo, choice->engine) || takes_split (own, choice->algo));
}

TuttiDeployment
tutti_target_deployment (const TuttiSubject *subject, const TuttiRecipe *recipe)
{
  const TuttiTarget target = subject->limits.target;

  if (target == TUTTI_FOR_TUTTI)
    return TUTTI_DEPLOY_PLAN;
  if (tutti_choice_is_vendor (&recipe->choice))
    return recipe->choice.n_settings > 0 ? TUTTI_DEPLOY_TUNER : TUTTI_DEPLOY_NOTHING;
  if (target == TUTTI_FOR_HCCL)
    return hccl_can_run (subject, recipe) ? TUTTI_DEPLOY_EXPORT : TUTTI_DEPLOY_IMPOSSIBLE;
  if (!tutti_recipe_is_lowered (recipe) || !tutti_rounds_check_size (recipe, &subject->call, NULL))
    return TUTTI_DEPLOY_IMPOSSIBLE;
  /* NCCL has no function for these, so only tutti's own interfaces can make such a call. */
  return tutti_operator_lists_blocks (subject->call.op) || subject->call.op == TUTTI_BARRIER
             ? TUTTI_DEPLOY_PLAN
             : TUTTI_DEPLOY_PRELOAD;
}
