/* A team's layout, with how fast its levels are under simple patterns of traffic. Quick estimates
 * rest on this in place of a simulation. */
#pragma once

#include "topologies/matcher.h"
#include "topologies/route.h"

/* Every member sends to all others at once. */
#define TUTTI_TO_ALL 0

/* What it takes when every member of every group of a level sends a byte. */
typedef struct {
  double seconds[TUTTI_N_LINK_CLASSES]; /* on the busiest link of each class */
  double mean_latency, max_latency, max_ramp;
  gboolean leaves_node;
} TuttiPattern;

typedef struct {
  const TuttiTeam *team;
  TuttiLayout *layout;
  GHashTable *patterns;
} TuttiSurvey;

/* Takes the arguments of tutti_match(). Returns: a survey that belongs to @team. */
TuttiSurvey *tutti_team_survey (const TuttiTeam *team, TuttiMatcher matcher, int n_levels,
                                gboolean grid, GError **error);
void tutti_survey_free (TuttiSurvey *survey);

/* Each member sends to the one @distance places on, or TUTTI_TO_ALL. */
const TuttiPattern *tutti_survey_pattern (TuttiSurvey *survey, int level, TuttiLane lane,
                                          int distance);
