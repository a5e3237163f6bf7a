#include "sim/calibrate/report.h"

static void
clear_field (gpointer field)
{
  g_free (((TuttiFittedField *) field)->value);
}

static void
record_scales (cJSON *json, const GArray *measurements)
{
  uint64_t least[] = { UINT64_MAX, UINT64_MAX, UINT64_MAX }, most[TUTTI_N_SCALES] = { 0 };
  unsigned operators = 0;

  for (guint i = 0; i < measurements->len; i++) {
    const TuttiMeasurement *measured = &g_array_index (measurements, TuttiMeasurement, i);
    const uint64_t scales[] = { measured->nodes, measured->devices_per_node, measured->bytes };
    operators |= TUTTI_OPERATOR_BIT (measured->op);
    for (int scale = 0; scale < TUTTI_N_SCALES; scale++) {
      least[scale] = MIN (least[scale], scales[scale]);
      most[scale] = MAX (most[scale], scales[scale]);
    }
  }

  g_autofree char *names = tutti_operators_describe (operators);
  cJSON *record = cJSON_CreateObject ();
  cJSON_AddStringToObject (record, "operators", names);
  for (int scale = 0; scale < TUTTI_N_SCALES; scale++) {
    cJSON *range = cJSON_AddObjectToObject (record, tutti_scale_names[scale]);
    cJSON_AddNumberToObject (range, "from", (double) least[scale]);
    cJSON_AddNumberToObject (range, "to", (double) most[scale]);
  }
  tutti_json_put (json, "calibrated", record);
}

static gboolean
has_changed (const cJSON *json, const cJSON *before, const char *path)
{
  return !cJSON_Compare (tutti_json_given (json, path), tutti_json_given (before, path), TRUE);
}

/* A field that kept its value keeps its source. One text for the whole file is left as it is. */
static void
record_sources (cJSON *json, const cJSON *before, const GArray *fields)
{
  if (tutti_json_given (json, "sources") == NULL)
    tutti_json_put (json, "sources", cJSON_CreateObject ());

  cJSON *sources = tutti_json_member (json, "sources");
  for (guint i = 0; i < fields->len && cJSON_IsObject (sources); i++) {
    const TuttiFittedField *field = &g_array_index (fields, TuttiFittedField, i);
    const char *source = field->is_determined ? "fitted" : "fitted, but resting on its prior";
    g_autofree char *fast = tutti_path_of_fast_launch (json, field->path);
    const char *path = fast != NULL ? fast : field->path;

    if (field->is_determined || has_changed (json, before, path))
      tutti_json_put (sources, path, cJSON_CreateString (source));
    if (fast != NULL && has_changed (json, before, field->path))
      tutti_json_put (sources, field->path, cJSON_CreateString (source));
  }
}

static TuttiFittedField
describe_field (const TuttiFields *fields, const TuttiFit *fit, int index)
{
  const TuttiField *field = &fields->fields[index];
  char *value = tutti_fields_format (fields, &fit->guess, index);
  /* Log-odds move a share less the nearer it is to 1. */
  const double scale = field->kind == TUTTI_FIELD_SHARE ? 1 - g_ascii_strtod (value, NULL) : 1;

  return (TuttiFittedField){ field->path, value, exp (scale * field->spread * fit->left[index]),
                             !fit->guess.is_kept[index] };
}

void
tutti_calibration_report (TuttiCalibration *calibration, const TuttiFields *fields,
                          const TuttiFit *fit, const gboolean *switch_is_clear,
                          const GArray *measurements)
{
  calibration->fields = g_array_new (FALSE, FALSE, sizeof (TuttiFittedField));
  g_array_set_clear_func (calibration->fields, clear_field);
  for (int i = 0; i < fields->n_switches; i++) {
    const TuttiSwitch *each = &fields->switches[i];
    char *value = g_strstrip (
        g_strdelimit (g_strdup (each->values[fit->guess.switched >> i & 1]), "\"", ' '));
    const TuttiFittedField field = { each->path, value, NAN, switch_is_clear[i] };
    g_array_append_val (calibration->fields, field);
  }
  for (int i = 0; i < fields->n_fields; i++) {
    if (!tutti_field_matters (fields, &fit->guess, i))
      continue;

    const TuttiFittedField field = describe_field (fields, fit, i);
    g_array_append_val (calibration->fields, field);
  }

  calibration->json = tutti_fields_apply (fields, &fit->guess, TRUE);
  if (fields->for_vendor)
    tutti_json_set (calibration->json, "vendor.generation",
                    cJSON_CreateString (tutti_generation_names[fields->cluster->vendor.generation]),
                    NULL);
  record_scales (calibration->json, measurements);
  record_sources (calibration->json, fields->cluster->json, calibration->fields);
}
