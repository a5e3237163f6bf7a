/* The files that a sweep's points read: what they held at its start, and whether they still do. */
#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/options/files.h"

#include <string.h>
#include <sys/stat.h>

/* What one word of a command line leads to. */
typedef struct {
  GPtrArray *paths, *stamps;
  char *digest; /* NULL until it is asked for */
} Input;

static void
free_input (void *data)
{
  Input *input = data;

  g_ptr_array_unref (input->paths);
  g_ptr_array_unref (input->stamps);
  g_free (input->digest);
  g_free (input);
}

/* Returns: (transfer full): a text that changes with the file, even if it is changed back. */
static char *
stamp (const char *path)
{
  struct stat status;

  if (stat (path, &status) != 0 || !S_ISREG (status.st_mode))
    return g_strdup ("");
  return g_strdup_printf ("%ju %jd %jd.%ld", (uintmax_t) status.st_ino, (intmax_t) status.st_size,
                          (intmax_t) status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

static Input *
input_new (GPtrArray *paths)
{
  Input *input = g_new (Input, 1);

  *input = (Input){ paths, g_ptr_array_new_with_free_func (g_free), NULL };
  for (guint i = 0; i < paths->len; i++)
    g_ptr_array_add (input->stamps, stamp (paths->pdata[i]));
  return input;
}

/* A job of `share` is a command line of its own, any word of which may name a file. */
static GPtrArray *
list_files_of_argument (const TuttiGrid *grid, const char *argument)
{
  GPtrArray *paths = tutti_files_read_for (NULL, argument);
  g_auto (GStrv) words = NULL;

  if (grid->command == &tutti_share_command && g_shell_parse_argv (argument, NULL, &words, NULL)) {
    for (char **word = words; *word != NULL; word++) {
      const char *value = g_str_has_prefix (*word, "--") && strchr (*word, '=') != NULL
                              ? strchr (*word, '=') + 1
                              : *word;
      g_ptr_array_extend_and_steal (paths, tutti_files_read_for (NULL, value));
      g_ptr_array_extend_and_steal (paths, tutti_files_read_for ("model", value));
    }
  }
  return paths;
}

GHashTable *
tutti_inputs_new (const TuttiGrid *grid)
{
  GHashTable *inputs = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, free_input);

  for (guint i = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    for (guint k = 0; axis->names_files && k < axis->values->len; k++) {
      const char *value = axis->values->pdata[k];
      g_hash_table_insert (inputs, g_strdup_printf ("--%s=%s", axis->option, value),
                           input_new (tutti_files_read_for (axis->option, value)));
    }
  }
  for (guint i = 0; i < grid->arguments->len; i++)
    g_hash_table_insert (inputs, g_strdup (grid->arguments->pdata[i]),
                         input_new (list_files_of_argument (grid, grid->arguments->pdata[i])));
  return inputs;
}

char *
tutti_digest_files (const char *const *paths, guint n_paths)
{
  g_autoptr (GChecksum) sum = g_checksum_new (G_CHECKSUM_MD5);

  for (guint i = 0; i < n_paths; i++) {
    g_autoptr (GMappedFile) file = g_file_test (paths[i], G_FILE_TEST_IS_REGULAR)
                                       ? g_mapped_file_new (paths[i], FALSE, NULL)
                                       : NULL;
    const gssize length = file != NULL ? (gssize) g_mapped_file_get_length (file) : 0;

    g_checksum_update (sum, (const guchar *) &length, sizeof length);
    if (length > 0)
      g_checksum_update (sum, (const guchar *) g_mapped_file_get_contents (file), length);
  }
  return g_strdup (g_checksum_get_string (sum));
}

const char *
tutti_inputs_digest (GHashTable *inputs, const char *word)
{
  Input *input = g_hash_table_lookup (inputs, word);

  if (input != NULL && input->digest == NULL)
    input->digest =
        tutti_digest_files ((const char *const *) input->paths->pdata, input->paths->len);
  return input != NULL ? input->digest : "";
}

gboolean
tutti_inputs_check (GHashTable *inputs, char *const *words, GError **error)
{
  for (; *words != NULL; words++) {
    const Input *input = g_hash_table_lookup (inputs, *words);
    for (guint i = 0; input != NULL && i < input->paths->len; i++) {
      g_autofree char *now = stamp (input->paths->pdata[i]);
      if (!g_str_equal (now, input->stamps->pdata[i]))
        return tutti_fail (error, TUTTI_ERROR_SYSTEM,
                           "%s has changed during the sweep, so its rows would not belong "
                           "together; give the command again",
                           (const char *) input->paths->pdata[i]);
    }
  }
  return TRUE;
}
