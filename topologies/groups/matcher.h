/* A matcher arranges a team's ranks in levels that follow the hardware. */
#pragma once

#include "topologies/groups/layout.h"
#include "topologies/groups/team.h"

typedef enum {
  TUTTI_MATCHER_DEFAULT = -1,
  TUTTI_MATCHER_MULTILEVEL,
  TUTTI_MATCHER_UBX,
  TUTTI_MATCHER_PCIE_MIX,
  TUTTI_MATCHER_SQUEEZE_2D,
  TUTTI_N_MATCHERS
} TuttiMatcher;

extern const char *const tutti_matcher_names[];

TuttiMatcher tutti_matcher_default (const TuttiCluster *cluster);

/* Arranges @team in @n_levels levels. A level may have one member. With @grid, first-level groups
 * of unequal sizes are cut to their greatest common divisor, as HCCL does, so that the layout is
 * always a grid. Refuses a matcher that does not fit the cluster. */
TuttiLayout *tutti_match (const TuttiTeam *team, TuttiMatcher matcher, int n_levels, gboolean grid,
                          GError **error);
