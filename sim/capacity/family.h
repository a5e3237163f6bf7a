/* The table of model families: the files of sim/capacity/families, built in. */
#pragma once

#include <glib.h>

extern const char tutti_families_text[];

/* Returns: (transfer full): the formulas of the family with the model_type @type by their names,
 * with those that it inherits; NULL if there is no such family. */
GHashTable *tutti_family_load (const char *type, GError **error);

/* Whether @key is among the family's keys, or among those that it is known to have no use for. */
gboolean tutti_family_knows (GHashTable *formulas, const char *key);
