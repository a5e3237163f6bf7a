#include "sim/calibrate/calibrate.h"

#include "base/core/error.h"
#include "base/core/workers.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/measured.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "cli/output/results.h"

#include <stdio.h>

static TuttiTable *
tabulate_fields (const TuttiCalibration *calibration)
{
  TuttiTable *table = tutti_table_new ("fields");

  for (guint i = 0; i < calibration->fields->len; i++) {
    const TuttiFittedField *field = &g_array_index (calibration->fields, TuttiFittedField, i);
    tutti_table_add_row (table);
    tutti_table_text (table, "field", "field", field->path);
    tutti_table_text (table, "value", "value", field->value);
    tutti_table_number (table, "spread", "within a factor of", field->spread, 2);
    tutti_table_flag (table, "determined", "determined", field->is_determined);
  }
  return table;
}

static TuttiTable *
tabulate_points (const TuttiCalibration *calibration, const GArray *measurements)
{
  TuttiTable *table = tutti_results_new ();

  for (guint i = 0; i < measurements->len; i++) {
    const TuttiMeasurement *measured = &g_array_index (measurements, TuttiMeasurement, i);
    tutti_table_add_row (table);
    tutti_table_text (table, "op", NULL, tutti_operator_names[measured->op]);
    tutti_table_integer (table, "nodes", NULL, measured->nodes);
    tutti_table_integer (table, "devices_per_node", NULL, measured->devices_per_node);
    tutti_table_size (table, "bytes", NULL, measured->bytes);
    tutti_table_text (table, "algo", NULL,
                      measured->choice.algo != NULL ? measured->choice.algo : "vendor");
    tutti_table_number (table, "measured_us", NULL, measured->seconds * 1e6, 2);
    tutti_table_number (table, "time_us", NULL, calibration->fitted[i] * 1e6, 2);
    tutti_table_number (table, "held_out_us", NULL, calibration->held_out[i] * 1e6, 2);
  }
  return table;
}

static TuttiTable *
tabulate_findings (const GArray *findings)
{
  TuttiTable *table = tutti_table_new ("findings");

  for (guint i = 0; i < findings->len; i++) {
    const TuttiFinding *finding = &g_array_index (findings, TuttiFinding, i);
    tutti_table_add_row (table);
    tutti_table_text (table, "kind", NULL, tutti_finding_names[finding->kind]);
    tutti_table_text (table, "op", "op", tutti_operator_names[finding->first->op]);
    tutti_table_integer (table, "nodes", "nodes", finding->first->nodes);
    tutti_table_integer (table, "devices_per_node", "of", finding->first->devices_per_node);
    tutti_table_size (table, "from_bytes", "from", finding->first->bytes);
    tutti_table_size (table, "to_bytes", "to", finding->last->bytes);
    tutti_table_integer (table, "points", NULL, finding->n_points);
    tutti_table_number (table, "time_ratio", "time (x)", finding->ratio, 2);
    tutti_table_number (table, "link_share", "links (x)", finding->link_share, 2);
    tutti_table_text (table, "cause", "likely cause", finding->cause);
    tutti_table_text (table, "file", NULL, finding->first->file);
    tutti_table_integer (table, "line", NULL, finding->first->line);
  }
  return table;
}

