#include "exec/net/subnet.h"

#include <ifaddrs.h>
#include <net/if.h>

static in_addr_t
number_of (const struct sockaddr *address)
{
  struct sockaddr_in v4;

  memcpy (&v4, address, sizeof v4);
  return v4.sin_addr.s_addr;
}

static gboolean
covers (const struct ifaddrs *interface, in_addr_t number)
{
  return interface->ifa_addr != NULL && interface->ifa_addr->sa_family == AF_INET &&
         interface->ifa_netmask != NULL && (interface->ifa_flags & IFF_RUNNING) != 0 &&
         ((number_of (interface->ifa_addr) ^ number) & number_of (interface->ifa_netmask)) == 0;
}

TuttiAddress
tutti_address_beside (const TuttiAddress *other, const TuttiAddress *routed)
{
  TuttiAddress address = *routed;
  struct ifaddrs *interfaces;

  if (other->any.sa_family != AF_INET || getifaddrs (&interfaces) != 0)
    return address;
  for (const struct ifaddrs *next = interfaces; next != NULL; next = next->ifa_next) {
    if (!covers (next, other->v4.sin_addr.s_addr))
      continue;
    address.v4.sin_addr.s_addr = number_of (next->ifa_addr);
    if (address.v4.sin_addr.s_addr == routed->v4.sin_addr.s_addr)
      break;
  }
  freeifaddrs (interfaces);
  return address;
}
