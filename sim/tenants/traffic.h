/* What one call of a tenant sends over the links between domains. */
#pragma once

#include "sim/tenants/tenancy.h"

typedef struct {
  uint64_t link;
  double seconds; /* that the link needs for it at its full rate */
  double flows;   /* how many of its connections cross the link at a time */
} TuttiLinkLoad;

/* Follows the schedules of all ranks that run @action of @program, which is a call or a send.
 * Returns: (transfer full): a TuttiLinkLoad for each link that the tenant's own cluster does not
 * have, or not at that rate. */
GArray *tutti_traffic_find (const TuttiCluster *cluster, const TuttiTenant *tenant, int program,
                            const TuttiAction *action, GError **error);
