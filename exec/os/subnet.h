/* Chooses among the addresses of a machine with several interfaces. */
#pragma once

#include "exec/os/socket.h"

/* Returns: this machine's address in the IPv4 subnet of @other, which whoever reaches @other can
 * reach too. That is @routed, the one from which @other is reached, unless only another one is. */
TuttiAddress tutti_address_beside (const TuttiAddress *other, const TuttiAddress *routed);

/* A host's IPv4 addresses, for when it cannot know which of them others reach. Plain bytes. */
#define TUTTI_MAX_HOST_ADDRESSES 32

typedef struct {
  uint32_t length;
  struct in_addr items[TUTTI_MAX_HOST_ADDRESSES];
} TuttiHostAddresses;

/* Those of this host, without loopback, and with @first first. */
TuttiHostAddresses tutti_host_addresses (const TuttiAddress *first);

/* Returns: where to dial a host that listens on all its @addresses, of which there is at least one.
 * That is loopback for this very host; else @hint if it is among them, or the first in a subnet of
 * this host, or the first. The port is 0. */
TuttiAddress tutti_host_addresses_pick (const TuttiHostAddresses *addresses,
                                        const TuttiAddress *hint);
