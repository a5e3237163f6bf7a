#include "sim/calibrate/readers/record.h"

#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/units.h"
#include "sim/calibrate/readers/numbers.h"

#include <string.h>

/* A column's first name is its proper one, and an earlier name wins over a later. */
static const struct {
  const char *name;
  TuttiColumn column;
  double unit;
} known[] = {
  { "op", TUTTI_COLUMN_OP, 0 },
  { "operator", TUTTI_COLUMN_OP, 0 },
  { "operation", TUTTI_COLUMN_OP, 0 },
  { "collective", TUTTI_COLUMN_OP, 0 },
  { "nodes", TUTTI_COLUMN_NODES, 0 },
  { "num_nodes", TUTTI_COLUMN_NODES, 0 },
  { "devices_per_node", TUTTI_COLUMN_DEVICES, 0 },
  { "gpus_per_node", TUTTI_COLUMN_DEVICES, 0 },
  { "npus_per_node", TUTTI_COLUMN_DEVICES, 0 },
  { "bytes", TUTTI_COLUMN_BYTES, 0 },
  { "size_bytes", TUTTI_COLUMN_BYTES, 0 },
  { "size", TUTTI_COLUMN_BYTES, 0 },
  { "time_us", TUTTI_COLUMN_TIME, 1e-6 },
  { "time_ns", TUTTI_COLUMN_TIME, 1e-9 },
  { "time_ms", TUTTI_COLUMN_TIME, 1e-3 },
  { "ranks", TUTTI_COLUMN_RANKS, 0 },
  { "dtype", TUTTI_COLUMN_DTYPE, 0 },
  { "schedule_hash", TUTTI_COLUMN_HASH, 0 },
  { "group", TUTTI_COLUMN_GROUP, 0 },
  { "wrong", TUTTI_COLUMN_WRONG, 0 },
  { "algo", TUTTI_COLUMN_ALGO, 0 },
  { "split", TUTTI_COLUMN_SPLIT, 0 },
  { "loop_bytes", TUTTI_COLUMN_LOOP, 0 },
  { "loop", TUTTI_COLUMN_LOOP, 0 },
  { "parameters", TUTTI_COLUMN_PARAMETERS, 0 },
  { "matcher", TUTTI_COLUMN_MATCHER, 0 },
  { "engine", TUTTI_COLUMN_ENGINE, 0 },
};

typedef struct {
  const TuttiHeader *header;
  const char *cells[TUTTI_N_COLUMNS]; /* NULL without such a column */
  GError *fault;                      /* the first */
  TuttiColumn faulty;                 /* its column */
} Record;

/* Returns: the place in known[] of a heading such as "Time (µs)", or -1. */
static int
recognise (const char *heading)
{
  g_autoptr (GString) name = g_string_new (NULL);

  for (const char *at = heading; *at != '\0'; at = g_utf8_next_char (at)) {
    const gunichar character = g_utf8_get_char (at);
    if (g_unichar_isalnum (character))
      g_string_append_unichar (name, character == 0xb5 || character == 0x3bc ? 'u' : character);
  }
  for (size_t i = 0; i < G_N_ELEMENTS (known); i++)
    if (tutti_names_equal (name->str, known[i].name))
      return (int) i;
  return -1;
}

static const char *
name_of (TuttiColumn column)
{
  size_t i = 0;

  while (known[i].column != column)
    i++;
  return known[i].name;
}

int
tutti_header_find (char *const *names, TuttiHeader *header)
{
  int chosen[TUTTI_N_COLUMNS], n_found = 0;

  *header = (TuttiHeader){ 0 };
  for (int column = 0; column < TUTTI_N_COLUMNS; column++)
    header->places[column] = chosen[column] = -1;
  for (int place = 0; names[place] != NULL; place++) {
    const int i = recognise (names[place]);
    if (i < 0 || (chosen[known[i].column] >= 0 && chosen[known[i].column] <= i))
      continue;
    n_found += chosen[known[i].column] < 0 && known[i].column <= TUTTI_COLUMN_TIME;
    chosen[known[i].column] = i;
    header->places[known[i].column] = place;
  }
  if (chosen[TUTTI_COLUMN_TIME] >= 0)
    header->time_unit = known[chosen[TUTTI_COLUMN_TIME]].unit;
  for (int column = TUTTI_COLUMN_HASH; chosen[TUTTI_COLUMN_HASH] < 0 && column < TUTTI_N_COLUMNS;
       column++)
    header->places[column] = -1;
  return n_found;
}

/* Returns: a column that @header lacks and for which @heading is a likely slip, or NULL. */
static const char *
meant_by (const char *heading, const TuttiHeader *header)
{
  for (TuttiColumn column = TUTTI_COLUMN_NODES; column <= TUTTI_COLUMN_TIME; column++) {
    const char *const names[] = { name_of (column), NULL };
    if (header->places[column] < 0 && tutti_names_nearest (names, heading) != NULL)
      return names[0];
  }
  return NULL;
}

