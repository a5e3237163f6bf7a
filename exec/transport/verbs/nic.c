#include "exec/transport/verbs/nic.h"

#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/os/machine.h"

#include <errno.h>
#include <glib-unix.h>
#include <net/if.h>
#include <sys/resource.h>

#define MAX_DEPTH 512
#define MIN_DEPTH 64
#define MAX_GIDS 1024 /* in use on one device */
#define MIN_MESSAGE ((uint32_t) 32 << 10)

/* No device says how much it takes inline, so this is halved until a queue pair accepts it. */
#define MAX_INLINE 256

gboolean
tutti_port_is_fit (const TuttiPort *port)
{
  return port->depth >= MIN_DEPTH && port->max_message >= MIN_MESSAGE;
}

gboolean
tutti_nic_fail (const TuttiNic *nic, const char *action, int reason, GError **error)
{
  struct rlimit limit;
  g_autofree char *advice = NULL;

  if ((reason == ENOMEM || reason == EPERM) && getrlimit (RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur != RLIM_INFINITY)
    advice = g_strdup_printf ("; the locked-memory limit is %ju KiB: raise it with `ulimit -l "
                              "unlimited`, memlock in /etc/security/limits.conf, LimitMEMLOCK in "
                              "a systemd unit, or `--ulimit memlock=-1` for a container",
                              (uintmax_t) limit.rlim_cur >> 10);
  return tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s: cannot %s: %s%s", nic->port.name, action,
                     g_strerror (reason), advice != NULL ? advice : "");
}

/* Ordering may be relaxed, since no data is read before the completion that follows it. That flag
 * is an optional one, which a card or kernel without it ignores. */
struct ibv_mr *
tutti_nic_register (TuttiNic *nic, void *start, size_t bytes, GError **error)
{
  struct ibv_mr *memory =
      ibv_reg_mr (nic->domain, start, bytes,
                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);

  if (memory == NULL) {
    const int reason = errno;
    g_autofree char *action = g_strdup_printf ("register %zu KiB of memory", bytes >> 10);
    tutti_nic_fail (nic, action, reason, error);
  }
  return memory;
}

struct ibv_mr *
tutti_nic_try_register (TuttiNic *nic, void *start, size_t bytes)
{
  static gint n_failures;
  g_autoptr (GError) error = NULL;
  struct ibv_mr *memory = NULL;

  if ((double) bytes + nic->reserved_bytes <= tutti_machine_lockable_memory ())
    memory = tutti_nic_register (nic, start, bytes, &error);
  else
    tutti_nic_fail (nic, "register a buffer beside the rings", ENOMEM, &error);
  if (memory == NULL && g_atomic_int_compare_and_exchange (&n_failures, 0, 1))
    tutti_say ("messages are copied, which is slower, because of %s", error->message);
  return memory;
}

static void *
register_region (TuttiRegistrar *registrar, void *start, size_t bytes)
{
  return tutti_nic_try_register ((TuttiNic *) registrar, start, bytes);
}

static void
deregister_region (void *memory)
{
  ibv_dereg_mr (memory);
}

static gboolean
gid_is_address (const struct in6_addr *gid, const TuttiAddress *address)
{
  if (address->any.sa_family == AF_INET6)
    return memcmp (gid, &address->v6.sin6_addr, sizeof *gid) == 0;
  return IN6_IS_ADDR_V4MAPPED (gid) && gid->s6_addr32[3] == address->v4.sin_addr.s_addr;
}

/* Returns: 0 for a GID that will not do. RoCE v2 can be routed, and so can all but link-local. */
static int
merit_of (const TuttiNic *nic, const struct ibv_gid_entry *entry)
{
  struct in6_addr gid;

  memcpy (&gid, entry->gid.raw, sizeof gid);
  if ((int) entry->port_num != nic->number || entry->gid_index > G_MAXUINT8 ||
      (nic->wanted_index >= 0 && (int) entry->gid_index != nic->wanted_index) ||
      (nic->wanted_interface != 0 && entry->ndev_ifindex != nic->wanted_interface) ||
      (nic->wanted_address.length > 0 && !gid_is_address (&gid, &nic->wanted_address)))
    return 0;
  if (entry->gid_type == IBV_GID_TYPE_IB)
    return 1;
  return 1 + 4 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) + 2 * IN6_IS_ADDR_V4MAPPED (&gid) +
         !IN6_IS_ADDR_LINKLOCAL (&gid);
}

