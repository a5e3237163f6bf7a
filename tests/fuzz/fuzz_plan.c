#include "algos/select/plan.h"
#include "tests/fuzz/fuzz.h"

/* glib's own abandons its table whenever that grows, which the sanitizer would report as a leak. */
const char *
g_intern_string (const char *string)
{
  static GStringChunk *strings;

  if (strings == NULL)
    strings = g_string_chunk_new (4096);
  return string != NULL ? g_string_chunk_insert_const (strings, string) : NULL;
}

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  GError *error = NULL;
  g_autofree char *text = fuzz_text (data, size);
  g_autoptr (TuttiPlan) plan = tutti_plan_parse (text, "/", &error);

  if (!fuzz_verdict (plan != NULL, &error))
    return 0;
  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);

    g_assert (tutti_plan_find (plan, entry->shape, entry->op, entry->min_bytes) == entry);
    g_assert (tutti_plan_find (plan, entry->shape, entry->op, entry->max_bytes) == entry);
  }
  g_free (tutti_plan_describe (plan));
  tutti_plan_digest (plan);
  return 0;
}
