/* SimAI's workload text: a policy with its degrees, a count, and a row for each layer. */
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/rows.h"
#include "sim/workload/pipeline.h"
#include "sim/workload/readers/readers.h"

#include <string.h>

#include <math.h>

enum { N_FIELDS = 12, FIRST_PHASE_FIELD = 2, FIELDS_A_PHASE = 3, NO_CALL = -1 };

typedef enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT, N_PHASES } Phase;
typedef enum { TP, DP, EP, DP_EP, PP, N_GROUPS } Group;
typedef enum { KEY_TP, KEY_EP, KEY_PP, KEY_VPP, KEY_GA, KEY_RANKS, KEY_PP_BYTES, N_KEYS } Key;
typedef enum { MICRO, MODEL, INFERENCE, CUSTOMIZED } Policy;

static const char *const policy_names[] = {
  "MICRO",
  "MODEL",
  "DISTRIBUTED_INFERENCE",
  "HYBRID_CUSTOMIZED",
  "DATA",
  "HYBRID_TRANSFORMER_FWD_IN_BCKWD",
  "HYBRID_TRANSFORMER",
  "HYBRID_DATA_MODEL",
  "HYBRID_MODEL_DATA",
  "HYBRID_DLRM",
  "HYBRID_DLRM_ENHANCED",
  NULL,
};
static const char *const key_names[] = {
  "model_parallel_NPU_group", "ep", "pp", "vpp", "ga", "all_gpus", "pp_comm", NULL
};
static const char *const group_names[] = { "tp", "dp", "ep", "edp", "pp" };

typedef struct {
  double seconds[N_PHASES], update;
  int calls[N_PHASES];
} Row;

typedef struct {
  TuttiRows cursor;
  int line; /* of the words last read */
  int policy;
  uint64_t keys[N_KEYS];
  TuttiWorkload *workload; /* its communicators are the groups, in order */
  GArray *rows;
} Reader;

/* Returns: (transfer full): the words of the next line that has any; none at the end. */
static char **
read_words (Reader *reader, GError **error)
{
  TuttiRows *cursor = &reader->cursor;

  tutti_rows_find_next (cursor);
  reader->line = cursor->line;

  g_auto (GStrv) cells = tutti_rows_read (cursor, error);
  g_autoptr (GStrvBuilder) words = g_strv_builder_new ();
  for (char **cell = cells; cell != NULL && *cell != NULL; cell++)
    if (**cell != '\0')
      g_strv_builder_add (words, *cell);
  return cells != NULL ? g_strv_builder_end (words) : NULL;
}

static gboolean
read_count (const char *word, const char *what, uint64_t least, uint64_t most, uint64_t *count,
            GError **error)
{
  double value = 0;
  char *end = NULL;

  /* The generator writes some sizes as floating-point numbers. */
  if (word != NULL && g_ascii_isdigit (*word))
    value = g_ascii_strtod (word, &end);
  if (end == NULL || *end != '\0' || value < (double) least || value > (double) most)
    return tutti_refuse (error,
                         "%s must be a number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                         ", not \"%.64s\"",
                         what, least, most, word != NULL ? word : "");
  *count = (uint64_t) value;
  return TRUE;
}

static gboolean
read_header (Reader *reader, GError **error)
{
  g_auto (GStrv) words = read_words (reader, error);

  if (words == NULL)
    return FALSE;
  reader->policy =
      words[0] != NULL ? tutti_names_find (policy_names, words[0], "policy", NULL) : -1;
  if (reader->policy < 0)
    return tutti_refuse (
        error, "this is no workload: SimAI's start with a policy such as HYBRID_TRANSFORMER, "
               "AICB's have the column comm_type, and Chakra's are named *.et");
  for (char **word = words + 1; *word != NULL; word++) {
    g_autofree char *name = g_strndup (*word, strcspn (*word, ":="));
    const char *joined = *word + strlen (name) + ((*word)[strlen (name)] != '\0');
    const int key = tutti_names_find (key_names, name, "key", NULL);

    if (key < 0)
      continue;
    if (!read_count (
            *joined != '\0' ? joined : word[1 + (word[1] != NULL && g_str_equal (word[1], ":"))],
            key_names[key], key != KEY_PP_BYTES,
            key == KEY_PP_BYTES ? TUTTI_MAX_BYTES : TUTTI_MAX_DEVICES, &reader->keys[key], error))
      return FALSE;
  }
  return TRUE;
}

static TuttiPipeline
pipeline_of (const Reader *reader)
{
  return (TuttiPipeline){ TUTTI_1F1B, (int) reader->keys[KEY_PP], (int) reader->keys[KEY_VPP],
                          (int) reader->keys[KEY_GA] };
}

