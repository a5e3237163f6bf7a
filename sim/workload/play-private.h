/* The two ways to play. They set the play's time, limit and shortcuts, and leave in its @exposed
 * the seconds that each call takes of the critical path. */
#pragma once

#include "sim/workload/play.h"

gboolean tutti_play_in_full (const TuttiWorkload *workload, const TuttiSetup *setup,
                             TuttiPlay *play, GError **error);

/* Without @times communication is free. */
gboolean tutti_play_in_brief (const TuttiWorkload *workload, const TuttiCluster *cluster,
                              TuttiTimes *times, TuttiPlay *play, GError **error);

/* Returns: the speed of the slowest of @count devices from @first on. */
double tutti_slowest_device (const TuttiCluster *cluster, int first, int count);

/* Returns: the class with the greatest of @uses, or TUTTI_NO_LINK if all are 0. */
TuttiLinkClass tutti_busiest_link (const double *uses);

TuttiPlayedCall tutti_played_call (int call, const TuttiRecipe *recipe, uint64_t hash);
