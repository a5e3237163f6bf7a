/* What each device must get to the others, and how much. */
#include "algos/packing/packing-private.h"
#include "base/core/arith.h"

#include <math.h>

enum { WEIGHT_GRAIN = 64 };

static void
add_demands (TuttiPacking *packing, const TuttiTeam *team, const TuttiCall *call)
{
  const int device = team->devices[call->rank];

  if ((tutti_operator_has_root (call->op) && call->rank != call->root) ||
      packing->prices->shifts->onward[device] > 0)
    return;
  if (!tutti_operator_takes_paths (call->op)) {
    const TuttiBuffer listed = call->op == TUTTI_ALLGATHERV ? TUTTI_OUTPUT : TUTTI_INPUT;
    const uint64_t count = tutti_operator_lists_blocks (call->op)
                               ? tutti_call_block (call, listed, call->rank).count
                               : 1;
    *tutti_list_push (packing->demands) = (TuttiDemand){ device, -1, (double) count };
    return;
  }
  for (int i = 0; i < (tutti_operator_hides_size (call->op) ? call->n_sends : team->size); i++) {
    const TuttiBlock block =
        tutti_operator_hides_size (call->op) ? call->sends[i] : (TuttiBlock){ i, 0, 1 };
    if (block.peer != call->rank && block.count > 0)
      *tutti_list_push (packing->demands) =
          (TuttiDemand){ device, team->devices[block.peer], (double) block.count };
  }
}

/* Weights are rounded, so that calls with the same proportions have the same ones. */
static void
weigh_demands (TuttiPacking *packing)
{
  TuttiDemand *demands = packing->demands.items;
  const size_t n = packing->demands.length;
  double all = 0;

  for (size_t i = 0; i < n; i++)
    all += demands[i].size;
  for (size_t i = 0; i < n; i++) {
    const double weight =
        all > 0 ? TUTTI_MEAN_WEIGHT * demands[i].size * (double) n / all : TUTTI_MEAN_WEIGHT;
    demands[i].size =
        CLAMP (round (weight / WEIGHT_GRAIN) * WEIGHT_GRAIN, 1, TUTTI_MAX_TREE_WEIGHT);
  }
}

void
tutti_packing_list_demands (TuttiPacking *packing, const TuttiCalls *calls)
{
  const TuttiCluster *cluster = packing->prices->cluster;
  const TuttiShape shape = packing->shape;

  for (int sibling = 0; sibling < tutti_cluster_size (cluster) / shape.size; sibling++) {
    g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, shape, sibling);
    for (int rank = 0; rank < shape.size; rank++) {
      const TuttiCall call = tutti_calls_get (calls, rank);
      add_demands (packing, team, &call);
    }
  }
  weigh_demands (packing);
}

uint64_t
tutti_packing_digest (const TuttiPacking *packing)
{
  uint64_t hash = tutti_mix (0, packing->op);

  hash = tutti_mix (tutti_mix (hash, packing->shape.size), packing->shape.stride);
  for (size_t i = 0; i < packing->demands.length; i++) {
    const TuttiDemand *demand = &packing->demands.items[i];
    hash = tutti_mix (tutti_mix (tutti_mix (hash, demand->root), demand->receiver),
                      (uint64_t) demand->size);
  }
  return hash;
}
