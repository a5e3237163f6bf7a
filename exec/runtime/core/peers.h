/* A communicator of all an engine's ranks, for keeping in step and for sharing a few numbers. */
#pragma once

#include "exec/runtime/core/cache.h"

typedef struct {
  TuttiComm *comm;
  TuttiCache *cache;
  void *scratch;
} TuttiPeers;

/* Borrows @team, of all those ranks. @id and @timeout are as for tutti_comm_new(). */
TuttiPeers *tutti_peers_new (TuttiEngine *engine, const TuttiTeam *team, uint64_t id,
                             double timeout, GError **error);
void tutti_peers_free (TuttiPeers *peers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiPeers, tutti_peers_free)

/* Fills in the call's rank and size, and blocks. */
gboolean tutti_peers_run (TuttiPeers *peers, TuttiCall call, const void *input, void *output,
                          GError **error);
gboolean tutti_peers_barrier (TuttiPeers *peers, GError **error);

/* Leaves in each of @n @values the largest that any rank has there. */
gboolean tutti_peers_max (TuttiPeers *peers, double *values, int n, GError **error);

/* Returns: (transfer full): @like, or default hosts if that is NULL, with a node for each run of
 * consecutive ranks on one host. */
TuttiCluster *tutti_cluster_of_job (const TuttiEngine *engine, const TuttiCluster *like,
                                    GError **error);

/* Returns: how many consecutive ranks each host holds, or 1 if that varies. */
int tutti_ranks_per_host (const TuttiEngine *engine);
