/* A part's file has a line for each finished point: its key, its state, a checksum and its text.
 * The key is a digest of the program, the command line and the files that it names, so a result
 * is never taken for that of another question. */
#include "base/core/error.h"
#include "cli/commands/sweep/sweep.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PART_PREFIX "part-"

struct TuttiJournal {
  const TuttiGrid *grid;
  GHashTable *inputs;
  gboolean has_other_results; /* of points that are not in the grid */
  char *folder;
  int file;
  GPtrArray *keys;     /* by point */
  GHashTable *results; /* by key; it has every point's, with NULL until there is one */
};

static gboolean
fail_in (const char *path, GError **error)
{
  return tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s: %s", path, g_strerror (errno));
}

static char *
key_of (const TuttiJournal *journal, const char *program, char *const *words)
{
  g_autoptr (GString) text = g_string_new (program);

  for (char *const *word = words; *word != NULL; word++)
    g_string_append_printf (text, "%s\n%s\n", *word, tutti_inputs_digest (journal->inputs, *word));
  return g_compute_checksum_for_string (G_CHECKSUM_MD5, text->str, -1);
}

/* A result is never given up for a failure. */
static void
remember (TuttiJournal *journal, const char *key, TuttiPointState state, const char *text)
{
  void *own_key = NULL, *known = NULL;

  if (!g_hash_table_lookup_extended (journal->results, key, &own_key, &known)) {
    journal->has_other_results |= state == TUTTI_POINT_DONE;
    return;
  }
  if (known != NULL && ((TuttiPointResult *) known)->state == TUTTI_POINT_DONE)
    return;

  const size_t size = strlen (text) + 1;
  TuttiPointResult *result = g_malloc (sizeof *result + size);
  result->state = state;
  memcpy (result->text, text, size);
  g_hash_table_insert (journal->results, own_key, result);
}

static gboolean
read_part (TuttiJournal *journal, const char *path, GError **error)
{
  FILE *file = fopen (path, "re");
  char *line = NULL;
  size_t room = 0;

  if (file == NULL)
    return fail_in (path, error);
  while (getline (&line, &room, file) > 0) {
    g_auto (GStrv) fields = g_strsplit (g_strdelimit (line, "\r\n", '\0'), " ", 4);
    /* A line that a kill or a full disk cut short fails its checksum. */
    if (g_strv_length (fields) == 4 && strtoul (fields[2], NULL, 16) == g_str_hash (fields[3]))
      remember (journal, fields[0], fields[1][0], fields[3]);
  }
  free (line);
  fclose (file);
  return TRUE;
}

static GPtrArray *
list_parts (const TuttiJournal *journal)
{
  g_autoptr (GDir) folder = journal->folder != NULL ? g_dir_open (journal->folder, 0, NULL) : NULL;
  GPtrArray *paths = g_ptr_array_new_with_free_func (g_free);

  for (const char *name; folder != NULL && (name = g_dir_read_name (folder)) != NULL;)
    if (g_regex_match_simple ("^" PART_PREFIX "\\d+$", name, 0, 0))
      g_ptr_array_add (paths, g_build_filename (journal->folder, name, NULL));
  return paths;
}

gboolean
tutti_journal_exchange (TuttiJournal *journal, GError **error)
{
  if (journal->file >= 0 && fsync (journal->file) != 0 && errno != EINVAL)
    return fail_in (journal->folder, error);

  g_autoptr (GPtrArray) paths = list_parts (journal);
  for (guint i = 0; i < paths->len; i++)
    if (!read_part (journal, paths->pdata[i], error))
      return FALSE;
  return TRUE;
}

static gboolean
append (TuttiJournal *journal, const char *text, GError **error)
{
  return journal->file < 0 || dprintf (journal->file, "%s", text) >= 0 ||
         fail_in (journal->folder, error);
}

static gboolean
open_part (TuttiJournal *journal, int part, GError **error)
{
  g_autofree char *path = g_strdup_printf ("%s/" PART_PREFIX "%d", journal->folder, part + 1);

  if (g_mkdir (journal->folder, 0777) != 0 && errno != EEXIST)
    return fail_in (journal->folder, error);
  journal->file = open (path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (journal->file < 0)
    return fail_in (path, error);
  return append (journal, "\n", error) && tutti_journal_exchange (journal, error);
}

/* Returns: the file that this code was loaded from, which is the command or libtutti. */
static const char *
own_file (void)
{
  struct link_map *map = NULL;
  Dl_info info;

  dladdr1 ((void *) own_file, &info, (void **) &map, RTLD_DL_LINKMAP);
  return map != NULL && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
}

TuttiJournal *
tutti_journal_open (const TuttiGrid *grid, const char *folder, int part, GError **error)
{
  g_autofree char *program = tutti_digest_files ((const char *[]){ own_file () }, folder != NULL);
  g_autoptr (TuttiJournal) journal = g_new (TuttiJournal, 1);

  *journal =
      (TuttiJournal){ grid,
                      tutti_inputs_new (grid),
                      .folder = g_strdup (folder),
                      .file = -1,
                      .keys = g_ptr_array_new_with_free_func (g_free),
                      .results = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free) };
  for (guint point = 0; point < grid->n_points; point++) {
    g_auto (GStrv) words = tutti_grid_words (grid, point);
    char *key = folder != NULL ? key_of (journal, program, words) : g_strjoinv ("\n", words);
    g_ptr_array_add (journal->keys, key);
    g_hash_table_insert (journal->results, key, NULL);
  }
  return folder == NULL || open_part (journal, part, error) ? g_steal_pointer (&journal) : NULL;
}

void
tutti_journal_free (TuttiJournal *journal)
{
  if (journal->file >= 0)
    close (journal->file);
  g_hash_table_unref (journal->results);
  g_ptr_array_unref (journal->keys);
  g_hash_table_unref (journal->inputs);
  g_free (journal->folder);
  g_free (journal);
}

const TuttiPointResult *
tutti_journal_find (const TuttiJournal *journal, guint point)
{
  return g_hash_table_lookup (journal->results, journal->keys->pdata[point]);
}

gboolean
tutti_journal_add (TuttiJournal *journal, guint point, TuttiPointState state, const char *text,
                   GError **error)
{
  const char *key = journal->keys->pdata[point];
  g_auto (GStrv) words = tutti_grid_words (journal->grid, point);
  g_autofree char *flat = g_strstrip (g_strdelimit (g_utf8_make_valid (text, -1), "\n", ' '));
  g_autofree char *line = g_strdup_printf ("%s %c %x %s\n", key, state, g_str_hash (flat), flat);

  if (!tutti_inputs_check (journal->inputs, words, error))
    return FALSE;
  remember (journal, key, state, flat);
  return append (journal, line, error);
}

void
tutti_journal_remove (TuttiJournal *journal)
{
  g_autoptr (GPtrArray) paths = list_parts (journal);

  if (journal->file < 0 || !tutti_journal_exchange (journal, NULL) || journal->has_other_results)
    return;
  close (journal->file);
  journal->file = -1;
  for (guint i = 0; i < paths->len; i++)
    g_unlink (paths->pdata[i]);
  g_rmdir (journal->folder);
}
