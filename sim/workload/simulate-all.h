/* A workload in which every rank runs the schedule of every call, on a world that others may share.
 */
#pragma once

#include "sim/core/world.h"
#include "sim/workload/replay.h"

typedef struct TuttiAllRanks TuttiAllRanks;

/* @devices are those of the ranks, or NULL for the cluster's first. Refuses too large a workload.
 */
TuttiAllRanks *tutti_all_ranks_new (const TuttiWorkload *workload, const TuttiSetup *setup,
                                    const int *devices, GError **error);
void tutti_all_ranks_free (TuttiAllRanks *sim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiAllRanks, tutti_all_ranks_free)

/* Returns: (transfer full): a world to run them on. Free it first. */
TuttiWorld *tutti_all_ranks_world (const TuttiCluster *cluster);

/* @ended, which may be NULL, is called when the last rank has ended, and may start them again. */
void tutti_all_ranks_start (TuttiAllRanks *sim, TuttiWorld *world, TuttiWorldFunc ended,
                            void *data);

/* After the run: reports its own fault, else the world's @fault, else actions that are left. */
gboolean tutti_all_ranks_check (TuttiAllRanks *sim, const GError *fault, GError **error);
