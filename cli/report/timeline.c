/* A row for each label of the first devices' operations. Slices of a row that touch are merged,
 * which keeps a timeline of any length small. */
#include "base/core/error.h"
#include "cli/report/parts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Gaps below this share of the call are closed. */
#define FINEST_GAP 2e-3

enum { SHOWN_DEVICES = 2 };

typedef struct {
  int device;
  const char *name, *track; /* interned */
  double start, end;        /* microseconds */
} Slice;

static double
number_in (const cJSON *event, const char *key)
{
  return cJSON_GetNumberValue (cJSON_GetObjectItem (event, key));
}

static const char *
text_in (const cJSON *event, const char *key)
{
  return g_intern_string (cJSON_GetStringValue (cJSON_GetObjectItem (event, key)));
}

/* A trace has an event a line. */
static void
read_event (const char *line, GArray *slices)
{
  static const char start[] = "{\"ph\":\"X\",\"pid\":";

  if (!g_str_has_prefix (line, start) || strtol (line + strlen (start), NULL, 10) > SHOWN_DEVICES)
    return;

  g_autoptr (cJSON) event = cJSON_Parse (line);
  const Slice slice = { (int) number_in (event, "pid") - 1, text_in (event, "name"),
                        text_in (event, "cat"), number_in (event, "ts"),
                        number_in (event, "ts") + number_in (event, "dur") };
  g_array_append_val (slices, slice);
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
              slices[i].start <= merged.end + FINEST_GAP * length;
         i++)
      merged.end = MAX (merged.end, slices[i].end);
    tutti_table_add_row (table);
    tutti_table_integer (table, "device", NULL, merged.device);
    tutti_table_text (table, "name", NULL, merged.name);
    tutti_table_text (table, "track", NULL, merged.track);
    tutti_table_number (table, "start_us", NULL, merged.start, 0);
    tutti_table_number (table, "end_us", NULL, merged.end, 0);
  }
  return tutti_report_rows (table);
}

cJSON *
tutti_report_timeline (const char *path, GError **error)
{
  g_autoptr (GArray) slices = g_array_new (FALSE, FALSE, sizeof (Slice));
  FILE *file = fopen (path, "re");
  char *line = NULL;
  size_t room = 0;

  if (file == NULL) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "%s: %s", path, g_strerror (errno));
    return NULL;
  }
  while (getline (&line, &room, file) > 0)
    read_event (line, slices);
  free (line);
  fclose (file);
  return merge_slices (slices);
}
