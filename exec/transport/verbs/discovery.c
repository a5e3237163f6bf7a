/* Finds the NICs that a rank may use: those that the user names, or else the best of the machine.
 */
#include "base/core/error.h"
#include "base/core/log.h"
#include "base/core/settings.h"
#include "exec/os/machine.h"
#include "exec/transport/verbs/private.h"

#include <errno.h>
#include <sys/mman.h>

#define NICS_VARIABLE "TUTTI_RDMA_NICS"
#define PARTITION_VARIABLE "TUTTI_RDMA_PKEY"

typedef struct ibv_device *DeviceList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DeviceList, ibv_free_device_list)

static DeviceList *
list_devices (GError **error)
{
  g_autoptr (DeviceList) devices = ibv_get_device_list (NULL);

  if (devices != NULL && devices[0] != NULL)
    return g_steal_pointer (&devices);
  return tutti_fail_null (error, TUTTI_ERROR_SYSTEM, "this machine has no RDMA device (%s)",
                          devices != NULL
                              ? "none is found, or ibverbs-providers has no driver for it"
                          : errno == ENOSYS ? "its kernel has no RDMA support loaded"
                                            : g_strerror (errno));
}

gboolean
tutti_rdma_exists (GError **error)
{
  g_autoptr (DeviceList) devices = list_devices (error);

  return devices != NULL;
}

gboolean
tutti_rdma_is_device (const char *name)
{
  g_autoptr (DeviceList) devices = list_devices (NULL);
  g_autofree char *device = g_strndup (name, strcspn (name, ":"));

  for (int i = 0; devices != NULL && devices[i] != NULL; i++)
    if (g_str_equal (ibv_get_device_name (devices[i]), device))
      return TRUE;
  return FALSE;
}

/* Gives 0 if the variable is not set. */
static gboolean
read_partition (uint16_t *key, GError **error)
{
  g_autofree char *text = g_strdup (tutti_setting (PARTITION_VARIABLE));
  guint64 number = 0;

  if (text != NULL && *g_strstrip (text) != '\0' &&
      (g_ascii_strncasecmp (text, "0x", 2) != 0 ||
       !g_ascii_string_to_unsigned (text + 2, 16, 1, G_MAXUINT16, &number, NULL) ||
       number == TUTTI_FULL_MEMBER))
    return tutti_refuse (error, PARTITION_VARIABLE "=%.32s: give a P_Key such as 0x8001", text);
  *key = number;
  return TRUE;
}

static gboolean
open_ports (struct ibv_device *device, uint16_t partition, GPtrArray *nics, GError **error)
{
  struct ibv_device_attr attributes = { .phys_port_cnt = 1 };

  for (int number = 1; number <= attributes.phys_port_cnt; number++) {
    TuttiNic *nic = tutti_nic_open (device, number, partition, error);
    if (nic == NULL)
      return FALSE;
    g_ptr_array_add (nics, nic);
    ibv_query_device (nic->context, &attributes);
  }
  return TRUE;
}

/* So that mlx5_2 comes before mlx5_10, and all hosts agree on the order. */
static int
compare_nics (const void *a, const void *b)
{
  return strverscmp ((*(TuttiNic *const *) a)->port.name, (*(TuttiNic *const *) b)->port.name);
}

/* A container may see devices that it cannot open, beside those that it can. */
static gboolean
open_all (GPtrArray *nics, GError **error)
{
  g_autoptr (DeviceList) devices = list_devices (error);
  g_autoptr (GError) refusal = NULL;
  uint16_t partition = 0;

  if (devices == NULL || !read_partition (&partition, error))
    return FALSE;
  /* Newer kernels copy registered pages for a child. On older ones it must not inherit them. */
  if (ibv_is_fork_initialized () == IBV_FORK_DISABLED && ibv_fork_init () != 0)
    tutti_say ("fork() is not safe in this process: it has registered memory before");
  for (int i = 0; devices[i] != NULL; i++)
    if (devices[i]->transport_type == IBV_TRANSPORT_IB)
      open_ports (devices[i], partition, nics, refusal == NULL ? &refusal : NULL);
  g_ptr_array_sort (nics, compare_nics);
  return nics->len > 0 ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s",
                     refusal != NULL ? refusal->message : "no RDMA device is InfiniBand or RoCE");
}

