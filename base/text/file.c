#include "base/text/file.h"

#include "base/core/error.h"
#include "base/text/units.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, CHUNK = 65536, MAX_SYMLINKS = 40 };

/* A missing or forbidden path is the user's to mend; a full disk is not. */
static gboolean
fail_with_errno (const char *verb, GError **error)
{
  const int number = errno;
  const gboolean system = number == ENOSPC || number == EIO || number == EDQUOT ||
                          number == EMFILE || number == ENOMEM || number == EPIPE;

  return tutti_fail (error, system ? TUTTI_ERROR_SYSTEM : TUTTI_ERROR_INPUT, "cannot %s: %s", verb,
                     g_strerror (number));
}

/* Returns: FALSE with errno set. */
static gboolean
wait_for (int fd, short event)
{
  struct pollfd entry = { .fd = fd, .events = event };
  const int ready = poll (&entry, 1, TIMEOUT_MS);

  if (ready == 0)
    errno = ETIMEDOUT;
  return ready > 0 || errno == EINTR;
}

static gboolean
refuse_size (size_t limit, GError **error)
{
  g_autofree char *most = tutti_size_format (limit);

  return tutti_refuse (error, "larger than the limit of %s", most);
}

static gboolean
refuse_binary (GError **error)
{
  return tutti_refuse (error, "not a text file (it holds a NUL byte); save it as UTF-8");
}

static gboolean
is_utf16 (const GString *text)
{
  return g_str_has_prefix (text->str, "\xff\xfe") || g_str_has_prefix (text->str, "\xfe\xff");
}

static gboolean
read_all (int fd, size_t limit, GString *text, GError **error)
{
  struct stat status;
  g_autofree char *chunk = g_malloc (CHUNK);

  if (fstat (fd, &status) == 0 && S_ISREG (status.st_mode) && (size_t) status.st_size > limit)
    return refuse_size (limit, error);
  for (;;) {
    const ssize_t got = wait_for (fd, POLLIN) ? read (fd, chunk, CHUNK) : -1;
    if (got == 0)
      return TRUE;
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
      continue;
    if (got < 0)
      return fail_with_errno ("read", error);
    g_string_append_len (text, chunk, got);
    if (!is_utf16 (text) && memchr (chunk, '\0', got) != NULL)
      return refuse_binary (error);
    if (text->len > limit)
      return refuse_size (limit, error);
  }
}

gboolean
tutti_text_refuse_at (const char *text, const char *place, const char *fault, GError **error)
{
  int line = 1, column = 1;

  for (; text < place; text++) {
    const gboolean ends_line = *text == '\n' || (*text == '\r' && text[1] != '\n');
    line += ends_line;
    column = ends_line ? 1 : column + ((*text & 0xc0) != 0x80);
  }
  return tutti_refuse (error, "line %d, column %d: %s", line, column, fault);
}

gboolean
tutti_text_validate (const char *text, GError **error)
{
  const char *end = text;

  return g_utf8_validate (text, -1, &end) ||
         tutti_text_refuse_at (text, end, "not UTF-8; save the file in that encoding", error);
}

static gboolean
decode (GString *text, GError **error)
{
  if (is_utf16 (text)) {
    gsize length = 0;
    g_autofree char *utf8 =
        g_convert (text->str, (gssize) text->len, "UTF-8", "UTF-16", NULL, &length, NULL);
    if (utf8 == NULL)
      return tutti_refuse (error, "starts as UTF-16 but is not; save it as UTF-8");
    if (strlen (utf8) != length)
      return refuse_binary (error);
    g_string_assign (text, utf8);
  }
  if (g_str_has_prefix (text->str, "\xef\xbb\xbf"))
    g_string_erase (text, 0, 3);
  return tutti_text_validate (text->str, error);
}

char *
tutti_file_read_text (const char *path, size_t limit, GError **error)
{
  GString *text = g_string_new (NULL);
  const int fd = open (path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  const gboolean done = fd < 0 ? fail_with_errno ("read", error)
                               : read_all (fd, limit, text, error) && decode (text, error);

  if (fd >= 0)
    close (fd);
  if (!done)
    g_prefix_error (error, "%s: ", path);
  return g_string_free (text, !done);
}

static gboolean
write_all (int fd, const char *data, size_t length, GError **error)
{
  while (length > 0) {
    const ssize_t put = write (fd, data, length);
    if (put >= 0) {
      data += put;
      length -= put;
    } else if (errno != EINTR && !(errno == EAGAIN && wait_for (fd, POLLOUT))) {
      return fail_with_errno ("write", error);
    }
  }
  return TRUE;
}

static gboolean
write_to_device (const char *path, const char *data, size_t length, GError **error)
{
  const int fd = open (path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0)
    return errno == ENXIO ? tutti_refuse (error, "cannot write: nothing reads from it")
                          : fail_with_errno ("write", error);

  const gboolean done = write_all (fd, data, length, error);
  close (fd);
  return done;
}

char *
tutti_file_follow_symlinks (const char *path)
{
  char *current = g_strdup (path);

  for (int i = 0; i < MAX_SYMLINKS; i++) {
    g_autofree char *target = g_file_read_link (current, NULL);
    if (target == NULL)
      break;
    g_autofree char *folder = g_path_get_dirname (current);
    g_free (current);
    current =
        g_path_is_absolute (target) ? g_strdup (target) : g_build_filename (folder, target, NULL);
  }
  return current;
}

/* @old is the status of the file that is there, or NULL. */
static gboolean
write_and_rename (const char *path, const struct stat *old, const char *data, size_t length,
                  GError **error)
{
  g_autofree char *target = tutti_file_follow_symlinks (path);
  g_autofree char *folder = g_path_get_dirname (target);
  g_autofree char *temporary = g_build_filename (folder, ".tutti-XXXXXX", NULL);
  const int fd = g_mkstemp_full (temporary, O_WRONLY | O_CLOEXEC, 0666);
  if (fd < 0)
    return fail_with_errno ("write", error);

  if (old != NULL)
    (void) fchmod (fd, old->st_mode & 0777); /* some file systems have no permissions */
  gboolean done = write_all (fd, data, length, error);
  if (done && (fsync (fd) != 0 || rename (temporary, target) != 0))
    done = fail_with_errno ("write", error);
  close (fd);
  if (!done)
    g_unlink (temporary);
  return done;
}

static gboolean
is_open_as (int fd, const struct stat *file)
{
  struct stat status;

  return fstat (fd, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static gboolean
replace (const char *path, const char *data, size_t length, GError **error)
{
  struct stat status;

  if (stat (path, &status) != 0)
    return errno == ENOENT ? write_and_rename (path, NULL, data, length, error)
                           : fail_with_errno ("write", error);
  /* /dev/stdout may lead to a regular file, which the shell has open. */
  for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
    if (is_open_as (fd, &status)) {
      (void) fflush (NULL);
      return write_all (fd, data, length, error);
    }
  }
  if (!S_ISREG (status.st_mode))
    return write_to_device (path, data, length, error);
  if (access (path, W_OK) != 0)
    return fail_with_errno ("write", error);
  return write_and_rename (path, &status, data, length, error);
}

gboolean
tutti_file_replace (const char *path, const char *data, size_t length, GError **error)
{
  return replace (path, data, length, error) || tutti_fail_at (error, "%s: ", path);
}
