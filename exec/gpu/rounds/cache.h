/* What a rank does for each call that it has seen lately. */
#pragma once

#include "algos/select/select.h"
#include "exec/gpu/rounds/launches.h"

typedef struct TuttiLaunchCache TuttiLaunchCache;

/* Returns: whether the library makes all calls of @op for which this is the @choice. */
gboolean tutti_choice_goes_to_library (const TuttiChoice *choice, TuttiOperator op,
                                       TuttiLimits limits);

/* Borrows both. */
TuttiLaunchCache *tutti_launch_cache_new (const TuttiSelector *selector, const TuttiTeam *team);
void tutti_launch_cache_free (TuttiLaunchCache *cache);

/* Gives the @list of @call, or NULL if it goes to the library. It stays valid until the next trim.
 */
gboolean tutti_launch_cache_find (TuttiLaunchCache *cache, const TuttiCall *call,
                                  const TuttiLaunchList **list, GError **error);

/* Forgets the calls that were used longest ago, if there are too many. */
void tutti_launch_cache_trim (TuttiLaunchCache *cache);
