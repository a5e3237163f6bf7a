#include "cli/options/measured.h"

#include "cli/options/values.h"
#include "cli/output/console.h"
#include "sim/calibrate/readers/load.h"

gboolean
tutti_options_measurements (const TuttiOptions *options, char *const *paths, const char *op,
                            const TuttiCluster *cluster, GArray *measurements, GError **error)
{
  TuttiMeasurementDefaults defaults = tutti_measurement_defaults_none ();
  int op_index = defaults.op;

  if (!tutti_option_name ("--op", op, tutti_operator_names, &op_index, error))
    return FALSE;
  defaults.op = op_index;
  defaults.nodes = options->nodes != NULL ? cluster->nodes : 0;
  defaults.devices_per_node = options->devices_per_node != NULL ? cluster->devices_per_node : 0;
  defaults.node_size = cluster->devices_per_node;
  for (char *const *path = paths; *path != NULL; path++) {
    TuttiSkipped skipped = { 0 };
    if (!tutti_measurements_read (*path, &defaults, measurements, &skipped, error))
      return FALSE;

    g_autofree char *text = tutti_skipped_describe (&skipped);
    if (text != NULL)
      tutti_note ("%s: skipped %s", *path, text);
  }
  return TRUE;
}
