/* Choosing an algorithm by quick estimates, with no simulation. The result depends only on the
 * team, the call's size and the options, so all ranks reach the same one. */
#pragma once

#include "algos/select/resolve.h"

typedef struct {
  TuttiChoice choice; /* complete */
  double seconds;     /* estimated; infinite for an algorithm without an estimate */
} TuttiCandidate;

/* Returns: (transfer full): an array of TuttiCandidate, fastest first: every algorithm, set of
 * templates and parameter value that @wanted leaves open, each with the split and loop that its
 * estimate favours. NULL if none fits. */
GArray *tutti_candidates (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *wanted,
                          TuttiLimits limits, GError **error);

void tutti_candidates_sort (GArray *candidates);

/* Whether a library will execute the call, and @wanted asks nothing of it that only tutti's own
 * algorithms have. */
gboolean tutti_library_may_serve (const TuttiChoice *wanted, TuttiOperator op, TuttiLimits limits);

/* @call is any rank's. Where @choice names no algorithm, it is the library's own if that may serve.
 * Else, or if it says "auto", the best by a quick estimate is taken; on GPUs the library's is one.
 * Refuses an algorithm that does not fit the operator, the team or the limits. A user's own
 * algorithm is first proved right for this call. */
TuttiRecipe *tutti_recipe_new (const TuttiTeam *team, const TuttiCall *call,
                               const TuttiChoice *choice, TuttiLimits limits, GError **error);

/* Returns: whether a split would mean anything to what @choice leads to. */
gboolean tutti_choice_takes_split (const TuttiChoice *choice, TuttiOperator op, TuttiLimits limits);
