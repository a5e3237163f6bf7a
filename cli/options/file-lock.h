/* For commands that read a file, change it and write it back. */
#pragma once

#include <glib.h>

/* Waits until no other process of tutti holds the file at @path, which may be replaced meanwhile.
 * Returns: a descriptor that holds it until it is closed, or -1. */
int tutti_file_lock (const char *path, GError **error);
