#pragma once

#include <glib.h>

/* Appends the names of a Slurm list such as "gpu[01-04,09],login" to @names, which then has at
 * most @limit. */
gboolean tutti_hostlist_expand (const char *list, GPtrArray *names, guint limit, GError **error);

/* Returns: (transfer full): the first name of such a list. */
char *tutti_hostlist_first (const char *list, GError **error);
