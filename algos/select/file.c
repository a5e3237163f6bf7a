#include "algos/select/file.h"

#include "algos/checker/checker.h"
#include "algos/msccl/msccl.h"
#include "algos/plugin/plugin.h"
#include "algos/plugin/traced.h"
#include "base/core/error.h"
#include "base/core/settings.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 256 << 20 };

/* Makes an algorithm of the file at @path, whose contents are given. */
typedef TuttiAlgorithm *(*TuttiUserLoader) (const char *path, const char *contents, size_t length,
                                            GError **error);

static const struct {
  const char *extension;
  TuttiUserLoader load;
  gboolean is_code;
} formats[] = {
  { ".xml", tutti_msccl_load, FALSE },
  { ".so", tutti_plugin_load, TRUE },
  { ".json", tutti_traced_load, FALSE },
};

static int
find_format (const char *path)
{
  const char *extension = strrchr (path, '.');

  for (size_t i = 0; extension != NULL && i < G_N_ELEMENTS (formats); i++)
    if (g_ascii_strcasecmp (extension, formats[i].extension) == 0)
      return (int) i;
  return -1;
}

gboolean
tutti_user_names_file (const char *algo)
{
  return algo != NULL && find_format (algo) >= 0;
}

static gboolean
read_file (const char *path, char **contents, size_t *length, GError **error)
{
  g_autoptr (GError) failure = NULL;
  struct stat status;

  if (stat (path, &status) != 0)
    return tutti_refuse (error, "%s: %s", path, g_strerror (errno));
  if (!S_ISREG (status.st_mode) || status.st_size > MAX_FILE_BYTES)
    return tutti_refuse (error, "%s: an algorithm must be a plain file of at most 256 MiB", path);
  return g_file_get_contents (path, contents, length, &failure) ||
         tutti_refuse (error, "%s", failure->message);
}

static gboolean
is_same_file (const char *a, const char *b)
{
  struct stat left, right;

  return stat (a, &left) == 0 && stat (b, &right) == 0 && left.st_dev == right.st_dev &&
         left.st_ino == right.st_ino;
}

/* Plans get passed around, and loading a plug-in runs its code with the user's rights. */
static gboolean
check_named_by_user (const TuttiChoice *choice, GError **error)
{
  if (!choice->is_from_plan || !formats[find_format (choice->algo)].is_code)
    return TRUE;

  const char *list = tutti_setting ("TUTTI_PLUGINS");
  g_auto (GStrv) named = g_strsplit (list != NULL ? list : "", G_SEARCHPATH_SEPARATOR_S, -1);
  for (char **path = named; *path != NULL; path++)
    if (is_same_file (*path, choice->algo))
      return TRUE;

  g_autofree char *quoted = g_shell_quote (choice->algo);
  return tutti_refuse (error,
                       "the plan uses the plug-in %s, and a plan alone may not load code; if you "
                       "trust that file, set TUTTI_PLUGINS=%s",
                       choice->algo, quoted);
}

const TuttiAlgorithm *
tutti_user_load (TuttiChoice *choice, GError **error)
{
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static GHashTable *by_digest;
  g_autofree char *contents = NULL;
  size_t length;

  if (!read_file (choice->algo, &contents, &length, error) || !check_named_by_user (choice, error))
    return NULL;

  g_autofree char *digest =
      g_compute_checksum_for_data (G_CHECKSUM_SHA256, (guchar *) contents, length);
  if (choice->digest != NULL && g_ascii_strcasecmp (choice->digest, digest) != 0) {
    g_set_error (
        error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
        "%s has changed since the plan was made: its digest is %.12s, not %.12s; tune again",
        choice->algo, digest, choice->digest);
    return NULL;
  }
  choice->digest = g_intern_string (digest);

  pthread_mutex_lock (&mutex);
  if (by_digest == NULL)
    by_digest = g_hash_table_new (NULL, NULL);
  TuttiAlgorithm *algorithm = g_hash_table_lookup (by_digest, choice->digest);
  if (algorithm == NULL) {
    algorithm = formats[find_format (choice->algo)].load (choice->algo, contents, length, error);
    g_hash_table_insert (by_digest, (gpointer) choice->digest, algorithm);
  }
  pthread_mutex_unlock (&mutex);
  return algorithm;
}

gboolean
tutti_user_prove (const TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  const unsigned required = recipe->algorithm->bits_may_differ ? 0 : TUTTI_SAME_BITS;
  TuttiCall other = *call;
  TuttiProof proof;

  for (other.rank = 0; other.rank < call->n_ranks; other.rank++)
    g_ptr_array_add (schedules, tutti_recipe_schedule (recipe, &other));
  if (tutti_prove ((TuttiSchedule **) schedules->pdata, call->n_ranks, required, &proof, error))
    return TRUE;
  g_prefix_error (error, "%s is wrong: ", recipe->choice.algo);
  return FALSE;
}
