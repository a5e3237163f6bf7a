/* A plan's entries: finding, adding and describing them. plan-file.c reads and writes them. */
#include "algos/select/plan.h"

#include "algos/call/request.h"
#include "algos/select/file.h"
#include "base/core/arith.h"
#include "base/text/units.h"
#include "topologies/description/load.h"

#include <stdlib.h>

enum { MAX_RANGES_DESCRIBED = 12 };

static void
clear_entry (void *entry)
{
  g_array_unref (((TuttiPlanEntry *) entry)->points);
}

static GArray *
new_entries (void)
{
  GArray *entries = g_array_new (FALSE, FALSE, sizeof (TuttiPlanEntry));

  g_array_set_clear_func (entries, clear_entry);
  return entries;
}

TuttiPlan *
tutti_plan_new (const TuttiCluster *cluster, uint64_t buffer_bytes, gboolean deterministic,
                GError **error)
{
  TuttiCluster *copy = tutti_cluster_from_json (cluster->json, NULL, error);

  if (copy == NULL)
    return NULL;
  TuttiPlan *plan = g_new (TuttiPlan, 1);
  *plan = (TuttiPlan){ copy, buffer_bytes, deterministic, new_entries () };
  return plan;
}

void
tutti_plan_free (TuttiPlan *plan)
{
  if (plan == NULL)
    return;
  g_array_unref (plan->entries);
  tutti_cluster_free (plan->cluster);
  g_free (plan);
}

int
tutti_plan_entry_compare (const void *a, const void *b)
{
  const TuttiPlanEntry *left = a, *right = b;

  if (left->shape.size != right->shape.size)
    return TUTTI_COMPARE (right->shape.size, left->shape.size);
  if (left->shape.stride != right->shape.stride)
    return TUTTI_COMPARE (left->shape.stride, right->shape.stride);
  if (left->op != right->op)
    return TUTTI_COMPARE (left->op, right->op);
  return TUTTI_COMPARE (left->min_bytes, right->min_bytes);
}

static int
compare_call (const void *call, const void *entry)
{
  const TuttiPlanEntry *wanted = call, *candidate = entry;
  const int order = tutti_plan_entry_compare (wanted, candidate);

  if (order > 0 && tutti_plan_entry_serves (candidate, wanted->shape, wanted->op))
    return wanted->min_bytes > candidate->max_bytes;
  return order;
}

const TuttiPlanEntry *
tutti_plan_find (const TuttiPlan *plan, TuttiShape shape, TuttiOperator op, uint64_t bytes)
{
  const TuttiPlanEntry wanted = { .shape = shape, .op = op, .min_bytes = bytes };

  if (plan->entries->len == 0)
    return NULL;
  return bsearch (&wanted, plan->entries->data, plan->entries->len, sizeof wanted, compare_call);
}

/* The two engines of GPUs say what a schedule was tuned for, and not where it may run. */
static TuttiChoice
choice_for (TuttiChoice choice, TuttiTarget target)
{
  if (choice.engine == (tutti_target_is_gpu (target) ? TUTTI_ENGINE_FUSED : TUTTI_ENGINE_ROUNDS))
    choice.engine = TUTTI_ENGINE_DEFAULT;
  return choice;
}

TuttiChoice
tutti_plan_entry_general (const TuttiPlanEntry *entry, TuttiTarget target)
{
  return entry->general.algo != NULL ? choice_for (entry->general, target) : tutti_choice_open ();
}

TuttiChoice
tutti_plan_entry_choice (const TuttiPlanEntry *entry, TuttiTarget target)
{
  if (target == TUTTI_FOR_TUTTI && tutti_choice_is_vendor (&entry->choice))
    return tutti_plan_entry_general (entry, target);
  return choice_for (entry->choice, target);
}

static gboolean
adjoins (const TuttiPlanEntry *before, const TuttiPlanEntry *after)
{
  return tutti_plan_entry_serves (before, after->shape, after->op) &&
         before->max_bytes + 1 == after->min_bytes;
}

/* Appends what @entry says of the sizes from @min to @max, as part of the last of @entries if that
 * says the same. */
static void
append_part (GArray *entries, const TuttiPlanEntry *entry, uint64_t min, uint64_t max)
{
  TuttiPlanEntry part = *entry;
  TuttiPlanEntry *last =
      entries->len > 0 ? &g_array_index (entries, TuttiPlanEntry, entries->len - 1) : NULL;

  part.min_bytes = MAX (min, entry->min_bytes);
  part.max_bytes = MIN (max, entry->max_bytes);
  if (part.min_bytes > part.max_bytes)
    return;
  if (last != NULL && adjoins (last, &part) && tutti_choice_equal (&last->choice, &part.choice) &&
      tutti_choice_equal (&last->general, &part.general)) {
    last->max_bytes = part.max_bytes;
    part.points = last->points;
  } else {
    part.points = g_array_new (FALSE, FALSE, sizeof (TuttiPlanPoint));
    g_array_append_val (entries, part);
  }
  for (guint i = 0; i < entry->points->len; i++) {
    const TuttiPlanPoint *point = &g_array_index (entry->points, TuttiPlanPoint, i);
    if (point->bytes >= min && point->bytes <= max)
      g_array_append_vals (part.points, point, 1);
  }
}

