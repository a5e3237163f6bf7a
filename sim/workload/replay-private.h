/* The two ways to replay. They set the replay's time, limit, shortcuts and spans, and leave in its
 * @exposed the seconds that each call takes of the critical path. */
#pragma once

#include "sim/workload/replay.h"

gboolean tutti_simulate_all_ranks (const TuttiWorkload *workload, const TuttiSetup *setup,
                                   TuttiReplay *replay, GError **error);

/* Without @times communication is free. */
gboolean tutti_simulate_representatives (const TuttiWorkload *workload, const TuttiCluster *cluster,
                                         TuttiTimes *times, TuttiReplay *replay, GError **error);

/* Returns: the speed of the slowest of @count devices from @first on. */
double tutti_slowest_device (const TuttiCluster *cluster, int first, int count);

double tutti_slowest_of_program (const TuttiWorkload *workload, const TuttiCluster *cluster,
                                 int program);

/* Returns: the class with the greatest of @uses, or TUTTI_NO_LINK if all are 0. */
TuttiLinkClass tutti_busiest_link (const double *uses);

TuttiReplayedCall tutti_replayed_call (int call, const TuttiRecipe *recipe, uint64_t hash);
