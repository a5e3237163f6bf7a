/* A team's layout, with how fast its levels are under simple patterns of traffic. Quick estimates
 * rest on this in place of a simulation. */
#pragma once

#include "topologies/groups/matcher.h"
#include "topologies/network/route.h"

/* Every member sends to all others at once. */
#define TUTTI_TO_ALL 0

/* What it takes when every member of every group of a level sends a byte. */
typedef struct {
  double seconds[TUTTI_N_LINK_CLASSES]; /* on the busiest link of each class */
  double mean_latency, max_latency, max_ramp;
  gboolean leaves_domain;
} TuttiPattern;

typedef struct {
  const TuttiTeam *team;
  TuttiLayout *layout;
  GHashTable *patterns;
} TuttiLevelProfile;

/* Takes the arguments of tutti_match(). Returns: a profile that belongs to @team. */
TuttiLevelProfile *tutti_team_profile (const TuttiTeam *team, TuttiMatcher matcher, int n_levels,
                                       gboolean grid, GError **error);

/* Each member sends to the one @distance places on, or TUTTI_TO_ALL. */
const TuttiPattern *tutti_profile_pattern (TuttiLevelProfile *profile, int level, TuttiLane lane,
                                           int distance);