gboolean
tutti_header_check (char *const *names, const TuttiHeader *header, GError **error)
{
  const gboolean is_run = header->places[TUTTI_COLUMN_HASH] >= 0;

  for (int place = 0; names[place] != NULL; place++) {
    const int i = recognise (names[place]), used = i >= 0 ? header->places[known[i].column] : -1;
    const char *meant = i < 0 && !is_run ? meant_by (names[place], header) : NULL;
    if (used >= 0 && used != place && recognise (names[used]) == i)
      return tutti_refuse (error, "there are two columns called %s; keep one", known[i].name);
    if (meant != NULL)
      return tutti_refuse (error, "unknown column \"%.64s\"; did you mean %s?", names[place],
                           meant);
  }
  for (TuttiColumn column = TUTTI_COLUMN_BYTES; column <= TUTTI_COLUMN_TIME; column++)
    if (header->places[column] < 0)
      return tutti_refuse (
          error, "there is no column %s; the header is op,nodes,devices_per_node,bytes,time_us",
          name_of (column));
  return TRUE;
}

static gboolean
has (const Record *record, TuttiColumn column)
{
  static const char *const blanks[] = { "", "na", "n/a", "#n/a", "nan", "null", "none" };

  for (size_t i = 0; record->cells[column] != NULL && i < G_N_ELEMENTS (blanks); i++)
    if (tutti_names_equal (record->cells[column], blanks[i]))
      return FALSE;
  return record->cells[column] != NULL;
}

/* Returns: where to put a fault of @column; NULL once there is one, since only the first is kept.
 */
static GError **
fault_in (Record *record, TuttiColumn column)
{
  if (record->fault != NULL)
    return NULL;
  record->faulty = column;
  return &record->fault;
}

static gboolean
ends_in_unit (const char *text)
{
  return *text != '\0' && g_ascii_isalpha (text[strlen (text) - 1]);
}

/* Each of these gives 0, or its @fallback, without such a column. */
static uint64_t
read_bytes (Record *record, TuttiColumn column)
{
  const char *text = record->cells[column];
  GError **fault = fault_in (record, column);
  uint64_t bytes = 0;

  if (text != NULL && !ends_in_unit (text))
    tutti_cell_count (text, record->header->decimal_mark, &bytes, fault);
  else if (text != NULL && tutti_size_parse (text, &bytes, fault) && bytes > TUTTI_MAX_BYTES)
    g_set_error (fault, TUTTI_ERROR, TUTTI_ERROR_INPUT, "%.64s is more than 1 PiB", text);
  return bytes;
}

static int
read_count (Record *record, TuttiColumn column)
{
  const char *text = record->cells[column];
  GError **fault = fault_in (record, column);
  uint64_t count = 0;

  if (text != NULL && tutti_cell_count (text, record->header->decimal_mark, &count, fault) &&
      (count < 1 || count > TUTTI_MAX_DEVICES))
    g_set_error (fault, TUTTI_ERROR, TUTTI_ERROR_INPUT, "expected 1 to %d, found %s",
                 TUTTI_MAX_DEVICES, text);
  return (int) MIN (count, TUTTI_MAX_DEVICES);
}

static double
read_number (Record *record, TuttiColumn column, double fallback)
{
  if (has (record, column))
    tutti_cell_number (record->cells[column], record->header->decimal_mark, &fallback,
                       fault_in (record, column));
  return fallback;
}

static double
read_seconds (Record *record)
{
  const char *text = record->cells[TUTTI_COLUMN_TIME];
  double seconds = 0;

  if (!has (record, TUTTI_COLUMN_TIME) || !ends_in_unit (text))
    return read_number (record, TUTTI_COLUMN_TIME, 0) * record->header->time_unit;
  tutti_quantity_parse (text, TUTTI_SECONDS, &seconds, fault_in (record, TUTTI_COLUMN_TIME));
  return seconds;
}

/* @called, which may be NULL, knows more names than @names. */
static int
read_name (Record *record, TuttiColumn column, const char *const *names,
           int (*called) (const char *name))
{
  const char *text = record->cells[column];
  const int index = called != NULL ? called (text) : -1;

  return index >= 0 ? index : tutti_names_find (names, text, "name", fault_in (record, column));
}

static void
read_parameters (Record *record, TuttiChoice *choice)
{
  g_auto (GStrv) settings = g_strsplit (record->cells[TUTTI_COLUMN_PARAMETERS], ",", -1);

  for (char **setting = settings; *setting != NULL; setting++) {
    g_auto (GStrv) sides = g_strsplit (*setting, "=", 2);
    char *end = NULL;
    const double value = g_strv_length (sides) == 2 ? g_ascii_strtod (sides[1], &end) : 0;
    if (end == NULL || end == sides[1] || *end != '\0' ||
        !tutti_choice_set (choice, sides[0], value))
      g_set_error (fault_in (record, TUTTI_COLUMN_PARAMETERS), TUTTI_ERROR, TUTTI_ERROR_INPUT,
                   "expected up to %d of NAME=NUMBER, found \"%.64s\"", TUTTI_MAX_PARAMETERS,
                   *setting);
  }
}

