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

/* Gives an address of the interface @name, by preference an IPv4 one. @address starts as zeros. */
gboolean tutti_interface_address (const char *name, TuttiAddress *address);
