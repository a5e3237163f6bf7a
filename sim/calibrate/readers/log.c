/* Takes a benchmark's log apart into runs and rows, past launchers' prefixes and debug output. */
#include "base/core/error.h"
#include "sim/calibrate/readers/prefix.h"
#include "sim/calibrate/readers/run.h"

#include <string.h>

enum { LONGEST_LINE = 4096 };

/* The lines that open a run, in the order in which they come. */
typedef enum { NOTHING, NAME, SETTINGS, DEVICES, FIRST_RANK, COLUMNS, ROWS } Stage;

typedef struct {
  TuttiSource *source;
  TuttiLogRun run;
  Stage stage;
  int line;
  GString *prefix;
  GString *piece; /* of a row that other output broke into */
  int piece_line;
  GError *fault;
} Log;

#define NCCL_ROW "\\d+[ \\t]+\\d+[ \\t]+[a-z]\\w*"

gboolean
tutti_text_is_log (const char *text)
{
  return tutti_matches (
      "# *" TUTTI_NCCL_COLUMNS "|" TUTTI_NCCL_RANK "|" TUTTI_HCCL_COLUMNS
      "|\\d\\s+(b?float\\d*|half|double|u?int\\d+)\\s+(sum|none)\\s+-?\\d+\\s+\\d",
      text);
}

/* Cuts off NCCL's "host:pid:tid [device] ...", whose host may stick to the last word of a piece of
 * a row. Returns: whether there was any. */
static gboolean
cut_debug_output (char *line)
{
  g_auto (GStrv) parts = tutti_regex_find (
      TUTTI_REGEX ("^(.*?)(\\[\\d{4}-[^]]*\\] [^\\s:]+)?:\\d+:\\d+ \\[-?\\d+\\]"), line);

  if (parts == NULL)
    return FALSE;

  g_auto (GStrv) piece = tutti_regex_find (
      TUTTI_REGEX ("^\\d.*\\s(-1|N/"
                   "A|\\de[-+]\\d\\d|0|\\d+|sum|prod|max|min|avg|none|float|half|double)(?=\\S*$)"),
      parts[1]);
  line[piece != NULL ? strlen (piece[0]) : 0] = '\0';
  return TRUE;
}

static void
drop_piece (Log *log)
{
  log->source->skipped.broken += log->piece->len > 0;
  g_string_truncate (log->piece, 0);
}

static void
end_run (Log *log)
{
  drop_piece (log);
  if (log->fault == NULL)
    tutti_log_run_finish (&log->run, log->source, &log->fault);
  tutti_log_run_clear (&log->run);
  tutti_log_run_init (&log->run);
  log->stage = NOTHING;
}

/* A stage that is not the next one belongs to another run. */
static void
enter (Log *log, Stage stage)
{
  if (stage <= log->stage)
    end_run (log);
  log->stage = stage;
}

static void
read_nccl_columns (Log *log, const char *line)
{
  g_auto (GStrv) names = tutti_text_words (line, " \t\f\v");

  enter (log, COLUMNS);
  if (log->fault == NULL && (g_strv_contains ((const char **) names, "bytes") ||
                             !tutti_nccl_read_columns (&log->run, names)))
    g_set_error (&log->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "line %d: these are not the columns of nccl-tests from March 2019 on", log->line);
}

static void
read_rank (Log *log, char *const *parts)
{
  const int rank = (int) g_ascii_strtoll (parts[1], NULL, 10);

  if (rank == 0 && log->stage != FIRST_RANK)
    enter (log, FIRST_RANK);
  tutti_log_run_add_rank (&log->run, rank, (int) g_ascii_strtoll (parts[2], NULL, 10), parts[3]);
}