static gboolean
make_groups (Reader *reader, GError **error)
{
  const uint64_t *keys = reader->keys;
  const int n = (int) keys[KEY_RANKS], tp = reader->policy == MODEL ? n : (int) keys[KEY_TP],
            ep = (int) keys[KEY_EP], pp = (int) keys[KEY_PP];

  if (n % ((int64_t) tp * ep * pp) != 0)
    return tutti_refuse (error,
                         "tensor groups of %d, expert groups of %d and %d stages do not divide %d "
                         "ranks; change all_gpus, or without it the number of nodes",
                         tp, ep, pp, n);

  const TuttiPipeline pipeline = pipeline_of (reader);
  if (pp > 1 && !tutti_pipeline_check (&pipeline, error))
    return FALSE;

  const TuttiShape shapes[N_GROUPS] = {
    { tp, 1 }, { n / tp / pp, tp }, { ep, tp }, { n / tp / pp / ep, tp * ep }, { pp, n / pp }
  };
  reader->workload = tutti_workload_new ("simai", n, 1);
  for (Group group = 0; group < N_GROUPS; group++)
    tutti_workload_shape (reader->workload, group_names[group], shapes[group]);
  return TRUE;
}

static gboolean
cut_suffix (char *word, const char *suffix)
{
  const gboolean has_it = g_str_has_suffix (word, suffix);

  if (has_it)
    word[strlen (word) - strlen (suffix)] = '\0';
  return has_it;
}

static gboolean
read_call (Reader *reader, char *const *fields, Group default_value, int *call, GError **error)
{
  static const char *const names[] = { "NONE",     "ALLREDUCE", "ALLGATHER", "REDUCESCATTER",
                                       "ALLTOALL", "BROADCAST", NULL };
  static const TuttiOperator ops[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER,
                                       TUTTI_ALLTOALL, TUTTI_BROADCAST };
  g_autofree char *word = g_ascii_strup (fields[0], -1);
  const Group group = cut_suffix (word, "_DP_EP") ? DP_EP
                      : cut_suffix (word, "_EP")  ? EP
                                                  : default_value;
  const int index = tutti_names_find (names, word, "collective", error);
  uint64_t bytes = 0;

  if (index < 0 || !read_count (fields[1], "a size", 0, TUTTI_MAX_BYTES, &bytes, error))
    return FALSE;
  *call = index > 0 ? tutti_workload_plain_call (reader->workload, group, ops[index - 1], bytes)
                    : NO_CALL;
  return TRUE;
}

static gboolean
read_time (const char *word, double *seconds, GError **error)
{
  uint64_t nanoseconds = 0;
  const gboolean valid = read_count (word, "a time", 0, (uint64_t) (TUTTI_MAX_ACTION_SECONDS * 1e9),
                                     &nanoseconds, error);

  *seconds = (double) nanoseconds * 1e-9;
  return valid;
}

static gboolean
read_row (Reader *reader, char **words, GError **error)
{
  const guint n_fields = N_FIELDS + (reader->policy == CUSTOMIZED);
  Row row;

  if (g_strv_length (words) != n_fields)
    return tutti_refuse (error, "a row has %u fields, and this one %u", n_fields,
                         g_strv_length (words));
  for (Phase phase = 0; phase < N_PHASES; phase++) {
    char *const *fields = &words[FIRST_PHASE_FIELD + FIELDS_A_PHASE * phase];
    if (!read_time (fields[0], &row.seconds[phase], error) ||
        !read_call (reader, fields + 1, phase == WEIGHT_GRADIENT ? DP : TP, &row.calls[phase],
                    error))
      return FALSE;
  }
  if (!read_time (words[N_FIELDS - 1], &row.update, error))
    return FALSE;
  g_array_append_val (reader->rows, row);
  return TRUE;
}

static gboolean
read_rows (Reader *reader, GError **error)
{
  g_auto (GStrv) count = read_words (reader, error);
  uint64_t n_declared = 0;

  if (count == NULL ||
      !read_count (count[0], "the number of rows", 1, G_MAXINT, &n_declared, error))
    return FALSE;
  for (;;) {
    g_auto (GStrv) words = read_words (reader, error);
    if (words != NULL && words[0] == NULL && *reader->cursor.at == '\0')
      break;
    if (words == NULL || !read_row (reader, words, error))
      return FALSE;
  }
  if (reader->rows->len != n_declared)
    reader->workload->warning =
        g_strdup_printf ("the file declares %" G_GUINT64_FORMAT
                         " rows but holds %u, which are replayed; it may be incomplete",
                         n_declared, reader->rows->len);
  return reader->rows->len > 0 || tutti_refuse (error, "the file ends before its first row");
}

