#include "base/text/exact.h"

#include <math.h>

char *
tutti_exact_format (double value)
{
  static const char *const formats[] = { "%.15g", "%.16g", "%.17g" };
  char text[G_ASCII_DTOSTR_BUF_SIZE];

  if (value == floor (value) && fabs (value) < 0x1p64)
    return g_strdup (g_ascii_formatd (text, sizeof text, "%.0f", value));
  for (size_t i = 0; i < G_N_ELEMENTS (formats); i++)
    if (g_ascii_strtod (g_ascii_formatd (text, sizeof text, formats[i], value), NULL) == value)
      break;
  return g_strdup (text);
}

void
tutti_exact_json (cJSON *json)
{
  for (cJSON *item = json->child; item != NULL; item = item->next) {
    if (!cJSON_IsNumber (item) || !isfinite (item->valuedouble)) {
      tutti_exact_json (item);
      continue;
    }
    g_autofree char *text = tutti_exact_format (item->valuedouble);
    cJSON *raw = cJSON_CreateRaw (text);
    raw->string = g_steal_pointer (&item->string);
    cJSON_ReplaceItemViaPointer (json, item, raw);
    item = raw;
  }
}