static gboolean
find_gid (TuttiNic *nic)
{
  g_autofree struct ibv_gid_entry *entries = g_new (struct ibv_gid_entry, MAX_GIDS);
  const ssize_t n_entries = ibv_query_gid_table (nic->context, entries, MAX_GIDS, 0);
  int best = 0;

  for (ssize_t i = 0; i < n_entries; i++) {
    const int merit = merit_of (nic, &entries[i]);
    if (merit <= best)
      continue;
    best = merit;
    nic->gid_index = (int) entries[i].gid_index;
    nic->port.gid = entries[i].gid;
  }
  return best > 0;
}

/* Some drivers for RoCE have no table, and take the index 0. */
static gboolean
find_partition (TuttiNic *nic, int n_keys)
{
  g_autofree uint16_t *keys = g_new0 (uint16_t, n_keys);

  for (int i = 0; i < n_keys; i++) {
    __be16 key;
    if (ibv_query_pkey (nic->context, nic->number, i, &key) == 0)
      keys[i] = g_ntohs (key);
  }

  const int index = tutti_choose_partition (keys, n_keys, nic->wanted_partition);
  nic->partition_index = MAX (index, 0);
  return index >= 0 || nic->wanted_partition == 0;
}

void
tutti_nic_refresh (TuttiNic *nic)
{
  struct ibv_device_attr device;
  struct ibv_port_attr port;

  nic->port.is_up = FALSE;
  if (nic->is_dead || ibv_query_device (nic->context, &device) != 0 ||
      ibv_query_port (nic->context, nic->number, &port) != 0)
    return;
  /* Old drivers leave the layer of an InfiniBand port unspecified. */
  nic->link_layer = MAX (port.link_layer, IBV_LINK_LAYER_INFINIBAND);
  nic->needs_gid =
      nic->link_layer == IBV_LINK_LAYER_ETHERNET || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  nic->default_class =
      tutti_default_class (device.vendor_id, nic->link_layer == IBV_LINK_LAYER_ETHERNET);
  nic->port.lid = port.lid;
  nic->port.mtu = port.active_mtu;
  nic->port.max_message = port.max_msg_sz;
  /* One completion queue takes all that both work queues can hold. */
  nic->port.depth = MIN (MIN (device.max_qp_wr, device.max_cqe / 2), MAX_DEPTH);
  nic->port.is_up = find_gid (nic) && find_partition (nic, port.pkey_tbl_len) &&
                    port.state == IBV_PORT_ACTIVE && tutti_port_is_fit (&nic->port);
}

static gboolean
acquire (TuttiNic *nic, struct ibv_device *device, GError **error)
{
  if ((nic->context = ibv_open_device (device)) == NULL)
    return tutti_nic_fail (nic, "open the device", errno, error);
  if ((nic->domain = ibv_alloc_pd (nic->context)) == NULL)
    return tutti_nic_fail (nic, "make a protection domain", errno, error);
  if ((nic->channel = ibv_create_comp_channel (nic->context)) == NULL)
    return tutti_nic_fail (nic, "make a completion channel", errno, error);
  return (g_unix_set_fd_nonblocking (nic->context->async_fd, TRUE, NULL) &&
          g_unix_set_fd_nonblocking (nic->channel->fd, TRUE, NULL)) ||
         tutti_nic_fail (nic, "stop its events from blocking", errno, error);
}

