/* Which of this host's addresses to use, by HCCL_IF_IP, HCCL_SOCKET_IFNAME and HCCL_SOCKET_FAMILY.
 */
#pragma once

#include "exec/os/socket.h"

/* Gives the address that the variables choose, or one of length 0 if they choose none. Refuses an
 * address or a name that this host lacks. */
gboolean tutti_interface_chosen (TuttiAddress *address, GError **error);

/* The same, but where they choose none: the first interface by name, then docker's, then loopback.
 */
gboolean tutti_interface_preferred (TuttiAddress *address, GError **error);

/* @pattern lists prefixes, with commas. A leading = makes them whole names, and ^ excludes them.
 * Returns: the place in the list that admits @name, or -1. */
int tutti_interface_match (const char *pattern, const char *name);