static TuttiActionId
add_call (Reader *reader, int call, TuttiActionId after)
{
  return call != NO_CALL
             ? tutti_workload_add (reader->workload, 0,
                                   (TuttiAction){ TUTTI_ACTION_CALL, .call = call }, after)
             : after;
}

static TuttiActionId
add_time (Reader *reader, TuttiActionKind kind, double seconds, TuttiActionId after)
{
  return tutti_workload_add (reader->workload, 0, (TuttiAction){ kind, .seconds = seconds }, after);
}

/* Returns: how long a stage with so much to compute waits for the others. */
static double
find_bubble (const TuttiPipeline *pipeline, double forwards, double backwards)
{
  const double n_passes = (double) pipeline->n_micro_batches * pipeline->vpp;
  g_autofree TuttiPassSeconds *seconds = g_new (TuttiPassSeconds, tutti_pipeline_chunks (pipeline));

  for (int i = 0; i < tutti_pipeline_chunks (pipeline); i++)
    seconds[i] = (TuttiPassSeconds){ { forwards / n_passes, backwards / n_passes } };
  return fmax (tutti_pipeline_time (pipeline, seconds, NULL) - forwards - backwards, 0);
}

/* The rows are one stage's. */
static TuttiActionId
add_pipeline (Reader *reader)
{
  const uint64_t n_chunks = reader->keys[KEY_GA] * reader->keys[KEY_VPP];
  const int stage_transfer = reader->keys[KEY_PP_BYTES] > 0
                                 ? tutti_workload_plain_call (reader->workload, PP, TUTTI_SENDRECV,
                                                              reader->keys[KEY_PP_BYTES])
                                 : NO_CALL;
  const TuttiPipeline pipeline = pipeline_of (reader);
  double seconds[2] = { 0, 0 };

  for (guint i = 0; i < reader->rows->len; i++)
    for (Phase phase = 0; phase < N_PHASES; phase++)
      seconds[phase != FORWARD] += g_array_index (reader->rows, Row, i).seconds[phase];
  tutti_workload_assume (
      reader->workload,
      "one stage stands for the pipeline, with the bubble that 1F1B gives equal stages");

  TuttiActionId last =
      add_time (reader, TUTTI_ACTION_DELAY, find_bubble (&pipeline, seconds[0], seconds[1]), 0);
  for (uint64_t i = 0; i < MIN (2 * n_chunks, TUTTI_MAX_ACTIONS); i++)
    last = add_call (reader, stage_transfer, last);
  return last;
}

static void
add_iteration (Reader *reader)
{
  const Row *rows = (const Row *) reader->rows->data, *end = rows + reader->rows->len;
  TuttiActionId last = reader->keys[KEY_PP] > 1 ? add_pipeline (reader) : 0;

  for (const Row *row = rows; row < end; row++) {
    if (reader->policy != MICRO)
      last = add_time (reader, TUTTI_ACTION_DEVICE, row->seconds[FORWARD], last);
    last = add_call (reader, row->calls[reader->policy == MICRO ? WEIGHT_GRADIENT : FORWARD], last);
  }
  for (const Row *row = end;
       row-- > rows && reader->policy != MICRO && reader->policy != INFERENCE;) {
    last = add_time (reader, TUTTI_ACTION_DEVICE, row->seconds[INPUT_GRADIENT], last);
    last = add_call (reader, row->calls[INPUT_GRADIENT], last);
    last = add_time (reader, TUTTI_ACTION_DEVICE, row->seconds[WEIGHT_GRADIENT], last);
    if (row->calls[WEIGHT_GRADIENT] != NO_CALL)
      add_time (reader, TUTTI_ACTION_DELAY, row->update,
                add_call (reader, row->calls[WEIGHT_GRADIENT], last));
  }
}

TuttiWorkload *
tutti_simai_parse (const char *text, TuttiWorkloadDefaults defaults, GError **error)
{
  g_autoptr (GArray) rows = g_array_new (FALSE, FALSE, sizeof (Row));
  Reader reader = { { text, 1, TUTTI_GAP },
                    .keys = { 1, 1, 1, 1, 1, defaults.n_ranks, 0 },
                    .rows = rows };

  if (!read_header (&reader, error) || !make_groups (&reader, error) ||
      !read_rows (&reader, error)) {
    tutti_workload_free (reader.workload);
    return tutti_fail_at_null (error, "line %d: ", reader.line);
  }
  add_iteration (&reader);
  return reader.workload;
}
