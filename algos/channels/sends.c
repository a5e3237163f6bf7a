/* The rules are those of NCCL's src/graph/paths.cc and src/enqueue.cc. */
#include "algos/channels/sends.h"

#include "algos/channels/nccl-graph.h"
#include "base/core/arith.h"

#define GB 1e9
#define NVLINK_CHUNK (512 << 10)
#define OTHER_CHUNK (128 << 10)
/* What NCCL expects of one channel to another node. */
#define NETWORK_CHANNEL (14 * GB)

enum { PEERS_A_BATCH = 8, PCIE_CHANNELS = 2 };

static int
power_of_two_from (double least)
{
  return 1 << tutti_ceil_log2 ((int) CLAMP (ceil (least), 1, 1 << 20));
}

/* Two for each NVLink between a pair. */
static int
channels_inside (const TuttiCluster *cluster, const TuttiNcclMachine *machine)
{
  const double nvlink = (machine->generation == TUTTI_BLACKWELL ? 50 : 25) * GB;
  const double pair = cluster->intra.bandwidth / cluster->intra.efficiency;

  if (machine->width == 1)
    return INT_MAX;
  return machine->has_nvlink ? power_of_two_from (2 * MAX (1, round (pair / nvlink)))
                             : PCIE_CHANNELS;
}

static int
channels_between (const TuttiCluster *cluster)
{
  const int nics = MAX (1, cluster->nic.per_node / cluster->devices_per_node);

  return power_of_two_from (
      MAX (nics, nics * cluster->nic.bandwidth / cluster->nic.efficiency / NETWORK_CHANNEL));
}

void
tutti_nccl_share_channels (const TuttiTeam *team, TuttiCosts *costs)
{
  if (costs->inside.channel == 0 && costs->between.channel == 0)
    return;

  const TuttiPaths paths = tutti_paths_of (team);
  const TuttiNcclMachine machine = tutti_nccl_machine (team->cluster, &paths);
  const int all = power_of_two_from (machine.channels);
  TuttiSendChannels send = { .most = MIN (all, channels_inside (team->cluster, &machine)) };

  if (paths.nodes > 1) {
    /* Every peer gets as few as the worst, and all peers must fit in one batch of each channel. */
    send.most = MIN (send.most, channels_between (team->cluster));
    while (send.most > 1 && send.most * tutti_ceil_div (team->size, PEERS_A_BATCH) > (uint64_t) all)
      send.most /= 2;
    send.chunk = OTHER_CHUNK;
    send.least_part = send.chunk / 2;
    send.most_part = send.chunk;
  } else {
    send.chunk = machine.has_nvlink ? NVLINK_CHUNK : OTHER_CHUNK;
    send.least_part = send.chunk / 8;
    send.most_part = send.chunk * 32;
  }
  for (send.fair = send.most; send.fair > 1 && send.fair * team->size > all;)
    send.fair /= 2;
  costs->inside.channels = costs->between.channels = send;
}
