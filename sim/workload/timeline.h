#pragma once

#include "sim/workload/replay.h"

/* Writes the computations, calls and steps of each program's first rank, for Perfetto. The workload
 * must keep spans. */
gboolean tutti_replay_save_timeline (const TuttiReplay *replay, const TuttiWorkload *workload,
                                     const TuttiCluster *cluster, const char *path, GError **error);
