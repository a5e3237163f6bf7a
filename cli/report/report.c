#include "base/text/exact.h"
#include "base/text/file.h"
#include "cli/options/measured.h"
#include "cli/output/console.h"
#include "cli/output/drawing.h"
#include "cli/output/results.h"
#include "cli/report/report-private.h"
#include "sim/calibrate/points.h"

/* Declares @name as the text of a file of this folder. */
#define EMBED(name, file)                                                                          \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" TUTTI_REPORT_FOLDER "/" file "\"\n"        \
          ".byte 0\n.popsection");                                                                 \
  extern const char (name)[] __attribute__ ((visibility ("hidden")))

EMBED (page_style, "page.css");
EMBED (library_script, "chartjs/chart.min.js");
EMBED (library_licence, "chartjs/LICENSE");
EMBED (widgets_script, "widgets.js");
EMBED (explorer_script, "explorer.js");
EMBED (trials_script, "trials.js");
EMBED (page_script, "page.js");

/* Adds the command line of @words, up to the word @end if that is not NULL. */
static void
add_command (cJSON *data, const char *key, char *const *words, const char *end)
{
  g_autoptr (GString) line = g_string_new ("tutti");

  for (; words != NULL && *words != NULL && g_strcmp0 (*words, end) != 0; words++) {
    g_autofree char *quoted = g_shell_quote (*words);
    const gboolean is_plain = g_regex_match_simple ("\\A[-\\w.,:/=+]+\\z", *words, G_REGEX_RAW, 0);
    g_string_append_printf (line, " %s", is_plain ? *words : quoted);
  }
  cJSON_AddStringToObject (data, key, line->str);
}

/* Calls that the simulator refuses on their own are left out. */
static cJSON *
list_calls (const TuttiStudy *study, const TuttiSimOptions *how)
{
  g_autoptr (TuttiTable) table = tutti_results_new ();

  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, NULL);
    TuttiPrediction prediction;
    if (job == NULL || !tutti_simulate (job, how, &prediction, NULL))
      continue;

    const TuttiErrorSources sources = tutti_error_sources (job, &prediction);
    tutti_results_begin (table, job);
    tutti_results_time (table, job, prediction.seconds);
    tutti_results_interval (table, tutti_time_interval (&job->cluster->uncertainty, &sources));
    tutti_results_bound (table, job);
  }
  return tutti_table_rows (table);
}

/* Each measurement is predicted as `tutti calibrate` would: at its own scale, and with the
 * vendor's algorithm unless it names another. */
static cJSON *
list_measured (const TuttiOptions *options, const TuttiCluster *cluster, GError **error)
{
  g_autoptr (GArray) measurements = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement));
  g_autoptr (TuttiTable) table = tutti_table_new ("measured");
  const char *op = options->ops != NULL && options->ops[1] == NULL && !strchr (options->ops[0], ',')
                       ? options->ops[0]
                       : NULL;

  if (!tutti_options_measurements (options, options->measured, op, cluster, measurements, error))
    return NULL;

  g_autoptr (GArray) points = tutti_points_new (cluster, measurements, error);
  for (guint i = 0; points != NULL && i < points->len; i++) {
    const TuttiPoint *point = &g_array_index (points, TuttiPoint, i);
    const TuttiMeasurement *measured = point->measured;
    TuttiErrorSources predicted;

    tutti_progress ((double) i / points->len, "predicting the measurements");
    if (!tutti_point_simulate (point, cluster->json, &predicted, error))
      return NULL;
    tutti_table_add_row (table);
    tutti_table_text (table, "op", NULL, tutti_operator_names[measured->op]);
    tutti_table_text (table, "algo", NULL, measured->choice.algo);
    tutti_table_integer (table, "nodes", NULL, measured->nodes);
    tutti_table_integer (table, "devices_per_node", NULL, measured->devices_per_node);
    tutti_table_size (table, "bytes", NULL, measured->bytes);
    tutti_table_number (table, "measured_us", NULL, measured->seconds * 1e6, 0);
    tutti_table_number (table, "time_us", NULL, predicted.seconds * 1e6, 0);
    tutti_results_interval (table, tutti_time_interval (&cluster->uncertainty, &predicted));
  }
  return points != NULL ? tutti_table_rows (table) : NULL;
}

static gboolean
add_study (cJSON *data, const TuttiReport *report, const TuttiOptions *options, GError **error)
{
  const TuttiStudy *study = report->study;
  const TuttiSimOptions how = { .first_call = report->first_call,
                                .fold = options->fold,
                                .may_add_slack = TRUE,
                                .skips_hash = TRUE };
  g_autofree char *picture = tutti_cluster_draw (study->cluster);

  if (options->measured != NULL) {
    cJSON *measured = list_measured (options, study->cluster, error);
    if (measured == NULL)
      return FALSE;
    cJSON_AddItemToObject (data, "measured", measured);
  }
  cJSON_AddStringToObject (data, "cluster", study->cluster->name);
  cJSON_AddStringToObject (data, "picture", picture);
  if (report->lists_calls)
    cJSON_AddItemToObject (data, "calls", list_calls (study, &how));
  cJSON_AddItemToObject (data, "details", tutti_report_details (study, &how));
  return TRUE;
}

/* With no "<" in it, no text of the user's can end the element. */
static void
append_data (GString *page, cJSON *data)
{
  tutti_exact_json (data);

  char *printed = cJSON_PrintUnformatted (data);
  g_autofree char *valid = g_utf8_make_valid (printed, -1);
  cJSON_free (printed);
  g_auto (GStrv) pieces = g_strsplit (valid, "<", -1);
  g_autofree char *escaped = g_strjoinv ("\\u003c", pieces);
  g_string_append_printf (page, "<script id=\"data\" type=\"application/json\">%s</script>\n",
                          escaped);
}

static gboolean
write_page (cJSON *data, const char *path, GError **error)
{
  g_autoptr (GString) page = g_string_new (NULL);

  g_string_printf (page,
                   "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
                   "<title>tutti</title>\n<style>\n%s</style>\n"
                   "<main></main>\n<noscript>The charts need JavaScript.</noscript>\n",
                   page_style);
  append_data (page, data);
  g_string_append_printf (page, "<script>\n/*\n%s*/\n%s</script>\n", library_licence,
                          library_script);
  g_string_append_printf (page, "<script>\n%s%s%s%s</script>\n</html>\n", widgets_script,
                          explorer_script, trials_script, page_script);
  return tutti_file_replace (path, page->str, page->len, error);
}

gboolean
tutti_report_write (const TuttiReport *report, const TuttiOptions *options, GError **error)
{
  if (options->report == NULL)
    return TRUE;

  g_autoptr (cJSON) data = cJSON_CreateObject ();
  g_autofree char *results = tutti_table_format (report->results, TUTTI_FORMAT_JSON);
  cJSON_AddStringToObject (data, "title", g_get_prgname ());
  cJSON_AddStringToObject (data, "version", TUTTI_VERSION);
  add_command (data, "command", options->argv, NULL);
  add_command (data, "point", report->point, "--format=json");
  cJSON_AddRawToObject (data, "output", results);
  if (report->passes != NULL)
    cJSON_AddItemToObject (data, "passes", tutti_table_rows (report->passes));
  if (report->axes != NULL)
    cJSON_AddItemToObject (
        data, "axes",
        cJSON_CreateStringArray (report->axes, (int) g_strv_length ((char **) report->axes)));

  const gboolean gathered = report->study == NULL || add_study (data, report, options, error);
  tutti_progress_end ();
  return gathered && write_page (data, options->report, error);
}
