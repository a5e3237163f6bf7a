#include "algos/user/user.h"

#include "algos/checker.h"
#include "algos/user/msccl.h"
#include "algos/user/plugin.h"
#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 256 << 20 };

static const struct {
  const char *extension;
  TuttiUserLoader load;
} formats[] = {
  { ".xml", tutti_msccl_load },
  { ".so", tutti_plugin_load },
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

const TuttiAlgorithm *
tutti_user_load (TuttiChoice *choice, GError **error)
{
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static GHashTable *by_digest;
  g_autofree char *contents = NULL;
  size_t length;

  if (!read_file (choice->algo, &contents, &length, error))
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