TuttiNic *
tutti_nic_open (struct ibv_device *device, int number, uint16_t partition, GError **error)
{
  TuttiNic *nic = g_new0 (TuttiNic, 1);

  nic->registrar = (TuttiRegistrar){ register_region, deregister_region };
  nic->number = number;
  nic->wanted_partition = partition;
  nic->wanted_index = nic->events.fd = nic->completions.fd = -1;
  nic->max_inline = MAX_INLINE;
  g_snprintf (nic->port.name, sizeof nic->port.name, "%s:%d", ibv_get_device_name (device), number);
  if (acquire (nic, device, error))
    tutti_nic_refresh (nic);
  else
    g_clear_pointer (&nic, tutti_nic_free);
  return nic;
}

void
tutti_nic_free (TuttiNic *nic)
{
  tutti_regions_forget (&nic->registrar);
  g_clear_pointer (&nic->channel, ibv_destroy_comp_channel);
  g_clear_pointer (&nic->domain, ibv_dealloc_pd);
  g_clear_pointer (&nic->context, ibv_close_device);
  g_free (nic);
}

/* Makes @candidate the NIC's configuration if the port has such a GID. */
static gboolean
adopt_if_usable (TuttiNic *nic, TuttiNic candidate)
{
  candidate.gid_index = -1;
  tutti_nic_refresh (&candidate);
  if (candidate.gid_index >= 0)
    *nic = candidate;
  return candidate.gid_index >= 0;
}

gboolean
tutti_nic_answer_to_address (TuttiNic *nic, const TuttiAddress *address)
{
  TuttiNic candidate = *nic;

  candidate.wanted_address = *address;
  return address->length > 0 && adopt_if_usable (nic, candidate);
}

static gboolean
answer_to_device (TuttiNic *nic, char **parts)
{
  TuttiNic candidate = *nic;
  gint64 number = 0;

  if (parts[1] == NULL)
    return TRUE;
  if (!g_ascii_string_to_signed (parts[1], 10, nic->number, nic->number, NULL, NULL))
    return FALSE;
  if (parts[2] == NULL)
    return TRUE;
  if (!g_ascii_string_to_signed (parts[2], 10, 0, G_MAXUINT8, &number, NULL))
    return FALSE;
  candidate.wanted_index = (int) number;
  return adopt_if_usable (nic, candidate);
}

/* For an unknown name, if_nametoindex() would have the kernel search for a module. */
static unsigned
index_of_interface (const char *name)
{
  struct if_nameindex *interfaces = if_nameindex ();
  unsigned index = 0;

  if (interfaces == NULL)
    return 0;
  for (const struct if_nameindex *next = interfaces; next->if_name != NULL; next++)
    if (g_str_equal (next->if_name, name))
      index = next->if_index;
  if_freenameindex (interfaces);
  return index;
}

gboolean
tutti_nic_answer_to (TuttiNic *nic, const char *name)
{
  g_auto (GStrv) parts = g_strsplit (name, ":", 3);
  TuttiNic candidate = *nic;
  TuttiAddress address;

  if (g_strcmp0 (parts[0], ibv_get_device_name (nic->context->device)) == 0)
    return answer_to_device (nic, parts);
  if (g_hostname_is_ip_address (name))
    return tutti_address_resolve (name, 0, &address, NULL) &&
           tutti_nic_answer_to_address (nic, &address);
  candidate.wanted_interface = index_of_interface (name);
  return candidate.wanted_interface != 0 && adopt_if_usable (nic, candidate);
}

static double
read_number (const TuttiNic *nic, const char *file, double fallback)
{
  g_autofree char *path = g_build_filename (nic->context->device->ibdev_path, file, NULL);
  g_autofree char *text = NULL;

  return g_file_get_contents (path, &text, NULL, NULL) ? g_ascii_strtod (text, NULL) : fallback;
}

int
tutti_nic_node (const TuttiNic *nic)
{
  return (int) read_number (nic, "device/numa_node", -1);
}

double
tutti_nic_rate (const TuttiNic *nic)
{
  g_autofree char *file = g_strdup_printf ("ports/%d/rate", nic->number);

  return read_number (nic, file, 0);
}
