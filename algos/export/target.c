#include "algos/export/target.h"

#include "algos/executors/staged.h"
#include "algos/vendor/nccl-model.h"
#include "base/error.h"

#define MIB ((uint64_t) 1 << 20)

const char *const tutti_target_names[] = { "tutti", "hccl", "nccl", NULL };

static const struct {
  const char *ours, *theirs;
} hccl_algorithms[] = {
  { "parallel{mesh,nhr}", "parallel{level0=mesh,level1=nhr}" },
  { "parallel{nhr,nhr}", "parallel{level0=nhr,level1=nhr}" },
  { "sequence{mesh,nhr}", "sequence{level0=mesh,level1=nhr}" },
  { "concurrent{mesh,nhr}", "concur{mesh,nhr}" },
  { "nhr", "sole{nhr}" },
  { "mesh", "sole{mesh}" },
  { "mesh-oneshot", "sole{meshoneshot}" },
  { "ordered", "strictordered{mesh}" },
};

const char *
tutti_hccl_spelling (const char *algo)
{
  for (size_t i = 0; i < G_N_ELEMENTS (hccl_algorithms); i++)
    if (g_strcmp0 (algo, hccl_algorithms[i].ours) == 0)
      return hccl_algorithms[i].theirs;
  return NULL;
}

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

static void
add_hccl_candidates (GArray *all, const TuttiSubject *subject, const TuttiChoice *wanted)
{
  const gboolean is_staged = (TUTTI_STAGED_OPERATORS & TUTTI_OPERATOR_BIT (subject->call.op)) != 0;
  TuttiChoice choice = *wanted;

  if (!tutti_choice_is_auto (wanted)) {
    add_candidates (all, subject, wanted);
    for (guint i = all->len; i-- > 0;)
      if (tutti_hccl_spelling (g_array_index (all, TuttiCandidate, i).choice.algo) == NULL)
        g_array_remove_index (all, i);
    return;
  }
  for (size_t i = 0; i < G_N_ELEMENTS (hccl_algorithms); i++) {
    choice.algo = g_intern_static_string (hccl_algorithms[i].ours);
    if (g_str_equal (choice.algo, "ordered")
            ? subject->limits.deterministic
            : !(is_staged && g_str_has_prefix (choice.algo, "mesh") &&
                tutti_team_spans_nodes (subject->team)))
      add_candidates (all, subject, &choice);
  }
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
  if (target == TUTTI_FOR_HCCL) {
    add_hccl_candidates (all, subject, wanted);
  } else if (library == TUTTI_LIBRARY_NCCL || library == TUTTI_LIBRARY_RCCL) {
    add_nccl_candidates (all, subject, wanted);
  } else {
    g_set_error (
        error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
        "--for nccl needs a cluster whose \"library\" is nccl or rccl; give --set library=nccl");
    return NULL;
  }
  if (all->len == 0) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "%s cannot be told how to do %s%s%s; leave out --for, or that",
                 tutti_target_names[target], tutti_operator_names[subject->call.op],
                 tutti_choice_is_auto (wanted) ? "" : " with ",
                 tutti_choice_is_auto (wanted) ? "" : wanted->algo);
    return NULL;
  }
  for (guint i = all->len; i-- > 0;) {
    TuttiChoice *choice = &g_array_index (all, TuttiCandidate, i).choice;
    const uint64_t asked = loop_length_with (subject, choice, subject->limits.buffer_bytes);

    tutti_target_round_loop (target, subject, choice);
    if (wanted->loop_bytes > 0 &&
        loop_length_with (subject, choice, subject->limits.buffer_bytes) > asked)
      g_array_remove_index (all, i);
  }
  if (all->len == 0) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "%s cannot be given so small a --loop; raise it or leave it out",
                 tutti_target_names[target]);
    return NULL;
  }
  tutti_candidates_sort (all);
  return g_steal_pointer (&all);
}
