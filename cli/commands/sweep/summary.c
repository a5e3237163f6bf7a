/* The rows of --draws and --mend: percentiles over the draws, and what each mending gains. */
#include "base/core/arith.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/sweep/sweep.h"

#include <math.h>
#include <stdlib.h>

/* A command's time is the first of these that its rows have. */
typedef struct {
  const char *key, *unit;
  int decimals;
} Measure;

static const Measure measures[] = {
  { "step_time_s", "s", 3 },
  { "iteration_s", "s", 6 },
  { "token_time_s", "s", 4 },
  { "time_us", "us", 2 },
};

typedef struct {
  double time; /* INFINITY if the job is stopped */
  guint draw;
} Drawn;

/* One row of the command, over all trials of one combination. */
typedef struct {
  TuttiTable *table;
  const TuttiGrid *grid;
  guint first_point, n_draws;
  const cJSON *example;
  const Measure *measure;
  double *times; /* by trial */
  const char *error;
} Series;

typedef struct {
  guint index;
  double speedup, slowdown;
} Mending;

static const double *
times_of (const Series *series, guint scenario)
{
  return &series->times[1 + (size_t) scenario * series->n_draws];
}

/* Unlike the mean time, this is finite if some draws are stopped. */
static double
mean_speed (const Series *series, guint scenario)
{
  double sum = 0;

  for (guint i = 0; i < series->n_draws; i++)
    sum += 1 / times_of (series, scenario)[i];
  return sum / series->n_draws;
}

static void
put_number (TuttiTable *table, const char *key, const char *heading, double value, int decimals)
{
  if (isinf (value))
    tutti_table_json (table, key, heading, cJSON_CreateNull (), "inf");
  else
    tutti_table_number (table, key, heading, value, decimals);
}

static void
put_time (const Series *series, const char *prefix, const char *heading, double time)
{
  g_autofree char *key = g_strconcat (prefix, series->measure->key, NULL);
  g_autofree char *with_unit = g_strdup_printf ("%s (%s)", heading, series->measure->unit);

  put_number (series->table, g_intern_string (key), g_intern_string (with_unit), time,
              series->measure->decimals);
}

static int
compare_drawn (const void *left, const void *right)
{
  const Drawn *a = left, *b = right;

  return a->time != b->time ? TUTTI_COMPARE (a->time, b->time) : TUTTI_COMPARE (a->draw, b->draw);
}

/* By nearest rank, so that it is one of the draws. */
static Drawn
percentile (const Drawn *sorted, guint n, guint percent)
{
  return sorted[tutti_ceil_div ((uint64_t) n * percent, 100) - 1];
}

static void
put_all_times (const Series *series, const double *times)
{
  g_autofree char *key = g_strconcat ("all_", series->measure->key, NULL);
  g_autoptr (GString) text = g_string_new (NULL);

  for (guint i = 0; i < series->n_draws; i++)
    g_string_append_printf (text, "%s%.9g", i > 0 ? "," : "", times[i]);

  cJSON *list = cJSON_CreateArray ();
  for (guint i = 0; i < series->n_draws; i++)
    cJSON_AddItemToArray (list, isfinite (times[i]) ? cJSON_CreateNumber (times[i])
                                                    : cJSON_CreateNull ());
  tutti_table_json (series->table, g_intern_string (key), NULL, list, text->str);
}

static void
put_distribution (const Series *series, const double *times)
{
  const guint n = series->n_draws;
  const gboolean mends = series->grid->trials.imperfections != NULL;
  g_autofree Drawn *sorted = g_new (Drawn, n);
  guint n_stopped = 0;

  for (guint i = 0; i < n; i++) {
    sorted[i] = (Drawn){ times[i], i + 1 };
    n_stopped += isinf (times[i]) != 0;
  }
  qsort (sorted, n, sizeof *sorted, compare_drawn);
  tutti_table_integer (series->table, "draws", NULL, n);
  put_time (series, "best_", mends ? TUTTI_IF_WIDE ("best") : TUTTI_IF_ROOM ("best"),
            sorted[0].time);
  put_time (series, "median_", "median", percentile (sorted, n, 50).time);
  put_time (series, "p90_", TUTTI_IF_WIDE ("p90"), percentile (sorted, n, 90).time);
  put_time (series, "p99_", "p99", percentile (sorted, n, 99).time);
  put_time (series, "worst_", TUTTI_IF_WIDE ("worst"), sorted[n - 1].time);
  tutti_table_integer (series->table, "median_draw", TUTTI_IF_WIDE ("median draw"),
                       percentile (sorted, n, 50).draw);
  tutti_table_integer (series->table, "p99_draw", mends ? TUTTI_IF_WIDE ("p99 draw") : "p99 draw",
                       percentile (sorted, n, 99).draw);
  tutti_table_integer (series->table, "stopped", "stopped", n_stopped);
  put_all_times (series, times);
}

static void
begin_row (const Series *series)
{
  static const char *const labels[] = { "job", "op", "group", NULL };
  const cJSON *bytes = cJSON_GetObjectItem (series->example, "bytes");

  tutti_table_add_row (series->table);
  for (const char *const *key = labels; *key != NULL; key++)
    if (cJSON_IsString (cJSON_GetObjectItem (series->example, *key)))
      tutti_table_text (series->table, *key, *key,
                        cJSON_GetObjectItem (series->example, *key)->valuestring);
  if (cJSON_IsNumber (bytes))
    tutti_table_size (series->table, "bytes", "size", (uint64_t) bytes->valuedouble);
  tutti_sweep_axes (series->table, series->grid, series->first_point);
  if (series->example != NULL)
    tutti_sweep_field (series->table, "approximations",
                       cJSON_GetObjectItem (series->example, "approximations"));
  tutti_table_text (series->table, "error", "error", series->error);
}

