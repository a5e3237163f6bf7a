/* The child processes of this one, also those that it has inherited as a subreaper. */
#pragma once

#include <glib.h>

/* Returns: (transfer full): the set of their ids, as text. */
GHashTable *tutti_children_list (void);

/* Sends SIGKILL to all that are not in @spared. Returns: whether there were any. */
gboolean tutti_children_kill (GHashTable *spared);
