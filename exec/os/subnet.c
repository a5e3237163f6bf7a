#include "exec/os/subnet.h"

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
is_live (const struct ifaddrs *interface)
{
  return interface->ifa_addr != NULL && interface->ifa_addr->sa_family == AF_INET &&
         interface->ifa_netmask != NULL && (interface->ifa_flags & IFF_RUNNING) != 0;
}

static gboolean
covers (const struct ifaddrs *interface, in_addr_t number)
{
  return is_live (interface) &&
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

TuttiHostAddresses
tutti_host_addresses (const TuttiAddress *first)
{
  TuttiHostAddresses addresses = { 1, { first->v4.sin_addr } };
  struct ifaddrs *interfaces;

  if (getifaddrs (&interfaces) != 0)
    return addresses;
  for (const struct ifaddrs *next = interfaces; next != NULL; next = next->ifa_next)
    if (is_live (next) && !(next->ifa_flags & IFF_LOOPBACK) &&
        number_of (next->ifa_addr) != first->v4.sin_addr.s_addr &&
        addresses.length < TUTTI_MAX_HOST_ADDRESSES)
      addresses.items[addresses.length++].s_addr = number_of (next->ifa_addr);
  freeifaddrs (interfaces);
  return addresses;
}

/* In rising order of promise. Hosts often have an address in common, such as that of docker's
 * bridge, and it leads each to itself. */
typedef enum { OWN, ROUTED, NEIGHBOUR, HINTED } Promise;

static Promise
promise_of (in_addr_t number, const struct ifaddrs *interfaces, const TuttiAddress *hint)
{
  Promise promise = ROUTED;

  for (const struct ifaddrs *next = interfaces; next != NULL; next = next->ifa_next) {
    if (is_live (next) && number_of (next->ifa_addr) == number)
      return OWN;
    if (covers (next, number))
      promise = NEIGHBOUR;
  }
  return hint->any.sa_family == AF_INET && hint->v4.sin_addr.s_addr == number ? HINTED : promise;
}

TuttiAddress
tutti_host_addresses_pick (const TuttiHostAddresses *addresses, const TuttiAddress *hint)
{
  TuttiAddress address = tutti_address_loopback ();
  struct ifaddrs *interfaces = NULL;
  Promise best = OWN;

  if (getifaddrs (&interfaces) != 0)
    interfaces = NULL;
  for (uint32_t i = 0; i < MIN (addresses->length, TUTTI_MAX_HOST_ADDRESSES); i++) {
    const Promise promise = promise_of (addresses->items[i].s_addr, interfaces, hint);
    if (promise > best) {
      best = promise;
      address.v4.sin_addr = addresses->items[i];
    }
  }
  if (interfaces != NULL)
    freeifaddrs (interfaces);
  return address;
}
