#include "cli/options/files.h"

#include "algos/select/file.h"
#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/json.h"
#include "base/text/names.h"
#include "cli/options/values.h"
#include "sim/workload/readers/load.h"
#include "topologies/presets/presets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_PLAN_BYTES = 256 << 20 };

gboolean
tutti_option_writes (const char *option)
{
  return g_strv_contains ((const char *const[]){ "output", "report", "trace", "fit", NULL },
                          option);
}

gboolean
tutti_option_reads (const char *option, const char *placeholder)
{
  return placeholder != NULL && strstr (placeholder, "FILE") != NULL &&
         !tutti_option_writes (option);
}

static void
add_algorithms (GPtrArray *paths, const cJSON *json, const char *folder)
{
  for (const cJSON *item = json != NULL ? json->child : NULL; item != NULL; item = item->next) {
    if (g_strcmp0 (item->string, "algo") == 0 && tutti_user_names_file (item->valuestring))
      g_ptr_array_add (paths, g_canonicalize_filename (item->valuestring, folder));
    add_algorithms (paths, item, folder);
  }
}

/* A pipe can be read only once, and the command itself says what is wrong with a plan. */
static void
add_files_of_plan (GPtrArray *paths, const char *plan)
{
  g_autofree char *real = realpath (plan, NULL);

  if (real == NULL || !g_file_test (real, G_FILE_TEST_IS_REGULAR))
    return;

  g_autofree char *folder = g_path_get_dirname (real);
  g_autoptr (cJSON) json = tutti_json_load (real, MAX_PLAN_BYTES, NULL);
  add_algorithms (paths, json, folder);
}

GPtrArray *
tutti_files_read_for (const char *option, const char *value)
{
  GPtrArray *paths = g_ptr_array_new_with_free_func (g_free);

  if ((g_strcmp0 (option, "algo") == 0 && !tutti_user_names_file (value)) ||
      (g_strcmp0 (option, "cluster") == 0 &&
       tutti_names_find (tutti_preset_names, value, "preset", NULL) >= 0))
    return paths;
  if (option == NULL || g_str_equal (option, "workload"))
    tutti_workload_list_files (value, paths);
  else if (g_str_equal (option, "plan"))
    add_files_of_plan (paths, value);
  else if (g_str_equal (option, "model"))
    g_ptr_array_add (paths, g_build_filename (value, "config.json", NULL));
  g_ptr_array_add (paths, g_strdup (value));
  return paths;
}

/* Returns: (transfer full): a text that is equal for all names of a file; NULL for a device or a
 * pipe, which loses nothing. */
static char *
identify (const char *path)
{
  g_autofree char *name = NULL;
  struct stat status;

  if (stat (path, &status) != 0) {
    g_autofree char *target = tutti_file_follow_symlinks (path);
    g_autofree char *folder = g_path_get_dirname (target);
    name = g_path_get_basename (target);
    if (stat (folder, &status) != 0)
      return NULL;
  } else if (!S_ISREG (status.st_mode)) {
    return NULL;
  }
  return g_strdup_printf ("%ju %ju %s", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino,
                          name != NULL ? name : "");
}

gboolean
tutti_files_are_same (const char *a, const char *b)
{
  g_autofree char *first = identify (a), *second = identify (b);

  return first != NULL && g_strcmp0 (first, second) == 0;
}

static char *
as_typed (const char *option)
{
  return g_str_equal (option, "output") ? g_strdup ("-o") : g_strconcat ("--", option, NULL);
}

gboolean
tutti_output_spares (const char *writer, const char *path, const char *option, const char *value,
                     GError **error)
{
  if (path == NULL || !g_file_test (path, G_FILE_TEST_IS_REGULAR))
    return TRUE;

  g_autoptr (GPtrArray) inputs = tutti_files_read_for (option, value);
  for (guint i = 0; i < inputs->len; i++) {
    if (!tutti_files_are_same (path, inputs->pdata[i]))
      continue;
    g_autofree char *output = as_typed (writer);
    g_autofree char *input = option != NULL ? as_typed (option) : g_strdup ("the argument");
    return tutti_refuse (error,
                         "%s: \"%s\" would overwrite an input, read for %s \"%s\"; name another "
                         "file",
                         output, path, input, value);
  }
  return TRUE;
}

/* Returns: (transfer container): what was given for @entry. */
static GPtrArray *
values_of (const GOptionEntry *entry)
{
  GPtrArray *values = g_ptr_array_new ();

  if (entry->arg == G_OPTION_ARG_FILENAME && *(char **) entry->arg_data != NULL)
    g_ptr_array_add (values, *(char **) entry->arg_data);
  if (entry->arg == G_OPTION_ARG_FILENAME_ARRAY)
    for (char **item = *(char ***) entry->arg_data; item != NULL && *item != NULL; item++)
      g_ptr_array_add (values, *item);
  return values;
}

static gboolean
check_against (const GOptionEntry *writer, const char *path, const GOptionEntry *other,
               GError **error)
{
  g_autoptr (GPtrArray) values = values_of (other);

  for (guint i = 0; i < values->len; i++) {
    if (tutti_option_reads (other->long_name, other->arg_description) &&
        !tutti_output_spares (writer->long_name, path, other->long_name, values->pdata[i], error))
      return FALSE;
    if (tutti_option_writes (other->long_name) && tutti_files_are_same (path, values->pdata[i])) {
      g_autofree char *first = as_typed (writer->long_name), *second = as_typed (other->long_name);
      return tutti_refuse (error, "%s and %s would both write \"%s\"; give each its own file",
                           first, second, path);
    }
  }
  return TRUE;
}

static gboolean
is_plan_to_extend (const GOptionEntry *writer, const char *path, const GOptionEntry *other)
{
  return g_str_equal (writer->long_name, "output") && g_str_equal (other->long_name, "plan") &&
         *(char **) other->arg_data != NULL &&
         tutti_files_are_same (path, *(char **) other->arg_data);
}

gboolean
tutti_outputs_check (const GOptionEntry *entries, char *const *arguments, gboolean extends_plan,
                     GError **error)
{
  for (const GOptionEntry *writer = entries; writer->long_name != NULL; writer++) {
    const char *path = tutti_option_writes (writer->long_name) ? *(char **) writer->arg_data : NULL;
    g_autofree char *name = as_typed (writer->long_name);

    if (path == NULL)
      continue;
    if (!tutti_option_output (name, path, error))
      return FALSE;
    for (const GOptionEntry *other = entries; other->long_name != NULL; other++)
      if (other != writer && !(extends_plan && is_plan_to_extend (writer, path, other)) &&
          !check_against (writer, path, other, error))
        return FALSE;
    for (char *const *argument = arguments; *argument != NULL; argument++)
      if (!tutti_output_spares (writer->long_name, path, NULL, *argument, error))
        return FALSE;
  }
  return TRUE;
}
