#include "sim/calibrate/readers/run.h"

#include "base/core/error.h"

#include <math.h>

/* These print the same columns as a commoner operator, so only a name can choose them. */
#define TWINS                                                                                      \
  (1U << TUTTI_ALLGATHERV | 1U << TUTTI_REDUCESCATTERV | 1U << TUTTI_ALLTOALLV |                   \
   1U << TUTTI_ALLTOALLVC | 1U << TUTTI_HYPERCUBE)

void
tutti_log_run_init (TuttiLogRun *run)
{
  *run = (TuttiLogRun){ .op = TUTTI_NO_OPERATOR,
                        .columns = { .n_values = 8, .algbw = 1, .busbw = 2, .checks = { 3, 7 } },
                        .rows = g_array_new (FALSE, FALSE, sizeof (TuttiLogRow)),
                        .hosts = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
                        .possible = ~0U,
                        .most_factor = INFINITY };
}

void
tutti_log_run_clear (TuttiLogRun *run)
{
  g_array_unref (run->rows);
  g_hash_table_unref (run->hosts);
}

void
tutti_log_run_add_rank (TuttiLogRun *run, int rank, int group, const char *host)
{
  const int before = GPOINTER_TO_INT (g_hash_table_lookup (run->hosts, host));

  g_hash_table_replace (run->hosts, g_strdup (host), GINT_TO_POINTER (before + 1));
  run->n_listed++;
  run->last_rank = MAX (run->last_rank, rank);
  run->has_groups |= group != 0;
}

static gboolean
refuse_to_guess (unsigned possible, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);

  for (int op = 0; possible != ~0U && op <= TUTTI_GATHER; op++)
    if ((possible & ~TWINS) >> op & 1)
      g_string_append_printf (names, "%s%s", names->len > 0 ? " or " : ", which may be ",
                              op < TUTTI_N_OPERATORS ? tutti_operator_names[op] : "gather");
  return tutti_refuse (error,
                       "the log does not name its operator%s; give a default operator, or put the "
                       "operator in the file's name",
                       names->str);
}

static gboolean
find_operator (const TuttiLogRun *run, const TuttiSource *source, int *op, GError **error)
{
  /* On one rank, all operators' rows look alike. */
  const unsigned possible = run->possible == 0 || run->n_listed == 1 ? ~0U : run->possible;

  *op = run->op != TUTTI_NO_OPERATOR ? run->op : tutti_source_operator (source, possible);
  if (*op == TUTTI_NO_OPERATOR && __builtin_popcount (possible & ~TWINS) == 1)
    *op = __builtin_ctz (possible & ~TWINS);
  return *op != TUTTI_NO_OPERATOR || refuse_to_guess (possible, error);
}

/* AllReduce's bus factor is 2 (n - 1) / n. */
static double
ranks_at_factor (double factor)
{
  return factor < 2 ? MIN (2 / (2 - factor), TUTTI_MAX_DEVICES) : TUTTI_MAX_DEVICES;
}

static TuttiRanksSeen
ranks_in_rows (const TuttiLogRun *run, int op)
{
  TuttiRanksSeen seen = TUTTI_ANY_RANKS;

  if (run->n_blocks > 1 && run->n_blocks <= TUTTI_MAX_DEVICES &&
      !tutti_operator_lists_blocks (op)) {
    seen.least_ranks = seen.most_ranks = (int) run->n_blocks;
  } else if (op == TUTTI_ALLREDUCE) {
    seen.least_ranks = (int) ceil (ranks_at_factor (run->least_factor) - 1e-6);
    seen.most_ranks = (int) floor (ranks_at_factor (run->most_factor) + 1e-6);
  }
  return seen.least_ranks <= seen.most_ranks ? seen : TUTTI_ANY_RANKS;
}

/* An excerpt may keep only some lines of the list. */
static gboolean
lists_all_ranks (const TuttiLogRun *run, TuttiRanksSeen seen)
{
  return run->n_listed == run->last_rank + 1 && run->n_listed >= seen.least_ranks &&
         run->n_listed <= seen.most_ranks;
}

static gboolean
has_even_hosts (const TuttiLogRun *run)
{
  GHashTableIter hosts;
  gpointer count;

  g_hash_table_iter_init (&hosts, run->hosts);
  while (g_hash_table_iter_next (&hosts, NULL, &count))
    if ((int64_t) GPOINTER_TO_INT (count) * g_hash_table_size (run->hosts) != run->n_listed)
      return FALSE;
  return TRUE;
}

static gboolean
add_rows (const TuttiLogRun *run, TuttiSource *source, GError **error)
{
  TuttiSize size;
  int op;

  if (!find_operator (run, source, &op, error))
    return FALSE;

  TuttiRanksSeen seen = ranks_in_rows (run, op);
  const gboolean is_listed = lists_all_ranks (run, seen);
  const int n_hosts = (int) g_hash_table_size (run->hosts);
  if (op >= TUTTI_N_OPERATORS || run->has_groups || (is_listed && !has_even_hosts (run))) {
    source->skipped.unsupported += (int) run->rows->len;
    return TRUE;
  }
  if (is_listed)
    seen.size = (TuttiSize){ n_hosts, run->n_listed / n_hosts };
  if (!tutti_source_size (source, seen, &size, error))
    return FALSE;
  for (guint i = 0; i < run->rows->len; i++) {
    const TuttiLogRow *row = &g_array_index (run->rows, TuttiLogRow, i);
    const TuttiMeasurement measurement = {
      op,         size.nodes,           size.devices_per_node, row->bytes, row->seconds,
      row->dtype, tutti_choice_open (), source->path,          row->line
    };
    g_array_append_val (source->measurements, measurement);
  }
  return TRUE;
}

gboolean
tutti_log_run_finish (const TuttiLogRun *run, TuttiSource *source, GError **error)
{
  return run->rows->len == 0 || add_rows (run, source, error) ||
         tutti_fail_at (error, "line %d: ", g_array_index (run->rows, TuttiLogRow, 0).line);
}
