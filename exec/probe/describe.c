#include "exec/probe/probe.h"

#include "base/text/units.h"

/* More would only be noise. */
#define DIGITS "%.4g"

static double
round_off (double value)
{
  char text[G_ASCII_DTOSTR_BUF_SIZE];

  return g_ascii_strtod (g_ascii_formatd (text, sizeof text, DIGITS, value), NULL);
}

static void
add (cJSON *object, const char *key, double value, TuttiUnit unit)
{
  static const char *const names[][4] = {
    [TUTTI_BYTES] = { "B", "KB", "MB", "GB" },
    [TUTTI_SECONDS] = { "ns", "us", "ms", "s" },
    [TUTTI_BYTES_PER_SECOND] = { "B/s", "KB/s", "MB/s", "GB/s" },
  };
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  size_t scale = 0;

  value *= unit == TUTTI_SECONDS ? 1e9 : 1;
  for (; value >= 1000 && scale + 1 < G_N_ELEMENTS (names[unit]); scale++)
    value /= 1000;

  g_autofree char *text = g_strconcat (g_ascii_formatd (number, sizeof number, DIGITS, value), " ",
                                       names[unit][scale], NULL);
  cJSON_AddStringToObject (object, key, text);
}

static void
add_link (cJSON *object, const TuttiLinkFindings *link)
{
  add (object, "bandwidth", link->bandwidth, TUTTI_BYTES_PER_SECOND);
  add (object, "latency", link->latency, TUTTI_SECONDS);
}

static void
add_links (cJSON *json, const TuttiFindings *findings)
{
  if (findings->devices_per_node > 1) {
    cJSON *intra = cJSON_AddObjectToObject (json, "intra");
    cJSON_AddStringToObject (intra, "kind", findings->is_mesh ? "mesh" : "switch");
    add_link (intra, &findings->intra);
  }
  if (findings->nodes > 1) {
    cJSON *nic = cJSON_AddObjectToObject (json, "nic");
    cJSON_AddNumberToObject (nic, "per_node", findings->nics_per_node);
    add_link (nic, &findings->nic);
  }
}

static void
add_device (cJSON *device, const TuttiFindings *findings)
{
  add (device, "launch", findings->launch, TUTTI_SECONDS);
  add (device, "operation", findings->operation, TUTTI_SECONDS);
  add (device, "copy", findings->copy, TUTTI_BYTES_PER_SECOND);
  add (device, "reduce", findings->reduce, TUTTI_BYTES_PER_SECOND);
  if (findings->has_one_port)
    add (device, "bandwidth", MAX (findings->intra.bandwidth, findings->nic.bandwidth),
         TUTTI_BYTES_PER_SECOND);
}

static void
add_handling (cJSON *object, const TuttiHandling *handling)
{
  g_autofree char *eager = tutti_size_format ((uint64_t) handling->eager);

  add (object, "message", handling->message, TUTTI_SECONDS);
  add (object, "rate", handling->rate, TUTTI_BYTES_PER_SECOND);
  cJSON_AddStringToObject (object, "eager", eager);
}

static void
add_host (cJSON *host, const TuttiFindings *findings)
{
  cJSON_AddNumberToObject (host, "cores",
                           round_off (findings->core_share * findings->devices_per_node));
  if (findings->devices_per_node > 1)
    add_handling (cJSON_AddObjectToObject (host, "intra"), &findings->intra.handling);
  if (findings->nodes > 1)
    add_handling (cJSON_AddObjectToObject (host, "nic"), &findings->nic.handling);

  cJSON *caches = cJSON_AddArrayToObject (host, "caches");
  for (int i = 0; i < findings->n_caches; i++) {
    cJSON *cache = cJSON_CreateObject ();
    add (cache, "size", findings->caches[i].size, TUTTI_BYTES);
    add (cache, "refill", findings->caches[i].refill, TUTTI_BYTES_PER_SECOND);
    cJSON_AddItemToArray (caches, cache);
  }
}

cJSON *
tutti_findings_describe (const TuttiFindings *findings)
{
  g_autoptr (GString) notes = g_string_new (NULL);
  cJSON *json = cJSON_CreateObject ();

  cJSON_AddNumberToObject (json, "version", 1);
  cJSON_AddNumberToObject (json, "nodes", findings->nodes);
  cJSON_AddNumberToObject (json, "devices_per_node", findings->devices_per_node);
  add_links (json, findings);
  add_device (cJSON_AddObjectToObject (json, "device"), findings);
  add_host (cJSON_AddObjectToObject (json, "host"), findings);
  cJSON_AddStringToObject (json, "sources", "measured by tutti probe");
  for (guint i = 0; i < findings->notes->len; i++)
    g_string_append_printf (notes, "%s%s", i > 0 ? "\n" : "", (char *) findings->notes->pdata[i]);
  if (notes->len > 0)
    cJSON_AddStringToObject (json, "notes", notes->str);
  return json;
}
