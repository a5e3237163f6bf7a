/* Whole files, read and written with care. Errors start with the path. */
#pragma once

#include <glib.h>

/* Reads a file or a pipe of at most @limit bytes. Drops a byte order mark, and converts UTF-16
 * that has one. Refuses NUL bytes, anything else that is not UTF-8, and a pipe that stays silent
 * for a minute. Returns: (transfer full): the text. */
char *tutti_file_read_text (const char *path, size_t limit, GError **error);

/* Refuses @text with the line and column of @place, a pointer into it. */
gboolean tutti_text_refuse_at (const char *text, const char *place, const char *fault,
                               GError **error);

/* Refuses @text at its first byte that is not UTF-8. */
gboolean tutti_text_validate (const char *text, GError **error);

/* Replaces the file that @path leads to in one step, keeping its permissions. A device, a pipe or
 * this process's standard output is written to instead. */
gboolean tutti_file_replace (const char *path, const char *data, size_t length, GError **error);

/* Unlike realpath(), this also follows a link to a file that is yet to be made.
 * Returns: (transfer full): the path that tutti_file_replace() would write. */
char *tutti_file_follow_symlinks (const char *path);
