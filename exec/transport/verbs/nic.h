/* One port of an RDMA device, with its own context, protection domain and completion channel. */
#pragma once

#include "exec/memory/regions.h"
#include "exec/os/poller.h"
#include "exec/os/socket.h"
#include "exec/transport/verbs/choice.h"

#include <infiniband/verbs.h>

/* What a peer must know of a NIC. It travels between ranks. */
typedef struct {
  union ibv_gid gid;
  char name[32];
  uint32_t max_message; /* bytes */
  uint32_t depth;       /* of its queues */
  uint16_t lid;
  uint8_t mtu; /* an enum ibv_mtu */
  uint8_t is_up;
  uint32_t unused;
} TuttiPort;

/* Returns: whether its limits leave room for the protocol. */
gboolean tutti_port_is_fit (const TuttiPort *port);

typedef struct {
  TuttiRegistrar registrar; /* makes a struct ibv_mr of a region */
  struct ibv_context *context;
  struct ibv_pd *domain;
  struct ibv_comp_channel *channel;
  int number; /* of the port */

  /* What its GID must be, as far as the user has said: else -1, 0 and a length of 0. */
  int wanted_index;
  unsigned wanted_interface;
  TuttiAddress wanted_address;
  uint16_t wanted_partition; /* a P_Key, or 0 for any */

  TuttiPort port;
  int link_layer, gid_index, partition_index;
  TuttiTrafficClass default_class;
  gboolean needs_gid; /* to address even a neighbour */
  gboolean is_dead;   /* the device has failed for good */
  uint32_t max_inline;
  double reserved_bytes; /* of the locked-memory limit, for all of the rank's rings */

  uint8_t roles;
  void *owner;
  TuttiWatch events, completions;
} TuttiNic;

TuttiNic *tutti_nic_open (struct ibv_device *device, int number, uint16_t partition,
                          GError **error);
void tutti_nic_free (TuttiNic *nic);

/* Reads the port's state, addresses and limits again. A port without a fit GID and P_Key is not up.
 */
void tutti_nic_refresh (TuttiNic *nic);

/* @name is DEVICE[:PORT[:GID_INDEX]], an interface or an IP address. Returns: whether it is a name
 * of @nic, which then keeps to the GIDs that it stands for. */
gboolean tutti_nic_answer_to (TuttiNic *nic, const char *name);
gboolean tutti_nic_answer_to_address (TuttiNic *nic, const TuttiAddress *address);

/* Both are by sysfs: its NUMA node or -1, and its Gb/s or 0. */
int tutti_nic_node (const TuttiNic *nic);
double tutti_nic_rate (const TuttiNic *nic);

/* Registers memory for this rank's use and its peers' writes. */
struct ibv_mr *tutti_nic_register (TuttiNic *nic, void *start, size_t bytes, GError **error);

/* The same for memory that can do without, and must leave the reserve. A failure is told once, as
 * a warning. */
struct ibv_mr *tutti_nic_try_register (TuttiNic *nic, void *start, size_t bytes);

/* Sets @error to "@nic: cannot @action" with the errno @reason. Returns: FALSE. */
gboolean tutti_nic_fail (const TuttiNic *nic, const char *action, int reason, GError **error);
