/* Each measurement is predicted as `tutti calibrate` would: at its own scale, and with the
 * vendor's algorithm unless it names another. */
#include "cli/options/measured.h"
#include "cli/output/console.h"
#include "cli/report/report-private.h"
#include "sim/calibrate/points.h"

TuttiTable *
tutti_report_measured (const TuttiOptions *options, const TuttiCluster *cluster, GError **error)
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
    double seconds = 0;

    tutti_progress ((double) i / points->len, "predicting the measurements");
    if (!tutti_point_simulate (point, cluster->json, &seconds, error))
      return NULL;
    tutti_table_add_row (table);
    tutti_table_text (table, "op", NULL, tutti_operator_names[measured->op]);
    tutti_table_text (table, "algo", NULL, measured->choice.algo);
    tutti_table_integer (table, "nodes", NULL, measured->nodes);
    tutti_table_integer (table, "devices_per_node", NULL, measured->devices_per_node);
    tutti_table_size (table, "bytes", NULL, measured->bytes);
    tutti_table_number (table, "measured_us", NULL, measured->seconds * 1e6, 0);
    tutti_table_number (table, "time_us", NULL, seconds * 1e6, 0);
  }
  return points != NULL ? g_steal_pointer (&table) : NULL;
}
