#include "sim/calibrate/fields.h"

#include "base/text/units.h"

#include <string.h>

/* Far enough for any hardware, and near enough to stay inside a cluster file's limits. */
#define MAX_LOG_RATIO 12.0
#define MIN_SHARE 0.001
#define MAX_SECONDS 100.0

static double
log_ratio (const TuttiFields *fields, const TuttiGuess *guess, int index)
{
  const TuttiField *field = &fields->fields[index];
  const double led =
      field->leader >= 0 ? field->pull * log_ratio (fields, guess, field->leader) : 0;

  return CLAMP (led + guess->steps[index] * field->spread, -MAX_LOG_RATIO, MAX_LOG_RATIO);
}

static gboolean
keeps_its_own (const TuttiFields *fields, const TuttiGuess *guess, int index)
{
  return guess->is_kept[index] && !isnan (fields->fields[index].own);
}

static double
value_of (const TuttiFields *fields, const TuttiGuess *guess, int index)
{
  const TuttiField *field = &fields->fields[index];
  const double value = field->prior * exp (log_ratio (fields, guess, index));

  if (keeps_its_own (fields, guess, index))
    return field->own;
  if (field->kind == TUTTI_FIELD_SHARE)
    return MAX (MIN_SHARE, value / (value + 1 - field->prior));
  return field->kind == TUTTI_FIELD_TIME ? MIN (value, MAX_SECONDS) : CLAMP (value, 1, 1e15);
}

gboolean
tutti_field_matters (const TuttiFields *fields, const TuttiGuess *guess, int index)
{
  for (int i = 0; i < fields->n_switches; i++) {
    const TuttiSwitch *each = &fields->switches[i];
    if (each->idles != NULL && (guess->switched >> i & 1) == each->idle_at &&
        strstr (fields->fields[index].path, each->idles) != NULL)
      return FALSE;
  }
  return TRUE;
}

static char *
format_value (TuttiFieldKind kind, double value, const char *digits)
{
  static const struct {
    double size;
    const char *name;
  } units[] = { [TUTTI_FIELD_TIME] = { 1e-6, " us" },
                [TUTTI_FIELD_RATE] = { 1e9, " GB/s" },
                [TUTTI_FIELD_SHARE] = { 1, "" } };
  char text[G_ASCII_DTOSTR_BUF_SIZE];

  g_ascii_formatd (text, sizeof text, digits, value / units[kind].size);
  g_ascii_formatd (text, sizeof text, "%.12g", g_ascii_strtod (text, NULL));
  return g_strconcat (text, units[kind].name, NULL);
}

char *
tutti_fields_format (const TuttiFields *fields, const TuttiGuess *guess, int index)
{
  return format_value (fields->fields[index].kind, value_of (fields, guess, index), "%.4g");
}

char *
tutti_path_of_fast_launch (const cJSON *json, const char *path)
{
  if (!g_str_has_suffix (path, ".launch"))
    return NULL;

  g_autofree char *fast =
      g_strdup_printf ("%.*sfast_launch", (int) (strlen (path) - strlen ("launch")), path);
  return tutti_json_given (json, fast) != NULL ? g_steal_pointer (&fast) : NULL;
}

/* Measurements are of repeated calls, so they fit the fast launch if the cluster has one. */
static void
put_launch (cJSON *json, const char *path, double seconds, const char *text)
{
  g_autofree char *fast = tutti_path_of_fast_launch (json, path);
  const char *before = cJSON_GetStringValue (tutti_json_given (json, path));
  double first = 0;

  if (fast != NULL) {
    tutti_json_set (json, fast, cJSON_CreateString (text), NULL);
    if (strstr (path, "aiv") == NULL && before != NULL &&
        tutti_quantity_parse (before, TUTTI_SECONDS, &first, NULL) && first > seconds)
      return;
  }
  tutti_json_set (json, path, cJSON_CreateString (text), NULL);
}

cJSON *
tutti_fields_apply (const TuttiFields *fields, const TuttiGuess *guess, gboolean rounded)
{
  cJSON *json = cJSON_Duplicate (fields->cluster->json, TRUE);

  /* The measurements show where the library changes its method. */
  if (fields->for_vendor && fields->cluster->vendor.is_monotonic)
    tutti_json_set (json, "vendor.monotonic", cJSON_CreateFalse (), NULL);
  for (int i = 0; i < fields->n_switches; i++)
    tutti_json_set (json, fields->switches[i].path,
                    cJSON_Parse (fields->switches[i].values[guess->switched >> i & 1]), NULL);
  for (int i = 0; i < fields->n_fields; i++) {
    const TuttiField *field = &fields->fields[i];
    if (!tutti_field_matters (fields, guess, i) || keeps_its_own (fields, guess, i))
      continue;

    const double value = value_of (fields, guess, i);
    g_autofree char *text = format_value (field->kind, value, rounded ? "%.4g" : "%.12g");
    if (g_str_has_suffix (field->path, ".launch"))
      put_launch (json, field->path, value, text);
    else if (field->kind == TUTTI_FIELD_SHARE)
      tutti_json_set (json, field->path, cJSON_CreateNumber (g_ascii_strtod (text, NULL)), NULL);
    else
      tutti_json_set (json, field->path, cJSON_CreateString (text), NULL);
  }
  return json;
}
