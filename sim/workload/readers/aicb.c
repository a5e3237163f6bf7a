/* AICB's CSV: a banner with the ranks, a header, and a row for each call in program order. */
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/rows.h"
#include "sim/calibrate/readers/numbers.h"
#include "sim/workload/readers/readers.h"

#include <string.h>

enum { MAX_LINES_ABOVE_HEADER = 100 };

typedef enum { TYPE, GROUP, GROUP_SIZE, BYTES, N_COLUMNS } Column;
typedef enum { TP, DP, EP, EP_DP, EP_TP, PP, ALL, N_GROUPS } Group;

static const char *const column_names[] = { "comm_type", "comm_group", "comm_group_size",
                                            "msg_size", NULL };
static const char *const group_words[] = { "tp_group",    "dp_group", "ep_group", "ep_dp_group",
                                           "ep_tp_group", "pp_group", "all",      NULL };
static const char *const group_names[] = { "tp", "dp", "ep", "edp", "ep-tp", "pp", "all" };

typedef struct {
  TuttiOperator op;
  Group group;
  uint64_t bytes;
} Row;

typedef struct {
  TuttiRows cursor;
  int line;
  int places[N_COLUMNS];
  uint64_t sizes[N_GROUPS]; /* 0 for one that no row has shown */
  gboolean has_computation;
  GArray *rows;
} Reader;

static int
find_column (char *const *cells, Column column)
{
  for (int place = 0; cells != NULL && cells[place] != NULL; place++) {
    g_autofree char *name = g_strdelimit (g_strdup (cells[place]), " ", '_');
    if (tutti_names_equal (name, column_names[column]))
      return place;
  }
  return -1;
}

/* Leaves @cursor after the header. Returns: (transfer full): its names, or NULL without one. */
static char **
find_header (const char *text, TuttiRows *cursor)
{
  for (TuttiRows line = { text, 1, ',' }; *line.at != '\0' && line.line < MAX_LINES_ABOVE_HEADER;
       tutti_rows_skip (&line)) {
    for (const char *separator = ",;\t|"; *separator != '\0'; separator++) {
      *cursor = (TuttiRows){ line.at, line.line, *separator };
      g_auto (GStrv) cells = tutti_rows_read (cursor, NULL);
      if (find_column (cells, TYPE) >= 0)
        return g_steal_pointer (&cells);
    }
  }
  return NULL;
}

gboolean
tutti_text_is_aicb (const char *text)
{
  TuttiRows cursor;
  g_auto (GStrv) names = find_header (text, &cursor);

  return names != NULL;
}

static gboolean
read_header (Reader *reader, const char *text, GError **error)
{
  g_auto (GStrv) names = find_header (text, &reader->cursor);
  g_autofree char *above = g_strndup (text, reader->cursor.at - text);
  g_auto (GStrv) banner =
      g_regex_split_simple ("rank\\s*0\\s*~\\s*rank\\s*(\\d{1,9})", above, G_REGEX_CASELESS, 0);

  reader->line = reader->cursor.line - 1;
  for (Column column = 0; column < N_COLUMNS; column++) {
    reader->places[column] = find_column (names, column);
    if (reader->places[column] < 0)
      return tutti_refuse (error, "the column %s is missing", column_names[column]);
  }
  if (g_strv_length (banner) > 1)
    reader->sizes[ALL] = g_ascii_strtoull (banner[1], NULL, 10) + 1;
  return reader->sizes[ALL] <= TUTTI_MAX_DEVICES ||
         tutti_refuse (error, "the banner has more than the limit of %d ranks", TUTTI_MAX_DEVICES);
}

/* Drops the "CommType." of "CommType.all_reduce". */
static int
find_word (const char *const *words, const char *cell, const char *what, GError **error)
{
  const char *dot = strchr (cell, '.');
  g_autofree char *word = g_strdelimit (g_strdup (dot != NULL ? dot + 1 : cell), " ", '_');

  return tutti_names_find (words, word, what, error);
}

static gboolean
read_group_size (Reader *reader, Group group, const char *cell, GError **error)
{
  uint64_t size = 0;

  if (group == ALL)
    return TRUE;
  if (!tutti_cell_count (cell, '.', &size, NULL) || size == 0 || size > TUTTI_MAX_DEVICES)
    return tutti_refuse (error, "comm_group_size must be a number of ranks, not \"%.64s\"", cell);
  if (reader->sizes[group] != 0 && reader->sizes[group] != size)
    return tutti_refuse (error, "%s had %d ranks in an earlier row, and has %d here",
                         group_words[group], (int) reader->sizes[group], (int) size);
  reader->sizes[group] = size;
  return TRUE;
}