static int
compare_doubles (gconstpointer a, gconstpointer b)
{
  return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

/* Returns: (transfer full): the relative errors from @least bytes up, in per cent and in order. */
static GArray *
list_errors (const double *predicted, const GArray *measurements, uint64_t least)
{
  GArray *errors = g_array_new (FALSE, FALSE, sizeof (double));

  for (guint i = 0; i < measurements->len; i++) {
    const TuttiMeasurement *measured = &g_array_index (measurements, TuttiMeasurement, i);
    const double error = 100 * fabs (predicted[i] / measured->seconds - 1);
    if (!isnan (error) && measured->bytes >= least)
      g_array_append_val (errors, error);
  }
  g_array_sort (errors, compare_doubles);
  return errors;
}

static double
quantile (const GArray *sorted, double share)
{
  if (sorted->len == 0)
    return NAN;

  const double place = share * (sorted->len - 1), *values = (const double *) sorted->data;
  const double below = values[(int) floor (place)], above = values[(int) ceil (place)];
  return below + (above - below) * (place - floor (place));
}

static void
add_errors (TuttiTable *table, const char *kind, const char *folds, const double *predicted,
            const GArray *measurements)
{
  g_autoptr (GArray) all = list_errors (predicted, measurements, 0);
  g_autoptr (GArray) large = list_errors (predicted, measurements, TUTTI_LONG_BYTES);

  tutti_table_add_row (table);
  tutti_table_text (table, "kind", "error", kind);
  tutti_table_text (table, "left_out", "left out", folds);
  tutti_table_integer (table, "points", "points", all->len);
  tutti_table_number (table, "median_percent", "median (%)", quantile (all, 0.5), 1);
  tutti_table_number (table, "median_from_16mib_percent", "from 16 MiB (%)", quantile (large, 0.5),
                      1);
  tutti_table_number (table, "p90_percent", "90th percentile (%)", quantile (all, 0.9), 1);
}

static gboolean
print_report (const TuttiCalibration *calibration, const GArray *measurements, TuttiFormat format,
              GError **error)
{
  g_autoptr (TuttiTable) fields = tabulate_fields (calibration);
  g_autoptr (TuttiTable) points = tabulate_points (calibration, measurements);
  g_autoptr (TuttiTable) findings = tabulate_findings (calibration->findings);
  g_autoptr (TuttiTable) errors = tutti_table_new ("errors");

  add_errors (errors, "fit", NULL, calibration->fitted, measurements);
  if (calibration->folds != NULL)
    add_errors (errors, "cross-validated", calibration->folds, calibration->held_out, measurements);
  if (format == TUTTI_FORMAT_CSV)
    return tutti_table_print (points, format, error);
  if (format == TUTTI_FORMAT_JSON)
    return tutti_tables_print_json ((TuttiTable *[]){ errors, findings, fields, points, NULL },
                                    error);
  if (!tutti_table_print (fields, format, error))
    return FALSE;
  puts ("\nFields that the data did not determine keep the cluster's value, or else a typical "
        "one.\n");
  if (!tutti_table_print (errors, format, error))
    return FALSE;
  if (calibration->findings->len == 0)
    return TRUE;
  puts ("\nThese measurements are far from what the hardware should give:");
  return tutti_table_print_below (findings, error);
}

static gboolean
run_calibrate (TuttiOptions *options, GError **error)
{
  const char *op = tutti_option_text (options, "op");
  TuttiCalibrateOptions how = { .progress = tutti_progress,
                                .skip_folds =
                                    tutti_option_text (options, "no-cross-validation") != NULL };
  g_autoptr (GArray) measurements = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement));

  if (!tutti_own_int (options, "jobs", 1, TUTTI_MAX_WORKERS, &how.n_workers, error))
    return FALSE;
  if (options->arguments[0] == NULL)
    return tutti_refuse (error, "name a file of measurements, as in: tutti calibrate --cluster "
                                "dgx-h100 -o fitted.json all_reduce.log");

  g_autoptr (TuttiCluster) cluster = tutti_options_cluster (options, NULL, error);
  if (cluster == NULL ||
      !tutti_options_measurements (options, options->arguments, op, cluster, measurements, error))
    return FALSE;

  g_autoptr (TuttiCalibration) calibration = tutti_calibrate (cluster, measurements, &how, error);
  return calibration != NULL &&
         (options->output == NULL || tutti_json_save (calibration->json, options->output, error)) &&
         print_report (calibration, measurements, options->format, error);
}

const TuttiCommand tutti_calibrate_command = {
.name = "calibrate",
.brief = "fit a cluster to measured times",
.arguments = "FILE...",
    .summary = "Fit a cluster to measured times: CSV files, logs of nccl-tests, rccl-tests or HCCL "
               "Test, or the output of run. -o writes the fitted cluster.",
    .groups = TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_OUTPUT |
              TUTTI_OPTIONS_ARGUMENTS,
.own = {
    { "op", "OP", "The operator, for files that do not name it", 0 },
    { "no-cross-validation", NULL, "Fit once only", 0 },
    TUTTI_JOBS_OPTION,
},
.run = run_calibrate,
};