static void
close_those_without_role (GPtrArray *nics)
{
  for (guint i = nics->len; i-- > 0;)
    if (((TuttiNic *) nics->pdata[i])->roles == 0)
      g_ptr_array_remove_index (nics, i);
}

/* A NIC moves to the end as it gets its role, so that they stand in the user's order. */
static gboolean
give_role (GPtrArray *nics, const char *name, uint8_t role)
{
  guint n_named = 0;

  for (guint i = 0; i + n_named < nics->len;) {
    TuttiNic *nic = nics->pdata[i];
    if (tutti_nic_answer_to (nic, name)) {
      nic->roles |= role;
      g_ptr_array_add (nics, g_ptr_array_steal_index (nics, i));
      n_named++;
    } else {
      i++;
    }
  }
  return n_named > 0;
}

static gboolean
give_role_at (GPtrArray *nics, const TuttiAddress *address, uint8_t role)
{
  for (guint i = 0; i < nics->len; i++) {
    TuttiNic *nic = nics->pdata[i];
    if (tutti_nic_answer_to_address (nic, address)) {
      nic->roles |= role;
      return TRUE;
    }
  }
  return FALSE;
}

static gboolean
refuse_name (const GPtrArray *nics, const char *variable, const char *name, GError **error)
{
  g_autoptr (GString) known = g_string_new (NULL);

  for (guint i = 0; i < nics->len; i++)
    g_string_append_printf (known, "%s%s", i > 0 ? ", " : "",
                            ((TuttiNic *) nics->pdata[i])->port.name);
  return tutti_refuse (error,
                       "%s: \"%s\" is no RDMA device[:port[:GID index]] of this machine, nor the "
                       "interface or address of one; it has %s",
                       variable, name, known->str);
}

/* A standby NIC that is not for RDMA may still serve TCP. */
static gboolean
name_standby_nics (GPtrArray *nics, const TuttiRendezvous *rendezvous, GError **error)
{
  g_auto (GStrv) names = tutti_nics_named (TUTTI_STANDBY_VARIABLE, rendezvous->rank);

  for (int i = 0; names != NULL && names[i] != NULL; i++)
    if (!give_role (nics, names[i], TUTTI_ROLE_STANDBY) && tutti_rdma_is_device (names[i]))
      return refuse_name (nics, TUTTI_STANDBY_VARIABLE, names[i], error);
  give_role_at (nics, &rendezvous->standby, TUTTI_ROLE_STANDBY);
  return TRUE;
}

static int
count_role (const GPtrArray *nics, uint8_t role)
{
  int count = 0;

  for (guint i = 0; i < nics->len; i++)
    count += (((TuttiNic *) nics->pdata[i])->roles & role) != 0;
  return count;
}

/* InfiniBand comes before RoCE, and RoCE with an address before a port that is merely cabled. Then
 * the rate counts: a slow NIC would hold up its stripes. */
static double
merit_of (const TuttiNic *nic)
{
  struct in6_addr gid;

  if (!nic->port.is_up || nic->roles != 0)
    return 0;
  memcpy (&gid, nic->port.gid.raw, sizeof gid);

  const int kind = nic->link_layer == IBV_LINK_LAYER_INFINIBAND ? 2 : !IN6_IS_ADDR_LINKLOCAL (&gid);
  return 1 + tutti_nic_rate (nic) + 1e6 * kind;
}

static void
pick_best (GPtrArray *nics)
{
  double best = 1;

  for (guint i = 0; i < nics->len; i++)
    best = MAX (best, merit_of (nics->pdata[i]));
  for (guint i = 0; i < nics->len; i++)
    if (merit_of (nics->pdata[i]) >= best)
      ((TuttiNic *) nics->pdata[i])->roles = TUTTI_ROLE_PRIMARY;
}