/* Returns: (transfer full): the entries of @plan, without the sizes that @hole covers. */
static GArray *
entries_around (const TuttiPlan *plan, const TuttiPlanEntry *hole)
{
  GArray *entries = new_entries ();

  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    if (!tutti_plan_entry_serves (entry, hole->shape, hole->op)) {
      append_part (entries, entry, 0, UINT64_MAX);
      continue;
    }
    if (hole->min_bytes > 0)
      append_part (entries, entry, 0, hole->min_bytes - 1);
    append_part (entries, entry, hole->max_bytes + 1, UINT64_MAX);
  }
  return entries;
}

/* Returns: the last size that belongs to the tuned size @below rather than to @above. */
static uint64_t
boundary (uint64_t below, uint64_t above)
{
  const uint64_t mean = (uint64_t) sqrt ((double) below * (double) above);

  return CLAMP (mean, below, above - 1);
}

static void
append_sample (GArray *entries, TuttiPlanEntry entry, const TuttiPlanSample *sample)
{
  const TuttiPlanPoint point = { sample->bytes, sample->seconds * 1e6 };

  entry.choice = sample->choice;
  entry.general = sample->general;
  if (entry.choice.algo != NULL && tutti_user_names_file (entry.choice.algo)) {
    g_autofree char *absolute = g_canonicalize_filename (entry.choice.algo, NULL);
    entry.choice.algo = g_intern_string (absolute);
  }
  entry.points = g_array_new (FALSE, FALSE, sizeof point);
  g_array_append_val (entry.points, point);
  g_array_append_val (entries, entry);
}

void
tutti_plan_add (TuttiPlan *plan, TuttiShape shape, TuttiOperator op, const TuttiPlanSample *samples,
                int n_samples)
{
  if (n_samples == 0)
    return;

  const uint64_t coarsest = tutti_request_granule (op, TUTTI_FP64, shape.size);
  const uint64_t last = samples[n_samples - 1].asked_bytes;
  TuttiPlanEntry range = {
    .shape = shape, .op = op, .min_bytes = samples[0].bytes / coarsest * coarsest, .max_bytes = last
  };
  g_autoptr (GArray) entries = entries_around (plan, &range);
  for (int i = 0; i < n_samples; i++) {
    const gboolean is_last = i + 1 == n_samples;
    if (!is_last && samples[i + 1].bytes == samples[i].bytes)
      continue;
    range.max_bytes = is_last ? last : boundary (samples[i].bytes, samples[i + 1].bytes);
    append_sample (entries, range, &samples[i]);
    range.min_bytes = range.max_bytes + 1;
  }

  g_array_sort (entries, tutti_plan_entry_compare);
  g_array_set_size (plan->entries, 0);
  for (guint i = 0; i < entries->len; i++)
    append_part (plan->entries, &g_array_index (entries, TuttiPlanEntry, i), 0, UINT64_MAX);
}

void
tutti_plan_revise (TuttiPlan *plan, TuttiPlanRevise revise, void *data)
{
  g_autoptr (GArray) entries = plan->entries;

  plan->entries = new_entries ();
  for (guint i = 0; i < entries->len; i++) {
    const TuttiPlanEntry *entry = &g_array_index (entries, TuttiPlanEntry, i);
    const TuttiPlanPoint *points = (const TuttiPlanPoint *) entry->points->data;
    uint64_t min = entry->min_bytes;

    for (guint j = 0; j < MAX (entry->points->len, 1); j++) {
      if (j + 1 < entry->points->len && points[j + 1].bytes == points[j].bytes)
        continue;

      const uint64_t max = j + 1 < entry->points->len
                               ? boundary (points[j].bytes, points[j + 1].bytes)
                               : entry->max_bytes;
      g_autoptr (GArray) part = new_entries ();
      append_part (part, entry, min, max);
      revise ((TuttiPlanEntry *) part->data, data);
      append_part (plan->entries, (TuttiPlanEntry *) part->data, min, max);
      min = max + 1;
    }
  }
}

static void
describe_range (const TuttiPlan *plan, const TuttiPlanEntry *first, uint64_t max_bytes,
                GString *text)
{
  g_autofree char *min = tutti_size_format (first->min_bytes);
  g_autofree char *max = tutti_size_format (max_bytes);

  g_string_append (text, tutti_operator_names[first->op]);
  if (first->min_bytes < max_bytes)
    g_string_append_printf (text, " from %s to %s", min, max);
  else if (first->op != TUTTI_BARRIER)
    g_string_append_printf (text, " of %s", min);
  if (first->shape.size == tutti_cluster_size (plan->cluster))
    g_string_append_printf (text, " on all %d ranks", first->shape.size);
  else
    g_string_append_printf (text, " in groups of %d:%d", first->shape.size, first->shape.stride);
}

char *
tutti_plan_describe (const TuttiPlan *plan)
{
  const guint n = plan->entries->len;
  GString *text = g_string_new (n == 0 ? "nothing" : "");
  guint i = 0;

  for (int ranges = 0; i < n && ranges < MAX_RANGES_DESCRIBED; ranges++, i++) {
    const TuttiPlanEntry *first = tutti_plan_entry (plan, i);
    while (i + 1 < n && adjoins (tutti_plan_entry (plan, i), tutti_plan_entry (plan, i + 1)))
      i++;
    g_string_append (text, ranges > 0 ? ", " : "");
    describe_range (plan, first, tutti_plan_entry (plan, i)->max_bytes, text);
  }
  g_string_append (text, i < n ? " and more" : "");
  return g_string_free (text, FALSE);
}
