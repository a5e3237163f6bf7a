#include "exec/os/interface.h"

#include "base/core/error.h"
#include "base/core/settings.h"

#include <ifaddrs.h>
#include <net/if.h>

typedef struct ifaddrs Interface;
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Interface, freeifaddrs)

/* @pattern lists prefixes, with commas. A leading = makes them whole names, and ^ excludes them.
 * Returns: the place in the list that admits @name, or -1. */
static int
match (const char *pattern, const char *name)
{
  const gboolean excludes = *pattern == '^';
  const gboolean whole = pattern[excludes] == '=';
  g_auto (GStrv) items = g_strsplit (pattern + excludes + whole, ",", 0);

  for (int i = 0; items[i] != NULL; i++) {
    const char *item = g_strstrip (items[i]);
    if (*item != '\0' && (whole ? g_str_equal (name, item) : g_str_has_prefix (name, item)))
      return excludes ? -1 : i;
  }
  return excludes ? 0 : -1;
}

/* Returns: its address, with length 0 if other hosts could not use it. A link-local address needs
 * an interface's number, which differs from host to host. */
static TuttiAddress
address_of (const Interface *interface)
{
  const int family = interface->ifa_addr != NULL ? interface->ifa_addr->sa_family : AF_UNSPEC;
  TuttiAddress address = { 0 };

  if (family != AF_INET && family != AF_INET6)
    return address;
  address.length = family == AF_INET ? sizeof address.v4 : sizeof address.v6;
  memcpy (&address.v6, interface->ifa_addr, address.length);
  if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL (&address.v6.sin6_addr))
    address.length = 0;
  return address;
}

static TuttiAddress
usable_address (const Interface *interface)
{
  return interface->ifa_flags & IFF_UP ? address_of (interface) : (TuttiAddress){ 0 };
}

gboolean
tutti_interface_address (const char *name, TuttiAddress *address)
{
  g_autoptr (Interface) interfaces = NULL;

  if (getifaddrs (&interfaces) != 0)
    return FALSE;
  for (const Interface *next = interfaces; next != NULL; next = next->ifa_next)
    if (g_str_equal (next->ifa_name, name) && address->any.sa_family != AF_INET &&
        address_of (next).length > 0)
      *address = address_of (next);
  return address->length > 0;
}

/* Lower is better. */
static int
rate (const Interface *interface, int place, int family)
{
  const int kind = interface->ifa_flags & IFF_LOOPBACK                ? 3
                   : !(interface->ifa_flags & IFF_RUNNING)            ? 2
                   : g_str_has_prefix (interface->ifa_name, "docker") ? 1
                                                                      : 0;

  return (place * 4 + kind) * 2 + (interface->ifa_addr->sa_family != family);
}

static gboolean
refuse_pattern (const Interface *interfaces, const char *pattern, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);

  for (const Interface *next = interfaces; next != NULL; next = next->ifa_next)
    if (usable_address (next).length > 0 && next->ifa_addr->sa_family == AF_INET)
      g_string_append_printf (names, " %s", next->ifa_name);
  return tutti_refuse (error,
                       "HCCL_SOCKET_IFNAME is \"%.64s\", but no such interface is up and has an "
                       "address; this host has:%s",
                       pattern, names->str);
}

static gboolean
find_interface (const char *pattern, int family, TuttiAddress *address, GError **error)
{
  g_autoptr (Interface) interfaces = NULL;
  const Interface *best = NULL;
  int best_rate = 0;

  if (getifaddrs (&interfaces) != 0)
    return tutti_fail_errno (error, "list the network interfaces");
  for (const Interface *next = interfaces; next != NULL; next = next->ifa_next) {
    const int place = pattern != NULL ? match (pattern, next->ifa_name) : 0;
    if (place < 0 || usable_address (next).length == 0)
      continue;

    const int next_rate = rate (next, place, family);
    if (best == NULL || next_rate < best_rate ||
        (next_rate == best_rate && strcmp (next->ifa_name, best->ifa_name) < 0)) {
      best = next;
      best_rate = next_rate;
    }
  }
  if (best == NULL && pattern != NULL)
    return refuse_pattern (interfaces, pattern, error);
  *address = best != NULL ? usable_address (best) : tutti_address_loopback ();
  return TRUE;
}

/* Listening is the test, since loopback alone has millions of addresses. */
static gboolean
read_address (const char *text, TuttiAddress *address, GError **error)
{
  g_autoptr (GError) fault = NULL;

  if (!g_hostname_is_ip_address (text) || !tutti_address_resolve (text, 0, address, NULL))
    return tutti_refuse (error, "HCCL_IF_IP is \"%.64s\", but must be one IP address", text);

  int fd = tutti_socket_listen (address, &fault);
  tutti_close (&fd);
  return fault == NULL ||
         tutti_refuse (error, "HCCL_IF_IP must be an address of this host: %s", fault->message);
}

static gboolean
choose (gboolean needed, TuttiAddress *address, GError **error)
{
  const char *pattern = tutti_setting ("HCCL_SOCKET_IFNAME"),
             *family = tutti_setting ("HCCL_SOCKET_FAMILY");
  const gboolean six = g_strcmp0 (family, "AF_INET6") == 0;

  *address = (TuttiAddress){ 0 };
  if (family != NULL && !six && !g_str_equal (family, "AF_INET"))
    return tutti_refuse (error, "HCCL_SOCKET_FAMILY is \"%.64s\", but must be AF_INET or AF_INET6",
                         family);
  if (tutti_setting ("HCCL_IF_IP") != NULL)
    return read_address (tutti_setting ("HCCL_IF_IP"), address, error);
  return (pattern == NULL && !needed) ||
         find_interface (pattern, six ? AF_INET6 : AF_INET, address, error);
}

gboolean
tutti_interface_chosen (TuttiAddress *address, GError **error)
{
  return choose (FALSE, address, error);
}

gboolean
tutti_interface_preferred (TuttiAddress *address, GError **error)
{
  return choose (TRUE, address, error);
}
