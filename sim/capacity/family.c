#include "sim/capacity/family.h"

#include "base/core/error.h"
#include "base/text/names.h"

#define BASE "common"

static gboolean
lists (const char *words, const char *name)
{
  g_auto (GStrv) all = g_strsplit (words != NULL ? words : "", " ", -1);

  return tutti_names_find ((const char **) all, name, "name", NULL) >= 0;
}

static void
add_formulas (GKeyFile *table, const char *family, GHashTable *formulas)
{
  g_autofree char *parent = g_key_file_get_value (table, family, "Like", NULL);
  g_auto (GStrv) names = g_key_file_get_keys (table, family, NULL, NULL);

  if (!g_str_equal (family, BASE))
    add_formulas (table, parent != NULL ? parent : BASE, formulas);
  for (char **name = names; name != NULL && *name != NULL; name++)
    g_hash_table_insert (formulas, g_strdup (*name),
                         g_key_file_get_value (table, family, *name, NULL));
}

GHashTable *
tutti_family_load (const char *type, GError **error)
{
  g_autoptr (GKeyFile) table = g_key_file_new ();

  if (!g_key_file_load_from_data (table, tutti_families_text, -1, G_KEY_FILE_NONE, error))
    return NULL;
  g_auto (GStrv) families = g_key_file_get_groups (table, NULL);
  for (char **family = families; *family != NULL; family++) {
    g_autofree char *others = g_key_file_get_value (table, *family, "Names", NULL);
    if (g_str_equal (*family, BASE) || !(tutti_names_equal (*family, type) || lists (others, type)))
      continue;

    GHashTable *formulas = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
    add_formulas (table, *family, formulas);
    return formulas;
  }
  return tutti_refuse_null (
      error,
      "model_type: tutti does not know the layers of the family \"%.64s\"; if it is built "
      "like one in docs/reference/models.md, put that one's name there",
      type);
}

gboolean
tutti_family_knows (GHashTable *formulas, const char *key)
{
  GHashTableIter iterator;
  void *name;

  g_hash_table_iter_init (&iterator, formulas);
  while (g_hash_table_iter_next (&iterator, &name, NULL))
    if (!g_ascii_isupper (*(char *) name) && tutti_names_equal (name, key))
      return TRUE;
  return lists (g_hash_table_lookup (formulas, "Ignores"), key);
}
