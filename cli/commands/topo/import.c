#include "cli/commands/topo/import.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "topologies/description/load.h"
#include "topologies/import/import.h"
#include "topologies/presets/presets.h"

#define VERB "import"

gboolean
tutti_is_import (const TuttiOptions *options)
{
  const char *last = NULL;

  if (g_strcmp0 (options->arguments[0], VERB) == 0)
    return TRUE;
  for (char **word = options->arguments; *word != NULL; word++)
    last = *word;
  if (last == NULL || tutti_names_find (tutti_preset_names, last, "preset", NULL) >= 0)
    return FALSE;
  /* A pipe can be read only once, and the importer takes a cluster file too. */
  if (!g_file_test (last, G_FILE_TEST_IS_REGULAR))
    return g_file_test (last, G_FILE_TEST_EXISTS);

  g_autofree char *text = tutti_file_read_text (last, TUTTI_MAX_IMPORT_BYTES, NULL);
  return text != NULL && tutti_import_recognises (text);
}

TuttiCluster *
tutti_options_import (const TuttiOptions *options, GError **error)
{
  char **paths = options->arguments + (g_strcmp0 (options->arguments[0], VERB) == 0);
  TuttiClusterOverrides overrides = { .settings = options->settings };
  g_autoptr (TuttiCluster) base = NULL;
  g_auto (GStrv) remarks = NULL;

  if (*paths == NULL) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "name the files to import");
    return NULL;
  }
  if (!tutti_options_size (options, &overrides, error) ||
      (options->cluster != NULL &&
       (base = tutti_cluster_load (options->cluster, NULL, error)) == NULL))
    return NULL;

  g_autoptr (TuttiImport) import = tutti_import_new (base);
  for (; *paths != NULL; paths++)
    if (!tutti_import_read (import, *paths, error))
      return NULL;

  TuttiCluster *cluster = tutti_import_finish (import, &overrides, &remarks, error);
  for (char **remark = remarks; cluster != NULL && *remark != NULL; remark++)
    tutti_note ("%s", *remark);
  return cluster;
}