/* Returns: whether @line, which has lost any # at its start, opens or ends a run. */
static gboolean
read_heading (Log *log, const char *line)
{
  g_auto (GStrv) program =
      tutti_regex_find (TUTTI_REGEX ("^Collective test starting: *(\\S+)"), line);
  g_auto (GStrv) device = tutti_regex_find (TUTTI_REGEX ("^" TUTTI_NCCL_RANK), line);

  if (program != NULL) {
    const int op = tutti_operator_called (program[1]);
    enter (log, NAME);
    log->run.op =
        op != TUTTI_NO_OPERATOR ? op : TUTTI_HYPERCUBE; /* which cannot be simulated either */
  } else if (device != NULL) {
    read_rank (log, device);
  } else if (tutti_matches ("^" TUTTI_NCCL_COLUMNS, line)) {
    read_nccl_columns (log, line);
  } else if (g_str_has_prefix (line, "nThread") || g_str_has_prefix (line, "the minbytes is")) {
    enter (log, SETTINGS);
  } else if (g_str_has_prefix (line, "Using devices")) {
    enter (log, DEVICES);
  } else if (g_str_has_prefix (line, "Avg bus bandwidth")) {
    end_run (log);
  } else {
    return FALSE;
  }
  return TRUE;
}

/* nccl-tests writes a row in three pieces, and other output may come between them. */
static void
read_nccl_piece (Log *log, const char *text, gboolean starts_row)
{
  if (starts_row) {
    drop_piece (log);
    log->piece_line = log->line;
    log->stage = ROWS;
  }
  g_string_append_printf (log->piece, "%s%s", starts_row ? "" : " ", text);

  g_auto (GStrv) words = tutti_text_words (log->piece->str, " \t\f\v");
  if (tutti_nccl_read_row (&log->run, words, log->piece_line, &log->source->skipped))
    g_string_truncate (log->piece, 0);
  else if (log->piece->len > LONGEST_LINE)
    drop_piece (log);
}

/* Its bandwidth is of no use: some versions print GiB/s as GB/s. */
static void
read_hccl_row (Log *log, const char *line)
{
  g_auto (GStrv) cells = tutti_regex_find (
      TUTTI_REGEX (
          "^(\\d{1,15}) *\\| *(\\d{1,15}(?:\\.\\d+)?) *\\| *\\S+ *\\| *(success|failed|NULL)\\b"),
      line);
  TuttiSkipped *skipped = &log->source->skipped;

  log->stage = ROWS;
  if (cells == NULL) {
    skipped->broken++;
    return;
  }

  const TuttiLogRow row = { log->line, g_ascii_strtoull (cells[1], NULL, 10),
                            g_ascii_strtod (cells[2], NULL) / 1e6, TUTTI_FP32 };
  if (g_str_equal (cells[3], "failed"))
    skipped->wrong++;
  else if (row.bytes == 0 || row.seconds == 0)
    skipped->empty++;
  else
    g_array_append_val (log->run.rows, row);
}

static void
read_line (Log *log, const char *raw)
{
  g_autofree char *line = tutti_prefix_remove (raw, log->prefix);

  log->source->skipped.foreign += cut_debug_output (line);
  if (read_heading (log, line + strspn (line, "# ")) || *line == '#')
    return;
  if (tutti_matches ("^" TUTTI_HCCL_COLUMNS, line))
    enter (log, COLUMNS);
  else if (tutti_matches ("^\\d+ *\\|", line))
    read_hccl_row (log, line);
  else if (tutti_matches ("^" NCCL_ROW, line))
    read_nccl_piece (log, line, TRUE);
  else if (log->piece->len > 0 && tutti_matches ("^\\d[-+.:\\de N/A]*$", line))
    read_nccl_piece (log, line, FALSE);
  else
    log->source->skipped.foreign += *line != '\0';
}

gboolean
tutti_source_read_log (TuttiSource *source, const char *text, GError **error)
{
  g_autoptr (GString) piece = g_string_new (NULL);
  g_autoptr (GString) prefix = g_string_new (NULL);
  Log log = { .source = source, .prefix = prefix, .piece = piece, .line = 1 };

  tutti_log_run_init (&log.run);
  for (; *text != '\0' && log.fault == NULL; log.line++) {
    const size_t length = strcspn (text, "\n");
    g_autofree char *line = g_strndup (text, MIN (length, LONGEST_LINE));
    read_line (&log, line);
    text += length + (text[length] == '\n');
  }
  end_run (&log);
  tutti_log_run_clear (&log.run);
  return tutti_propagate (error, log.fault);
}