static TuttiChoice
read_choice (Record *record)
{
  TuttiChoice choice = tutti_choice_open ();

  /* Else the row would pass for a vendor's library. */
  if (record->cells[TUTTI_COLUMN_HASH] != NULL && !has (record, TUTTI_COLUMN_ALGO))
    g_set_error (fault_in (record, TUTTI_COLUMN_ALGO), TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "missing; the output of tutti run must say what ran");
  if (!has (record, TUTTI_COLUMN_ALGO) ||
      g_str_has_prefix (record->cells[TUTTI_COLUMN_ALGO], "vendor"))
    return choice;
  choice.algo = g_intern_string (record->cells[TUTTI_COLUMN_ALGO]);
  choice.split = read_number (record, TUTTI_COLUMN_SPLIT, NAN);
  if (has (record, TUTTI_COLUMN_LOOP))
    choice.loop_bytes = read_bytes (record, TUTTI_COLUMN_LOOP);
  if (has (record, TUTTI_COLUMN_MATCHER))
    choice.matcher = read_name (record, TUTTI_COLUMN_MATCHER, tutti_matcher_names, NULL);
  if (has (record, TUTTI_COLUMN_ENGINE))
    choice.engine = read_name (record, TUTTI_COLUMN_ENGINE, tutti_engine_names, NULL);
  if (has (record, TUTTI_COLUMN_PARAMETERS))
    read_parameters (record, &choice);
  return choice;
}

static int
read_operator (Record *record, const TuttiSource *source)
{
  if (record->cells[TUTTI_COLUMN_OP] != NULL)
    return read_name (record, TUTTI_COLUMN_OP, tutti_operator_names, tutti_operator_called);

  const int op = tutti_source_operator (source, ~0U);
  if (op == TUTTI_NO_OPERATOR)
    g_set_error (fault_in (record, TUTTI_COLUMN_OP), TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "there is no such column; add one, or give a default operator");
  return op;
}

static TuttiRanksSeen
read_ranks (Record *record)
{
  TuttiRanksSeen seen = TUTTI_ANY_RANKS;

  seen.size.nodes = read_count (record, TUTTI_COLUMN_NODES);
  seen.size.devices_per_node = read_count (record, TUTTI_COLUMN_DEVICES);
  if (has (record, TUTTI_COLUMN_RANKS))
    seen.least_ranks = seen.most_ranks = read_count (record, TUTTI_COLUMN_RANKS);
  return seen;
}

static gboolean
add (TuttiSource *source, Record *record, int line, GError **error)
{
  TuttiMeasurement measurement = { .file = source->path, .line = line };
  const int op = read_operator (record, source);
  const TuttiRanksSeen seen = read_ranks (record);
  const gboolean is_wrong = read_number (record, TUTTI_COLUMN_WRONG, 0) > 0;
  TuttiSize size;

  measurement.bytes = read_bytes (record, TUTTI_COLUMN_BYTES);
  measurement.seconds = read_seconds (record);
  measurement.choice = read_choice (record);
  if (has (record, TUTTI_COLUMN_DTYPE))
    measurement.dtype =
        read_name (record, TUTTI_COLUMN_DTYPE, tutti_dtype_names, tutti_dtype_called);
  if (!tutti_propagate (error, record->fault))
    return tutti_fail_at (error, "%s: ", name_of (record->faulty));

  if (is_wrong) {
    source->skipped.wrong++;
  } else if (op >= TUTTI_N_OPERATORS || has (record, TUTTI_COLUMN_GROUP)) {
    source->skipped.unsupported++;
  } else if (measurement.seconds == 0 || (measurement.bytes == 0 && op != TUTTI_BARRIER)) {
    source->skipped.empty++;
  } else if (!tutti_source_size (source, seen, &size, error)) {
    return FALSE;
  } else {
    measurement.op = op;
    measurement.nodes = size.nodes;
    measurement.devices_per_node = size.devices_per_node;
    g_array_append_val (source->measurements, measurement);
  }
  return TRUE;
}

gboolean
tutti_source_add_record (TuttiSource *source, const TuttiHeader *header, char *const *cells,
                         int line, GError **error)
{
  const int n_cells = (int) g_strv_length ((char **) cells);
  Record record = { .header = header };

  for (int column = 0; column < TUTTI_N_COLUMNS; column++) {
    if (header->places[column] >= n_cells)
      return tutti_refuse (error, "the row ends before its %s", name_of (column));
    if (header->places[column] >= 0)
      record.cells[column] = cells[header->places[column]];
  }
  return add (source, &record, line, error);
}
