#include "cli/options/file-lock.h"

#include "base/core/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_SECONDS = 60, LOCK_PAUSE_US = 5000 };

int
tutti_file_lock (const char *path, GError **error)
{
  const gint64 deadline = g_get_monotonic_time () + (gint64) LOCK_SECONDS * G_USEC_PER_SEC;

  for (; g_get_monotonic_time () < deadline; g_usleep (LOCK_PAUSE_US)) {
    const int fd = open (path, O_RDWR | O_CLOEXEC);
    struct stat held, named;

    if (fd < 0) {
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "%s: cannot write: %s", path,
                   g_strerror (errno));
      return -1;
    }
    /* Some network file systems have no locks, which is no reason to refuse. */
    if ((flock (fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) && fstat (fd, &held) == 0 &&
        stat (path, &named) == 0 && held.st_ino == named.st_ino)
      return fd;
    close (fd);
  }
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_TIMEOUT,
               "%s: another process has kept it locked for %d s", path, LOCK_SECONDS);
  return -1;
}
