/* Chooses among the addresses of a machine with several interfaces. */
#pragma once

#include "exec/net/socket.h"

/* Returns: this machine's address in the IPv4 subnet of @other, which whoever reaches @other can
 * reach too. That is @routed, the one from which @other is reached, unless only another one is. */
TuttiAddress tutti_address_beside (const TuttiAddress *other, const TuttiAddress *routed);
