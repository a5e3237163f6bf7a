/* A row for each label of the first devices' operations. Slices of a row that touch are merged,
 * which keeps a timeline of any length small. */
#include "cli/report/report-private.h"

#include <math.h>

/* A call with more operations is folded. */
#define TRACED_FOLD_BUDGET 3e5

/* Gaps below this share of the call are closed. */
#define FINEST_GAP 2e-3

enum { SHOWN_DEVICES = 2 };

typedef struct {
  int device;
  const char *name, *track; /* interned */
  double start, end;        /* microseconds */
  gboolean has_followers;   /* which fill the time until the next slice */
} Slice;

static void
add_slice (void *slices, const TuttiSlice *slice)
{
  if (slice->device >= SHOWN_DEVICES)
    return;
  const char *label = slice->op != NULL && slice->op->label != NULL ? slice->op->label : "";
  g_autofree char *name = g_strconcat (label, *label != '\0' ? ": " : "", slice->name, NULL);
  g_autofree char *valid = g_utf8_make_valid (name, -1);
  /* Whole nanoseconds, as in a trace file. */
  const double start = round (MAX (0, slice->start) * 1e9), end = round (slice->end * 1e9);
  const Slice kept = { slice->device,
                       g_intern_string (valid),
                       tutti_track_names[slice->track],
                       start / 1e3,
                       start / 1e3 + (end - start) / 1e3,
                       slice->op != NULL && slice->op->merged > 0 && slice->op->ring == 0 };

  g_array_append_val (slices, kept);
}

static int
compare_rows (const Slice *a, const Slice *b)
{
  return a->device != b->device ? a->device - b->device : g_strcmp0 (a->name, b->name);
}

static int
compare_slices (const void *left, const void *right)
{
  const Slice *a = left, *b = right;

  return compare_rows (a, b) != 0 ? compare_rows (a, b)
                                  : (a->start > b->start) - (a->start < b->start);
}

static cJSON *
merge_slices (GArray *array)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("slices");
  const Slice *slices = (const Slice *) array->data;
  double length = 0;

  g_array_sort (array, compare_slices);
  for (guint i = 0; i < array->len; i++)
    length = MAX (length, slices[i].end);
  for (guint i = 0; i < array->len;) {
    Slice merged = slices[i];
    for (i++; i < array->len && compare_rows (&merged, &slices[i]) == 0 &&
              (slices[i - 1].has_followers || slices[i].start <= merged.end + FINEST_GAP * length);
         i++)
      merged.end = MAX (merged.end, slices[i].end);
    tutti_table_add_row (table);
    tutti_table_integer (table, "device", NULL, merged.device);
    tutti_table_text (table, "name", NULL, merged.name);
    tutti_table_text (table, "track", NULL, merged.track);
    tutti_table_number (table, "start_us", NULL, merged.start, 0);
    tutti_table_number (table, "end_us", NULL, merged.end, 0);
  }
  return tutti_table_rows (table);
}

cJSON *
tutti_report_timeline (const TuttiJob *job, TuttiSimOptions how, GError **error)
{
  g_autoptr (GArray) slices = g_array_new (FALSE, FALSE, sizeof (Slice));
  TuttiPrediction prediction;

  how.slices = (TuttiSliceSink){ add_slice, slices };
  how.fold_budget = TRACED_FOLD_BUDGET;
  how.max_ops = MAX_WATCHED_OPS;
  return tutti_simulate (job, &how, &prediction, error) ? merge_slices (slices) : NULL;
}
