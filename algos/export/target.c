#include "algos/export/target.h"

#include "algos/executors/staged.h"
#include "algos/export/hccl-names.h"
#include "algos/select/resolve.h"
#include "algos/vendor/nccl-model.h"
#include "base/core/error.h"

#define MIB ((uint64_t) 1 << 20)

const char *const tutti_target_names[] = { "tutti", "hccl", "nccl", NULL };

static uint64_t
loop_length_with (const TuttiSubject *subject, const TuttiChoice *choice, uint64_t buffer_bytes)
{
  const TuttiLimits limits = { buffer_bytes, subject->limits.deterministic };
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
tutti_target_round_loop (TuttiTarget target, const TuttiSubject *subject, TuttiChoice *choice)
{
  if (target == TUTTI_FOR_NCCL)
    choice->loop_bytes = 0;
  else if (target == TUTTI_FOR_HCCL && choice->loop_bytes > 0)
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

/* What HCCL runs by itself where it has no name for any algorithm. */
static void
add_unnamed (GArray *all, const TuttiSubject *subject, const TuttiChoice *wanted,
             TuttiEngineKind engine)
{
  if (subject->limits.deterministic && tutti_operator_reduces (subject->call.op)) {
    add_algo (all, subject, *wanted, "ordered");
  } else if (!(TUTTI_STAGED_OPERATORS & TUTTI_OPERATOR_BIT (subject->call.op)) ||
             !tutti_team_spans_nodes (subject->team) || engine == TUTTI_ENGINE_AIV) {
    add_algo (all, subject, *wanted, "mesh");
    if (subject->call.op == TUTTI_ALLREDUCE || subject->call.op == TUTTI_REDUCE)
      add_algo (all, subject, *wanted, "mesh-oneshot");
  } else {
    const gboolean has_meshes =
        tutti_cluster_has_mesh (subject->team->cluster) && tutti_paths_of (subject->team).width > 1;
    add_algo (all, subject, *wanted, has_meshes ? "parallel{mesh,nhr}" : "nhr");
  }
}

static void
add_hccl_candidates (GArray *all, const TuttiSubject *subject, const TuttiChoice *wanted)
{
  const TuttiEngineKind engine = wanted->engine != TUTTI_ENGINE_DEFAULT
                                     ? wanted->engine
                                     : subject->team->cluster->device.engine;

  if (!tutti_choice_is_auto (wanted)) {
    add_candidates (all, subject, wanted);
    keep_hccls (all, subject, engine);
    return;
  }
  for (const TuttiHcclName *name = tutti_hccl_names; name->theirs != NULL; name++) {
    const char *algo = tutti_hccl_name_algo (name, subject->team);
    if (tutti_hccl_name_of (algo, subject->call.op, subject->team, engine) == name &&
        (subject->limits.deterministic || !g_str_equal (algo, "ordered")))
      add_algo (all, subject, *wanted, algo);
  }
  if (all->len == 0)
    add_unnamed (all, subject, wanted, engine);
}

static void
add_nccl_candidates (GArray *all, const TuttiSubject *subject, const TuttiChoice *wanted)
{
  TuttiChoice choice = *wanted;

  if (!tutti_choice_is_auto (wanted) && g_ascii_strcasecmp (wanted->algo, "vendor") != 0)
    return;
  choice.algo = g_intern_static_string ("vendor");
  choice.loop_bytes = TUTTI_MAX_BYTES; /* not searched */
  for (int pattern = 0; pattern < TUTTI_NCCL_N_PATTERNS; pattern++) {
    for (int protocol = 0; protocol < TUTTI_NCCL_N_PROTOCOLS; protocol++) {
      tutti_choice_set (&choice, "pattern", pattern);
      tutti_choice_set (&choice, "protocol", protocol);
      add_candidates (all, subject, &choice);
    }
  }
}

GArray *
tutti_target_candidates (TuttiTarget target, const TuttiSubject *subject, const TuttiChoice *wanted,
                         GError **error)
{
  const TuttiLibrary library = subject->team->cluster->library;

  if (target == TUTTI_FOR_TUTTI)
    return tutti_candidates (subject->team, &subject->call, wanted, subject->limits, error);

  g_autoptr (GArray) all = g_array_new (FALSE, FALSE, sizeof (TuttiCandidate));
  if (target == TUTTI_FOR_HCCL)
    add_hccl_candidates (all, subject, wanted);
  else if (library == TUTTI_LIBRARY_NCCL || library == TUTTI_LIBRARY_RCCL)
    add_nccl_candidates (all, subject, wanted);
  else
    return tutti_refuse_null (error, "the target nccl needs a cluster that runs NCCL or RCCL; set "
                                     "the cluster's library to nccl or rccl");
  if (all->len == 0)
    return tutti_refuse_null (
        error, "%s cannot be told how to do %s%s%s; tune without a target, or without that",
        tutti_target_names[target], tutti_operator_names[subject->call.op],
        tutti_choice_is_auto (wanted) ? "" : " with ",
        tutti_choice_is_auto (wanted) ? "" : wanted->algo);
  for (guint i = all->len; i-- > 0;) {
    TuttiChoice *choice = &g_array_index (all, TuttiCandidate, i).choice;
    const uint64_t asked = loop_length_with (subject, choice, subject->limits.buffer_bytes);

    tutti_target_round_loop (target, subject, choice);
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
