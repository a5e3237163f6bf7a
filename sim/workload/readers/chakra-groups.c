#include "sim/workload/readers/chakra-groups.h"

#include "base/text/json.h"

#include <string.h>

const char *
tutti_chakra_group_key (const char *name)
{
  return name == NULL || *name == '\0' || g_str_equal (name, "0") ? TUTTI_CHAKRA_WORLD : name;
}

static GHashTable *
new_groups (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_array_unref);
}

static GArray *
add_group (GHashTable *groups, const char *name)
{
  GArray *ranks = g_array_new (FALSE, FALSE, sizeof (int));

  g_hash_table_insert (groups, g_strdup (name), ranks);
  return ranks;
}

static void
declare (GHashTable *groups, const cJSON *description)
{
  const char *name = cJSON_GetStringValue (tutti_json_member (description, "pg_name"));
  const cJSON *member;

  if (name == NULL || g_hash_table_contains (groups, tutti_chakra_group_key (name)))
    return;

  GArray *ranks = add_group (groups, tutti_chakra_group_key (name));
  cJSON_ArrayForEach (member, tutti_json_member (description, "ranks")) {
    const int rank = cJSON_IsNumber (member) ? member->valueint : -1;
    g_array_append_val (ranks, rank);
  }
}

/* The JSON is the one item of a printed Python list. Other metadata are passed over. */
static void
read_metadata (GHashTable *groups, const char *values)
{
  const size_t length = strlen (values);
  g_autofree char *text = length > 4 ? g_strndup (values + 2, length - 4) : NULL;
  g_autoptr (cJSON) json = text != NULL ? tutti_json_parse (text, NULL) : NULL;
  const cJSON *description;

  cJSON_ArrayForEach (description, json)
    declare (groups, description);
}

static void
note_uses (GHashTable *used, const TuttiChakraFile *file, int rank)
{
  for (size_t i = 0; i < file->nodes.length; i++) {
    if (!tutti_chakra_is_collective (&file->nodes.items[i]))
      continue;

    const char *name = tutti_chakra_group_key (file->nodes.items[i].group);
    GArray *ranks = g_hash_table_lookup (used, name);
    if (ranks == NULL)
      ranks = add_group (used, name);
    if (ranks->len == 0 || g_array_index (ranks, int, ranks->len - 1) != rank)
      g_array_append_val (ranks, rank);
  }
}

GHashTable *
tutti_chakra_groups (const GPtrArray *files)
{
  g_autoptr (GHashTable) used = new_groups ();
  GHashTable *groups = new_groups ();
  GHashTableIter iterator;
  void *name, *ranks;

  for (guint rank = 0; rank < files->len; rank++) {
    const TuttiChakraFile *file = files->pdata[rank];
    for (guint i = 0; i < file->metadata->len; i++)
      read_metadata (groups, file->metadata->pdata[i]);
    note_uses (used, file, (int) rank);
  }
  if (!g_hash_table_contains (groups, TUTTI_CHAKRA_WORLD))
    add_group (groups, TUTTI_CHAKRA_WORLD);
  g_hash_table_iter_init (&iterator, used);
  while (g_hash_table_iter_next (&iterator, &name, &ranks)) {
    if (g_hash_table_contains (groups, name))
      continue;
    /* One rank's file cannot show who else is in a group. */
    if (files->len == 1)
      g_array_set_size (ranks, 0);
    g_hash_table_insert (groups, g_strdup (name), g_array_ref (ranks));
  }
  return groups;
}
