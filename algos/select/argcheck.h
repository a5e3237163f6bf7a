/* The argument check. In rooted and V operators a rank does not hear from every other, and would
 * not notice that they disagree: two roots of a broadcast both only send. So a small collective
 * that all take part in runs beside the call, under the call's own signature, and the call ends
 * with both. */
#pragma once

#include "algos/recipe/recipe.h"

/* Set in the tags of the check's transfers, to tell them from the call's own. */
#define TUTTI_ARGCHECK_TAG ((uint64_t) 1 << (TUTTI_CHANNEL_SHIFT - 1))

extern const TuttiLimits tutti_argcheck_limits;

gboolean tutti_argcheck_applies (const TuttiCall *call);

/* Returns: the check of @call: a barrier if it has a root, or else a sum, in place, of the balances
 * below. */
TuttiCall tutti_argcheck_call (const TuttiCall *call);

/* Returns: (transfer full): the recipe of the check of @call. */
TuttiRecipe *tutti_argcheck_recipe (const TuttiTeam *team, const TuttiCall *call, GError **error);

/* Fills in this rank's @balances, two numbers a rank, if the check of @call has any. */
void tutti_argcheck_write (const TuttiCall *call, uint64_t *balances);

/* After the sum: fails if what one rank sends is not what another expects. */
gboolean tutti_argcheck_verify (const TuttiCall *call, const uint64_t *balances, GError **error);