static void
add_scenario (const Series *series, const char *mended, const double *times)
{
  const TuttiTrials *trials = &series->grid->trials;

  begin_row (series);
  if (trials->imperfections != NULL)
    tutti_table_text (series->table, "mended", "mended", mended);
  put_time (series, "perfect_",
            trials->imperfections != NULL ? TUTTI_IF_ROOM ("perfect") : "perfect",
            series->times[0]);
  if (trials->n_draws > 0)
    put_distribution (series, times);
  else
    put_time (series, "", "time", times[0]);
}

/* Gains that differ only by rounding are a tie, which the harm of each on its own decides. */
static int
compare_mendings (const void *left, const void *right)
{
  const Mending *a = left, *b = right;
  const double gains[] = { round (1e4 * a->speedup), round (1e4 * b->speedup) };

  if (gains[0] != gains[1])
    return TUTTI_COMPARE (gains[1], gains[0]);
  return a->slowdown != b->slowdown ? TUTTI_COMPARE (b->slowdown, a->slowdown)
                                    : TUTTI_COMPARE (a->index, b->index);
}

static double
ratio (double a, double b)
{
  return a == b ? 1 : a / b;
}

static void
add_series (const Series *series)
{
  const TuttiTrials *trials = &series->grid->trials;
  const guint n = tutti_trials_count_mended (trials);
  g_autofree Mending *mendings = g_new (Mending, n + 1);

  add_scenario (series, "nothing", times_of (series, 0));
  for (guint i = 0; i < n; i++)
    mendings[i] = (Mending){ i, ratio (mean_speed (series, 1 + i), mean_speed (series, 0)),
                             ratio (1 / series->times[0], mean_speed (series, 1 + n + i)) };
  qsort (mendings, n, sizeof *mendings, compare_mendings);
  for (const Mending *mending = mendings; mending < mendings + n; mending++) {
    add_scenario (series, trials->imperfections[mending->index],
                  times_of (series, 1 + mending->index));
    put_number (series->table, "speedup", "speedup", mending->speedup, 3);
    put_number (series->table, "slowdown_alone", "slowdown alone", mending->slowdown, 3);
  }
}

static const Measure *
find_measure (const cJSON *row)
{
  const Measure *measure = measures;

  while (measure + 1 < measures + G_N_ELEMENTS (measures) &&
         !cJSON_HasObjectItem (row, measure->key))
    measure++;
  return measure;
}

/* Returns: (transfer full): the time of each of @example's rows in each trial, row by row. */
static double *
gather_times (const Series *series, const TuttiJournal *journal, int n_rows)
{
  const guint n_trials = series->grid->trials.n_points;
  double *times = g_new (double, (size_t) n_rows *n_trials);

  for (guint trial = 0; trial < n_trials; trial++) {
    g_autoptr (cJSON) rows = tutti_sweep_rows (journal, series->first_point + trial);
    for (int i = 0; i < n_rows; i++) {
      const cJSON *time = cJSON_GetObjectItem (cJSON_GetArrayItem (rows, i), series->measure->key);
      times[(size_t) i * n_trials + trial] = cJSON_IsNumber (time) ? time->valuedouble : INFINITY;
    }
  }
  return times;
}

/* A trial that crashed or ran out of time says nothing of the job, so it voids the combination. */
static gboolean
add_combination (Series series, const TuttiJournal *journal)
{
  const guint n_trials = series.grid->trials.n_points;
  g_autoptr (cJSON) rows = NULL;

  /* The perfect cluster comes last, so that the approximations are those of a draw. */
  for (guint trial = 1; trial <= n_trials; trial++) {
    const guint point = series.first_point + trial % n_trials;
    const TuttiPointResult *result = tutti_journal_find (journal, point);
    if (result->state == TUTTI_POINT_FAILED)
      series.error = result->text;
    if (rows == NULL)
      rows = tutti_sweep_rows (journal, point);
  }
  if (rows == NULL && series.error == NULL)
    series.error = tutti_journal_find (journal, series.first_point)->text;
  if (rows == NULL || series.error != NULL) {
    begin_row (&series);
    return FALSE;
  }

  /* The further rows of `capacity` are other layouts. */
  const int n_rows =
      series.grid->command == &tutti_capacity_command ? 1 : cJSON_GetArraySize (rows);
  series.measure = find_measure (rows->child);

  g_autofree double *times = gather_times (&series, journal, n_rows);
  for (int i = 0; i < n_rows; i++) {
    series.example = cJSON_GetArrayItem (rows, i);
    series.times = &times[(size_t) i * n_trials];
    add_series (&series);
  }
  return TRUE;
}

TuttiTable *
tutti_trials_table (const TuttiGrid *grid, const TuttiJournal *journal, guint *n_empty)
{
  TuttiTable *table = tutti_table_new ("results");

  for (guint point = 0; point < grid->n_points; point += grid->trials.n_points)
    *n_empty += !add_combination (
        (Series){ table, grid, point, .n_draws = MAX (grid->trials.n_draws, 1) }, journal);
  tutti_table_move_last (table, "approximations");
  tutti_table_move_last (table, "error");
  return table;
}
