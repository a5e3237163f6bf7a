/* A sweep's report has all rows, and a closer look at the best point of `sim`. */
#include "cli/report/report.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/sweep/sweep.h"

/* Returns: the point with the highest bus bandwidth, or -1 if all failed. */
static int
find_best (const TuttiGrid *grid, const TuttiJournal *journal)
{
  double highest = -1;
  int best = -1;

  for (guint point = 0; point < grid->n_points; point++) {
    g_autoptr (cJSON) rows = tutti_sweep_rows (journal, point);
    const cJSON *row;
    cJSON_ArrayForEach (row, rows) {
      const double rate = fmax (cJSON_GetNumberValue (cJSON_GetObjectItem (row, "busbw_gbs")), 0);
      best = rate > highest ? (int) point : best;
      highest = MAX (highest, rate);
    }
  }
  return best;
}

static gboolean
report_with_point (TuttiReport report, const TuttiGrid *grid, guint point,
                   const TuttiOptions *options, GError **error)
{
  g_auto (GStrv) words = tutti_grid_words (grid, point);
  g_auto (TuttiOptions) own = { 0 };
  g_autoptr (TuttiStudy) study = NULL;

  /* Options that a study cannot hold leave the closer look out. */
  if (tutti_options_parse (&own, grid->command, words, NULL))
    study = tutti_study_new (&own, &(TuttiStudyRules){ .quiet = TRUE }, NULL);
  report.first_call = tutti_option_text (&own, "first-call") != NULL;
  report.study = study;
  report.point = words;
  own.argv = options->argv;
  own.report = g_strdup (options->report);
  own.measured = g_strdupv (options->measured);
  return tutti_report_write (&report, &own, error);
}

gboolean
tutti_sweep_report (const TuttiGrid *grid, const TuttiJournal *journal, const TuttiTable *table,
                    const TuttiOptions *options, GError **error)
{
  g_autofree const char **axes = g_new0 (const char *, grid->axes->len + 1);
  const TuttiReport report = { .results = table, .axes = axes };
  const int best =
      options->report != NULL && grid->command == &tutti_sim_command && grid->trials.n_points == 1
          ? find_best (grid, journal)
          : -1;

  for (guint i = 0, n = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    if (axis->values->len > 1)
      axes[n++] = axis->column;
  }
  return best >= 0 ? report_with_point (report, grid, best, options, error)
                   : tutti_report_write (&report, options, error);
}
