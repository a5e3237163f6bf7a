#include "algos/schedule/range.h"

enum { MAX_DESCRIBED_RUNS = 4 };

gboolean
tutti_range_equal (TuttiRange a, TuttiRange b)
{
  TuttiWalk left = tutti_walk (a), right = tutti_walk (b);

  if (a.count != b.count)
    return FALSE;
  for (uint64_t done = 0; done < a.count;) {
    const TuttiPiece here = tutti_walk_peek (&left), there = tutti_walk_peek (&right);
    const uint64_t common = MIN (here.length, there.length);
    if (here.buffer != there.buffer || here.offset != there.offset)
      return FALSE;
    tutti_walk_advance (&left, common);
    tutti_walk_advance (&right, common);
    done += common;
  }
  return TRUE;
}

void
tutti_range_describe (TuttiRange range, GString *text)
{
  if (range.n_runs == 0)
    g_string_append (text, "nothing");
  for (uint32_t i = 0; i < MIN (range.n_runs, MAX_DESCRIBED_RUNS); i++) {
    const TuttiRun *run = &range.runs[i];
    g_string_append_printf (text, "%s%s[%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT, i > 0 ? " " : "",
                            tutti_buffer_names[run->buffer], run->offset,
                            run->offset + run->length);
    if (run->repeat > 1)
      g_string_append_printf (text, " x%u step %" G_GUINT64_FORMAT, run->repeat, run->stride);
    g_string_append_c (text, ']');
  }
  if (range.n_runs > MAX_DESCRIBED_RUNS)
    g_string_append (text, " ...");
}
