#pragma once

#include <glib.h>

/* Appends the names of a Slurm list such as "gpu[01-04,09],login" to @names, which then has at
 * most @limit. */
gboolean tutti_hostlist_expand (const char *list, GPtrArray *names, guint limit, GError **error);
