#include "exec/bootstrap/token.h"

#include "base/core/error.h"
#include "base/core/settings.h"
#include "base/text/file.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MIN_SECRET_BYTES = 16, MAX_SECRET_BYTES = 4096 };

char *
tutti_token_draw (GError **error)
{
  uint8_t random[32];

  if (getrandom (random, sizeof random, 0) == sizeof random)
    return g_compute_checksum_for_data (G_CHECKSUM_SHA256, random, sizeof random);
  tutti_fail_errno (error, "draw a token");
  return NULL;
}

/* Of ranks that come at once, the first link wins, and nobody ever sees half a file. */
static gboolean
create_secret (const char *path, GError **error)
{
  g_autofree char *folder = g_path_get_dirname (path);
  g_autofree char *draft = g_strconcat (path, ".XXXXXX", NULL);
  g_autofree char *secret = tutti_token_draw (error);

  if (secret == NULL)
    return FALSE;

  const ssize_t length = (ssize_t) strlen (secret);
  int fd = mkdir (folder, 0700) == 0 || errno == EEXIST
               ? g_mkstemp_full (draft, O_WRONLY | O_CLOEXEC, 0600)
               : -1;
  const gboolean exists = fd >= 0 && write (fd, secret, length) == length && fsync (fd) == 0 &&
                          (link (draft, path) == 0 || errno == EEXIST);
  const int reason = errno;

  if (fd >= 0)
    unlink (draft);
  tutti_close (&fd);
  return exists || tutti_refuse (error,
                                 "cannot create your secret, %s: %s; give all ranks one "
                                 "TUTTI_TOKEN instead",
                                 path, g_strerror (reason));
}

static gboolean
check_private (const char *path, GError **error)
{
  struct stat status;

  if (stat (path, &status) != 0)
    return tutti_refuse (error, "cannot read %s: %s", path, g_strerror (errno));
  return (S_ISREG (status.st_mode) && (status.st_mode & 077) == 0) ||
         tutti_refuse (error,
                       "%s must be a file that only its owner can use (chmod 600); remove it to "
                       "get a new secret",
                       path);
}

static char *
read_secret (GError **error)
{
  g_autofree char *path = g_build_filename (g_get_home_dir (), TUTTI_SECRET_FILE, NULL);

  if ((access (path, F_OK) != 0 && !create_secret (path, error)) || !check_private (path, error))
    return NULL;

  g_autofree char *secret = tutti_file_read_text (path, MAX_SECRET_BYTES, error);
  if (secret == NULL || strlen (g_strstrip (secret)) >= MIN_SECRET_BYTES)
    return g_steal_pointer (&secret);
  return tutti_refuse_null (error,
                            "%s holds fewer than %d characters; remove it to get a new secret",
                            path, MIN_SECRET_BYTES);
}

gboolean
tutti_jobs_are_open (void)
{
  const char *given = tutti_setting ("TUTTI_TOKEN");

  return given != NULL && g_ascii_strcasecmp (given, "none") == 0;
}

char *
tutti_job_token (const char *job, GError **error)
{
  const char *given = tutti_setting ("TUTTI_TOKEN");

  if (job == NULL)
    job = "";
  if (tutti_jobs_are_open ())
    return g_strdup (job);
  if (given != NULL)
    return g_strdup (given);

  g_autofree char *secret = read_secret (error);
  return secret != NULL ? g_compute_hmac_for_string (G_CHECKSUM_SHA256, (const guchar *) secret,
                                                     strlen (secret), job, -1)
                        : NULL;
}
