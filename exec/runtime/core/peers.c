#include "exec/runtime/core/peers.h"

#include "topologies/description/load.h"

#define SCRATCH_BYTES ((uint64_t) 1 << 20)

TuttiPeers *
tutti_peers_new (TuttiEngine *engine, const TuttiTeam *team, uint64_t id, double timeout,
                 GError **error)
{
  TuttiComm *comm = tutti_comm_new (engine, id, NULL, 0, timeout, error);
  const TuttiLimits limits = { .buffer_bytes = SCRATCH_BYTES };

  if (comm == NULL)
    return NULL;

  const TuttiPeers peers = { comm, tutti_cache_new (comm, team, limits, NULL, NULL),
                             g_malloc (SCRATCH_BYTES) };
  return g_memdup2 (&peers, sizeof peers);
}

void
tutti_peers_free (TuttiPeers *peers)
{
  tutti_cache_free (peers->cache);
  tutti_comm_free (peers->comm);
  g_free (peers->scratch);
  g_free (peers);
}

gboolean
tutti_peers_run (TuttiPeers *peers, TuttiCall call, const void *input, void *output, GError **error)
{
  call.rank = tutti_comm_rank (peers->comm);
  call.n_ranks = tutti_comm_size (peers->comm);
  return tutti_cache_run (peers->cache, &call, &(TuttiBuffers){ input, output, peers->scratch },
                          error);
}

gboolean
tutti_peers_barrier (TuttiPeers *peers, GError **error)
{
  return tutti_peers_run (peers, (TuttiCall){ .op = TUTTI_BARRIER }, NULL, NULL, error);
}

gboolean
tutti_peers_max (TuttiPeers *peers, double *values, int n, GError **error)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_FP64, .redop = TUTTI_MAX, .in_place = TRUE, .count = n
  };

  return tutti_peers_run (peers, call, values, values, error);
}

int
tutti_ranks_per_host (const TuttiEngine *engine)
{
  const int n_ranks = tutti_engine_size (engine);
  int per_host = 1;

  while (per_host < n_ranks &&
         tutti_engine_card (engine, per_host)->host == tutti_engine_card (engine, 0)->host)
    per_host++;
  for (int rank = 0; rank < n_ranks; rank++)
    if (n_ranks % per_host != 0 || tutti_engine_card (engine, rank)->host !=
                                       tutti_engine_card (engine, rank - rank % per_host)->host)
      return 1;
  return per_host;
}

TuttiCluster *
tutti_cluster_of_job (const TuttiEngine *engine, const TuttiCluster *like, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  g_autofree int *sizes = g_new0 (int, n_ranks);
  int nodes = 0, most = 1;

  for (int rank = 0; rank < n_ranks; rank++) {
    nodes += rank == 0 ||
             tutti_engine_card (engine, rank)->host != tutti_engine_card (engine, rank - 1)->host;
    sizes[nodes - 1]++;
    most = MAX (most, sizes[nodes - 1]);
  }

  g_autoptr (TuttiCluster) hosts =
      like == NULL ? tutti_cluster_of_hosts (nodes, most, error) : NULL;
  if (like == NULL && hosts == NULL)
    return NULL;

  TuttiCluster *cluster =
      tutti_cluster_with_sizes ((like != NULL ? like : hosts)->json, sizes, nodes, error);
  g_prefix_error (error, "as %d nodes of %s%d ranks: ", nodes,
                  nodes * most > n_ranks ? "up to " : "", most);
  return cluster;
}
