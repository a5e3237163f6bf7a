/* Where the ranks of a communicator stand in the plan's cluster. NCCL does not say how a
 * communicator relates to the job, so that is derived from what its ranks know of themselves. */
#pragma once

#include "algos/select/plan.h"

#define TUTTI_NO_PLACE (-1)

typedef struct {
  uint64_t host;
  int32_t device; /* as its process numbers it */
  int32_t place;  /* from an earlier communicator or from the launcher; or TUTTI_NO_PLACE */
} TuttiGpuLocation;

/* Returns: (transfer full): the team, or NULL if the ranks do not fit in the cluster.
 * @has_other_hosts tells that they fill it, but are spread over hosts otherwise than it says. */
TuttiTeam *tutti_locate_team (const TuttiPlan *plan, const TuttiGpuLocation *locations, int n_ranks,
                              gboolean *has_other_hosts);
