/* Lowering a call takes the host about 100 us for each rank, far longer than the call runs. That
 * pays only if the call is repeated, so a communicator may lower only so many new sizes. The
 * answers follow from the calls' order and from what all ranks have in common, so all get the same.
 */
#pragma once

#include "algos/call/call.h"

typedef struct TuttiAllowance TuttiAllowance;

TuttiAllowance *tutti_allowance_new (int n_ranks);
void tutti_allowance_free (TuttiAllowance *allowance);

/* Counts @call, whose size all ranks must know. Returns: whether to lower it. */
gboolean tutti_allowance_admits (TuttiAllowance *allowance, const TuttiCall *call);
