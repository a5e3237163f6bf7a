/* Lowers a schedule to what a GPU can do with the vendor's library: groups of its sends and
 * receives, with one kernel between two groups.
 *
 * The result is a schedule again, so that the checker, the simulator and the GPU's executor all
 * read the same rounds. Each of its loops is a kernel and then a group, either of which may be
 * missing. Each begins with a fence that says which it is and how many operations it holds:
 *
 * - A kernel holds reductions, copies and divisions, to be done as if in order.
 * - A group holds sends and plain receives of one contiguous piece each, none of which touches
 *   what another writes. Those between two ranks match in order. Only a barrier's are empty.
 *   The fence's tag numbers the group: it ascends, and is the same at both ends of a transfer.
 *
 * Strided messages and those of a recv-reduce pass through two staging buffers, which follow the
 * schedule's own scratch. */
#pragma once

#include "algos/call/request.h"
#include "algos/rounds/agree.h"

/* A kernel's launch holds about this many pieces of ranges; more take further launches. */
#define TUTTI_KERNEL_PIECES 256

/* Whether @recipe runs as rounds. The library's own collective does not. */
static inline gboolean
tutti_recipe_is_lowered (const TuttiRecipe *recipe)
{
  return recipe->choice.engine == TUTTI_ENGINE_ROUNDS;
}

/* The most scratch that a lowered schedule uses under @limits, with its staging buffers. */
static inline uint64_t
tutti_lowered_scratch_bytes (TuttiLimits limits)
{
  return limits.buffer_bytes + TUTTI_STAGING_ALIGNMENT + 2 * tutti_staging_bytes (limits);
}

/* Returns: (transfer full): the lowered schedule of a wanted @member. It borrows the recipe and
 * @reduced, which may be NULL. */
TuttiSchedule *tutti_lower_member (const TuttiRoundMember *member, const TuttiReducedForm *reduced);

/* Returns: (transfer full): all ranks of @team as members that have agreed. */
GArray *tutti_rounds_of_team (const TuttiRecipe *recipe, const TuttiTeam *team,
                              const TuttiCalls *calls, GError **error);

/* Returns: (transfer full): the lowered schedule of @call's rank, as a rank of a real job gets it.
 * This writes every rank's schedule, so keep the result for repeated calls. */
TuttiSchedule *tutti_lower (const TuttiRecipe *recipe, const TuttiCall *call, GError **error);
