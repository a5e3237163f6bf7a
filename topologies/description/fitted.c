#include "topologies/description/fitted.h"

#include "base/text/names.h"
#include "topologies/presets/presets.h"

#include <string.h>

/* Costs make no link that the cluster lacks. */
static gboolean
has_place (const cJSON *json, const char *path)
{
  if (g_str_has_prefix (path, "intra."))
    return tutti_json_given (json, g_str_has_prefix (path, "intra.uplink") ? "intra.uplink"
                                                                           : "intra") != NULL;
  return !g_str_has_prefix (path, "nic.") || tutti_json_given (json, "nic") != NULL;
}

void
tutti_fitted_costs_add (TuttiReader *top, cJSON *json)
{
  const int kind = tutti_field_choice (top, "costs", tutti_fitted_names, -1);
  g_autoptr (cJSON) fitted = kind >= 0 ? cJSON_Parse (tutti_fitted_texts[kind]) : NULL;
  const cJSON *source;

  cJSON_ArrayForEach (source, tutti_json_member (fitted, "sources")) {
    const char *path = source->string;
    if (!has_place (json, path) || tutti_json_at (json, path) != NULL ||
        !tutti_json_set (json, path, cJSON_Duplicate (tutti_json_at (fitted, path), TRUE), NULL))
      continue;
    if (tutti_json_member (json, "sources") == NULL)
      cJSON_AddObjectToObject (json, "sources");
    if (cJSON_IsObject (tutti_json_member (json, "sources")))
      tutti_json_put (tutti_json_member (json, "sources"), path, cJSON_Duplicate (source, TRUE));
  }
}

const char *
tutti_fitted_costs_name (const TuttiCluster *cluster)
{
  if (cluster->vendor.generation > TUTTI_CDNA)
    return NULL;
  return cluster->intra.kind == TUTTI_INTRA_PCIE
             ? "pcie"
             : tutti_generation_names[cluster->vendor.generation];
}

cJSON *
tutti_fitted_costs_of (const TuttiCluster *cluster)
{
  const char *named = cJSON_GetStringValue (tutti_json_member (cluster->json, "costs"));
  const char *name = named != NULL ? named : tutti_fitted_costs_name (cluster);
  const int kind = name != NULL ? tutti_names_find (tutti_fitted_names, name, "costs", NULL) : -1;

  return kind >= 0 ? cJSON_Parse (tutti_fitted_texts[kind]) : NULL;
}