static gboolean
give_roles (TuttiRdma *rdma, char **names, const TuttiRendezvous *rendezvous, GError **error)
{
  GPtrArray *nics = rdma->nics;

  for (int i = 0; names != NULL && names[i] != NULL; i++)
    if (!give_role (nics, names[i], TUTTI_ROLE_PRIMARY))
      return refuse_name (nics, NICS_VARIABLE, names[i], error);
  if (count_role (nics, TUTTI_ROLE_PRIMARY) == 0)
    rdma->has_address = give_role_at (nics, &rendezvous->address, TUTTI_ROLE_PRIMARY);
  rdma->is_named = count_role (nics, TUTTI_ROLE_PRIMARY) > 0;
  if (!name_standby_nics (nics, rendezvous, error))
    return FALSE;
  if (!rdma->is_named)
    pick_best (nics);
  close_those_without_role (nics);
  if ((rdma->is_named ? (int) nics->len : count_role (nics, TUTTI_ROLE_STANDBY) + 1) >
      TUTTI_MAX_NICS)
    return tutti_refuse (error, "a rank can use at most %d RDMA NICs", TUTTI_MAX_NICS);
  return TRUE;
}

/* Registers as much as one endpoint needs, so that too low a limit shows at the start. */
static gboolean
try_registering (TuttiNic *nic, GError **error)
{
  const size_t bytes = 2 * TUTTI_RING_BYTES;
  void *memory = mmap (NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  if (memory == MAP_FAILED)
    return tutti_fail_errno (error, "allocate memory");

  struct ibv_mr *registered = tutti_nic_register (nic, memory, bytes, error);
  if (registered != NULL)
    ibv_dereg_mr (registered);
  munmap (memory, bytes);
  return registered != NULL;
}

/* Rings are registered on first use, so other memory must leave them room. Unless the user has
 * chosen verbs, a job that might run out in the middle takes TCP from the start. */
static gboolean
reserve_rings (const TuttiRdma *rdma, int n_ranks, gboolean is_chosen, GError **error)
{
  const int n_stripes = MIN (count_role (rdma->nics, TUTTI_ROLE_PRIMARY), TUTTI_MAX_NICS);
  const double bytes = 2.0 * TUTTI_RING_BYTES * n_stripes * (n_ranks - 1);
  g_autofree char *action = g_strdup_printf ("set aside %.0f MiB for rings", bytes / 0x1p20);

  for (guint i = 0; i < rdma->nics->len; i++)
    ((TuttiNic *) rdma->nics->pdata[i])->reserved_bytes = bytes;
  return is_chosen || bytes <= tutti_machine_lockable_memory () ||
         tutti_nic_fail (rdma->nics->pdata[0], action, ENOMEM, error);
}

static gboolean
describe (const TuttiRdma *rdma, uint32_t *card, GError **error)
{
  const GPtrArray *nics = rdma->nics;
  TuttiNic *working = NULL;

  for (guint i = 0; i < nics->len; i++) {
    TuttiNic *nic = nics->pdata[i];
    if (nic->link_layer != ((TuttiNic *) nics->pdata[0])->link_layer)
      return tutti_refuse (error, "a rank's RDMA NICs must be all InfiniBand or all RoCE");
    if (working == NULL && nic->port.is_up)
      working = nic;
  }
  if (working == NULL)
    return tutti_fail (
        error, TUTTI_ERROR_SYSTEM,
        "no RDMA port to use is active and has an address%s; see ibv_devinfo",
        tutti_setting (PARTITION_VARIABLE) != NULL ? " and the P_Key of " PARTITION_VARIABLE : "");
  if (!try_registering (working, error))
    return FALSE;
  *card = working->link_layer;
  if (count_role (nics, TUTTI_ROLE_STANDBY) > 0 || (!rdma->is_named && nics->len > 1))
    *card |= TUTTI_CARD_HAS_STANDBY;
  return TRUE;
}

gboolean
tutti_rdma_open (TuttiRendezvous *rendezvous, gboolean required, TuttiRdma **rdma, GError **error)
{
  g_auto (GStrv) names = tutti_nics_named (NICS_VARIABLE, rendezvous->rank);
  const gboolean has_names = names != NULL && names[0] != NULL;
  g_autoptr (GError) failure = NULL;
  uint32_t card = 0;

  if (has_names && g_ascii_strcasecmp (names[0], "none") == 0)
    return !required || tutti_refuse (error, NICS_VARIABLE "=none rules out the verbs transport");
  if (!required && !has_names && !tutti_rdma_exists (NULL))
    return TRUE;

  g_autoptr (TuttiRdma) opened = g_new0 (TuttiRdma, 1);
  opened->rank = rendezvous->rank;
  opened->is_required = required;
  opened->nics = g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_nic_free);
  opened->endpoints = g_ptr_array_new ();
  opened->tick.fd = -1;
  if (open_all (opened->nics, &failure) && give_roles (opened, names, rendezvous, &failure) &&
      describe (opened, &card, &failure) &&
      reserve_rings (opened, rendezvous->n_ranks, required || has_names, &failure)) {
    rendezvous->rdma = card;
    /* New queue pairs are connected over a socket, which must not fail with the NIC. */
    if (opened->has_address)
      rendezvous->address = (TuttiAddress){ 0 };
    *rdma = g_steal_pointer (&opened);
  } else if (required || has_names || failure->code == TUTTI_ERROR_INPUT) {
    return tutti_fail (error, failure->code, "rank %d cannot use verbs: %s", rendezvous->rank,
                       failure->message);
  } else {
    tutti_say ("rank %d uses TCP between hosts, not verbs: %s", rendezvous->rank, failure->message);
  }
  return TRUE;
}