static gboolean
read_row (Reader *reader, char **cells, GError **error)
{
  enum { COMPUTATION, EPOCH_END, IRECV, FIRST_CALL };
  static const char *const words[] = { "computation",
                                       "epoch_end",
                                       "irecv",
                                       "isend",
                                       "all_reduce",
                                       "all_gather",
                                       "all_gather_into_tensor",
                                       "reduce_scatter",
                                       "reduce_scatter_tensor",
                                       "all_to_all",
                                       "broadcast",
                                       "reduce",
                                       "barrier",
                                       NULL };
  static const TuttiOperator ops[] = { TUTTI_SENDRECV,  TUTTI_ALLREDUCE,     TUTTI_ALLGATHER,
                                       TUTTI_ALLGATHER, TUTTI_REDUCESCATTER, TUTTI_REDUCESCATTER,
                                       TUTTI_ALLTOALL,  TUTTI_BROADCAST,     TUTTI_REDUCE,
                                       TUTTI_BARRIER };
  const char *values[N_COLUMNS];

  for (Column column = 0; column < N_COLUMNS; column++)
    values[column] =
        reader->places[column] < (int) g_strv_length (cells) ? cells[reader->places[column]] : "";

  const int type = find_word (words, values[TYPE], "comm_type", error);
  reader->has_computation |= type == COMPUTATION;
  if (type < FIRST_CALL)
    return type >= 0;

  const int group = find_word (group_words, values[GROUP], "comm_group", error);
  Row row = { ops[type - FIRST_CALL], group, 0 };
  if (group < 0 || !read_group_size (reader, group, values[GROUP_SIZE], error))
    return FALSE;
  if (row.op != TUTTI_BARRIER &&
      !tutti_cell_count (values[BYTES], reader->cursor.separator == ',' ? '.' : 0, &row.bytes,
                         error))
    return tutti_fail_at (error, "msg_size: ");
  g_array_append_val (reader->rows, row);
  return TRUE;
}

static gboolean
read_rows (Reader *reader, GError **error)
{
  while (tutti_rows_find_next (&reader->cursor)) {
    reader->line = reader->cursor.line;

    g_auto (GStrv) cells = tutti_rows_read (&reader->cursor, error);
    if (cells == NULL || !read_row (reader, cells, error))
      return FALSE;
  }
  return reader->rows->len > 0 || tutti_refuse (error, "the file ends before its first call");
}

static gboolean
make_groups (const Reader *reader, TuttiWorkload *workload, GError **error)
{
  const int n = workload->n_ranks;
  int sizes[N_GROUPS];

  for (Group group = 0; group < N_GROUPS; group++)
    sizes[group] = group == ALL ? n : (int) MAX (reader->sizes[group], 1);

  /* Without a row of the tensor group, the replicas lie as far apart as they can. */
  const int stage = MAX (n / sizes[PP], 1), tp = reader->sizes[TP] > 0 ? sizes[TP]
                                                 : reader->sizes[DP] > 0
                                                     ? MAX (stage / sizes[DP], 1)
                                                     : 1;
  const int strides[N_GROUPS] = { 1, tp, tp, MAX (stage / sizes[EP_DP], 1), 1, stage, 1 };
  for (Group group = 0; group < N_GROUPS; group++) {
    if (sizes[group] > 1 && n % ((int64_t) sizes[group] * strides[group]) != 0)
      return tutti_refuse (error,
                           "a %s of %d does not divide %d ranks; change the banner, or without one "
                           "the number of nodes",
                           group_words[group], sizes[group], n);
    tutti_workload_shape (workload, group_names[group],
                          (TuttiShape){ sizes[group], strides[group] });
  }
  return TRUE;
}

TuttiWorkload *
tutti_aicb_parse (const char *text, TuttiWorkloadDefaults defaults, GError **error)
{
  g_autoptr (GArray) rows = g_array_new (FALSE, FALSE, sizeof (Row));
  Reader reader = { .sizes[ALL] = defaults.n_ranks, .rows = rows };
  TuttiActionId last = 0;

  if (!read_header (&reader, text, error) || !read_rows (&reader, error))
    return tutti_fail_at_null (error, "line %d: ", reader.line);

  g_autoptr (TuttiWorkload) workload = tutti_workload_new ("aicb", (int) reader.sizes[ALL], 1);
  if (!make_groups (&reader, workload, error))
    return NULL;
  for (const Row *row = (const Row *) rows->data; row < (const Row *) rows->data + rows->len;
       row++) {
    const int call = tutti_workload_plain_call (workload, row->group, row->op, row->bytes);
    last = tutti_workload_add (workload, 0, (TuttiAction){ TUTTI_ACTION_CALL, .call = call }, last);
  }
  if (reader.has_computation)
    tutti_workload_assume (workload, "rows of computation give no time, and take none");
  return g_steal_pointer (&workload);
}
