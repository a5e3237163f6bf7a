#include "sim/workload/readers/load.h"

#include "base/core/error.h"
#include "base/text/pattern.h"
#include "base/text/rows.h"
#include "sim/calibrate/readers/prefix.h"
#include "sim/workload/readers/chakra-file.h"
#include "sim/workload/readers/readers.h"

#include <string.h>

/* PREFIX.RANK.et, perhaps with .gz, or PREFIX.RANK.json or .jsonl. */
#define RANK_FILE "(?i)^(.*)\\.(\\d{1,7})\\.(et|et\\.gz|jsonl?)$"

static gboolean
is_json (const char *path)
{
  return tutti_matches ("(?i)\\.json$", path);
}

/* Returns: the rank in the name of a rank's file, with its @prefix (transfer full); else -1. */
static int
rank_in (const char *path, char **prefix)
{
  g_auto (GStrv) parts = tutti_regex_find (TUTTI_REGEX (RANK_FILE), path);

  if (parts == NULL)
    return -1;
  *prefix = g_strdup (parts[1]);
  return (int) g_ascii_strtoll (parts[2], NULL, 10);
}

typedef struct {
  GPtrArray *paths; /* by rank, with NULL in the gaps */
  char *prefix;
} Set;

static gboolean
add_to_set (Set *set, const char *path, GError **error)
{
  g_autofree char *prefix = NULL;
  const int rank = rank_in (path, &prefix);

  if (rank < 0 || rank >= TUTTI_MAX_DEVICES)
    return tutti_refuse (
        error, "%s: of several files, each must be a rank's, named like trace.0.et", path);
  if (set->prefix == NULL)
    set->prefix = g_strdup (prefix);
  if (!g_str_equal (prefix, set->prefix))
    return tutti_refuse (error, "there are files of two traces, %s and %s; name one of them",
                         set->prefix, prefix);
  g_ptr_array_set_size (set->paths, MAX ((int) set->paths->len, rank + 1));
  if (set->paths->pdata[rank] != NULL)
    return tutti_refuse (error, "rank %d has two files, %s and %s", rank,
                         (char *) set->paths->pdata[rank], path);
  set->paths->pdata[rank] = g_strdup (path);
  return TRUE;
}

/* Adds the ranks' files in @folder that have the prefix @wanted, or any for NULL. */
static gboolean
add_files (Set *set, const char *folder, const char *wanted, gboolean as_json, GError **error)
{
  g_autoptr (GDir) listing = g_dir_open (folder, 0, NULL);

  for (const char *name; listing != NULL && (name = g_dir_read_name (listing)) != NULL;) {
    g_autofree char *prefix = NULL;
    g_autofree char *path = g_build_filename (folder, name, NULL);
    if (is_json (name) == as_json && rank_in (name, &prefix) >= 0 &&
        (wanted == NULL || g_str_equal (prefix, wanted)) && !add_to_set (set, path, error))
      return FALSE;
  }
  return TRUE;
}

/* JSON comes last, since a trace often lies beside the files that it was converted from. */
static gboolean
add_folder (Set *set, const char *folder, const char *wanted, GError **error)
{
  return add_files (set, folder, wanted, FALSE, error) &&
         (set->paths->len > 0 || add_files (set, folder, wanted, TRUE, error));
}

/* Leaves @set empty if @path is no rank's file, folder or prefix. */
static gboolean
add_relatives (Set *set, const char *path, GError **error)
{
  g_autofree char *folder = g_path_get_dirname (path), *name = g_path_get_basename (path),
                  *prefix = NULL;

  if (g_file_test (path, G_FILE_TEST_IS_DIR))
    return add_folder (set, path, NULL, error) &&
           (set->paths->len > 0 ||
            tutti_refuse (
                error,
                "%s: no Chakra trace (NAME.0.et) or recording (calls.0.jsonl) is in this folder",
                path));
  if (!g_file_test (path, G_FILE_TEST_EXISTS))
    return add_folder (set, folder, name, error);
  return rank_in (name, &prefix) < 0 || add_files (set, folder, prefix, is_json (name), error);
}

void
tutti_workload_list_files (const char *path, GPtrArray *files)
{
  Set set = { files, NULL };

  add_relatives (&set, path, NULL);
  g_free (set.prefix);
  for (guint rank = files->len; rank-- > 0;)
    if (files->pdata[rank] == NULL)
      g_ptr_array_remove_index (files, rank);
}

static gboolean
find_files (char *const *paths, GPtrArray *found, GError **error)
{
  Set set = { found, NULL };
  gboolean valid = paths[1] != NULL || add_relatives (&set, paths[0], error);

  for (char *const *path = paths; paths[1] != NULL && valid && *path != NULL; path++)
    valid = add_to_set (&set, *path, error);

  /* Only its first file can say whether a Chakra trace needs one for every rank. */
  const gboolean may_have_gaps =
      found->len > 0 && found->pdata[0] != NULL && tutti_chakra_is_protobuf (found->pdata[0]);
  for (guint rank = 0; valid && !may_have_gaps && rank < found->len; rank++)
    valid = found->pdata[rank] != NULL ||
            tutti_refuse (error, "%s: the file of rank %u is missing", set.prefix, rank);
  g_free (set.prefix);
  if (found->len == 0)
    g_ptr_array_add (found, g_strdup (paths[0]));
  return valid;
}

static TuttiWorkload *
load_text (const GPtrArray *paths, TuttiWorkloadDefaults defaults, GError **error)
{
  const char *path = paths->pdata[0];
  g_autofree char *text = tutti_rows_load (path, TUTTI_MAX_WORKLOAD_BYTES, error);

  if (text == NULL)
    return NULL;
  const char first = text[strspn (text, " \t\n")];
  if (first == '\0')
    return tutti_refuse_null (error, "%s: the file is empty", path);
  if ((first == '{' || first == '[') && tutti_text_is_json_trace (text))
    return tutti_chakra_load (paths, defaults, error);
  if (first == '{')
    return tutti_recording_load (paths, error);

  g_autofree char *plain = tutti_text_unstyled (text);
  TuttiWorkload *workload =
      (tutti_text_is_aicb (plain) ? tutti_aicb_parse : tutti_simai_parse) (plain, defaults, error);
  return workload != NULL ? workload : tutti_fail_at_null (error, "%s: ", path);
}

TuttiWorkload *
tutti_workload_load (char *const *paths, TuttiWorkloadDefaults defaults, GError **error)
{
  g_autoptr (GPtrArray) files = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (TuttiWorkload) workload = NULL;

  if (!find_files (paths, files, error))
    return NULL;
  if (tutti_chakra_is_protobuf (files->pdata[0]))
    workload = tutti_chakra_load (files, defaults, error);
  else if (tutti_matches ("(?i)\\.jsonl$", files->pdata[0]))
    workload = tutti_recording_load (files, error);
  else
    workload = load_text (files, defaults, error);
  if (workload == NULL || tutti_workload_check (workload, error))
    return g_steal_pointer (&workload);
  return tutti_fail_at_null (error, "%s: ", paths[0]);
}