/* Lists the nodes of the ranks on the machine of @rank. Returns: its place among them. */
static int
list_neighbours (const TuttiCard *cards, int n_ranks, int rank, GArray *nodes)
{
  int place = 0;

  for (int other = 0; other < n_ranks; other++) {
    if (cards[other].machine != cards[rank].machine)
      continue;
    g_array_append_val (nodes, cards[other].numa_node);
    place += other < rank;
  }
  return place;
}

void
tutti_rdma_keep_share (TuttiRdma *rdma, const TuttiCard *cards, int n_ranks)
{
  const int n_standby = count_role (rdma->nics, TUTTI_ROLE_STANDBY);
  g_autoptr (GArray) rank_nodes = g_array_new (FALSE, FALSE, sizeof (int));
  g_autofree TuttiNic **shared = g_new (TuttiNic *, rdma->nics->len);
  g_autofree int *nic_nodes = g_new (int, rdma->nics->len);
  g_autofree uint8_t *roles = g_new (uint8_t, rdma->nics->len);
  int n_shared = 0;

  for (guint i = 0; !rdma->is_named && i < rdma->nics->len; i++)
    if (((TuttiNic *) rdma->nics->pdata[i])->roles == TUTTI_ROLE_PRIMARY) {
      shared[n_shared] = rdma->nics->pdata[i];
      nic_nodes[n_shared++] = tutti_nic_node (rdma->nics->pdata[i]);
    }
  if (n_shared == 0)
    return;

  const int place = list_neighbours (cards, n_ranks, rdma->rank, rank_nodes);
  tutti_share_nics (nic_nodes, n_shared, (int *) rank_nodes->data, (int) rank_nodes->len, place,
                    roles);
  /* The standby NICs that the user has named take the place of the one found here. */
  for (int i = 0, n_kept = n_standby; i < n_shared; i++) {
    shared[i]->roles = n_standby == 0 ? roles[i] : roles[i] & TUTTI_ROLE_PRIMARY;
    if (shared[i]->roles != 0 && ++n_kept > TUTTI_MAX_NICS)
      shared[i]->roles = 0;
  }
  close_those_without_role (rdma->nics);
}
