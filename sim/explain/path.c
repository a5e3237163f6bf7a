/* Makes a short list of steps from the legs that lead to a call's end. */
#include "sim/explain/explain-private.h"

enum { LONGEST_PERIOD = 16 };

static void
add_leg (GArray *steps, const TuttiLeg *leg)
{
  const TuttiLeg *before = leg->before;
  const double start = before != NULL ? before->end : 0;
  const gboolean is_new_op =
      before == NULL || before->device != leg->device || before->id != leg->id;

  if (before == NULL || before->label != leg->label) {
    const TuttiPathStep step = { leg->label, .first_device = leg->device, .n_repeats = 1,
                                 .start = start };
    g_array_append_val (steps, step);
  }

  TuttiPathStep *step = &g_array_index (steps, TuttiPathStep, steps->len - 1);
  if (leg->id != TUTTI_NO_OP && is_new_op) {
    step->kinds |= 1U << leg->kind;
    step->n_ops++;
  }
  step->last_device = leg->next_device;
  step->seconds[leg->cause] += leg->end - start;
}

static GArray *
list_steps (const TuttiLeg *last)
{
  g_autoptr (GPtrArray) legs = g_ptr_array_new ();
  GArray *steps = g_array_new (FALSE, FALSE, sizeof (TuttiPathStep));

  for (const TuttiLeg *leg = last; leg != NULL; leg = leg->before)
    g_ptr_array_add (legs, (gpointer) leg);
  for (guint i = legs->len; i-- > 0;)
    add_leg (steps, legs->pdata[i]);
  return steps;
}

/* Returns: how many of the @n_steps are whole repeats of the first @period; 0 if none is. */
static guint
count_repeated (const TuttiPathStep *steps, guint n_steps, guint period)
{
  guint end = period;

  while (end < n_steps && steps[end].label == steps[end - period].label)
    end++;
  return end >= 2 * period ? end / period * period : 0;
}

static void
merge_repeat (TuttiPathStep *step, const TuttiPathStep *repeat)
{
  step->kinds |= repeat->kinds;
  step->last_device = repeat->last_device;
  step->n_ops += repeat->n_ops;
  step->n_repeats += repeat->n_repeats;
  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++)
    step->seconds[cause] += repeat->seconds[cause];
}

/* Appends the first of @steps to @path, or the first few with their repeats.
 * Returns: how many steps that covers. */
static guint
take_steps (TuttiPathStep *steps, guint n_steps, GArray *path)
{
  guint period = 1, covered = 1;

  for (guint tried = 2; tried <= LONGEST_PERIOD; tried++) {
    const guint repeated = count_repeated (steps, n_steps, tried);
    if (repeated > covered) {
      period = tried;
      covered = repeated;
    }
  }
  for (guint i = period; i < covered; i++)
    merge_repeat (&steps[i % period], &steps[i]);
  g_array_append_vals (path, steps, period);
  return covered;
}

GArray *
tutti_path_by_label (const GArray *path)
{
  GArray *sums = g_array_new (FALSE, FALSE, sizeof (TuttiPathStep));
  g_autoptr (GHashTable) places = g_hash_table_new (NULL, NULL);
  gpointer place;

  for (guint i = 0; i < path->len; i++) {
    const TuttiPathStep *step = &g_array_index (path, TuttiPathStep, i);
    if (g_hash_table_lookup_extended (places, step->label, NULL, &place)) {
      merge_repeat (&g_array_index (sums, TuttiPathStep, GPOINTER_TO_UINT (place)), step);
    } else {
      g_hash_table_insert (places, (gpointer) step->label, GUINT_TO_POINTER (sums->len));
      g_array_append_vals (sums, step, 1);
    }
  }
  return sums;
}

void
tutti_explain_path (const TuttiLeg *last, TuttiExplanation *explanation)
{
  g_autoptr (GArray) steps = list_steps (last);

  explanation->path = g_array_new (FALSE, FALSE, sizeof (TuttiPathStep));
  for (guint i = 0; i < steps->len; i++)
    for (int cause = 0; cause < TUTTI_N_CAUSES; cause++)
      explanation->seconds[cause] += g_array_index (steps, TuttiPathStep, i).seconds[cause];
  for (guint i = 0; i < steps->len;)
    i += take_steps (&g_array_index (steps, TuttiPathStep, i), steps->len - i, explanation->path);
}
