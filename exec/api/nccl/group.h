/* The program's own groups. The library only collects a group's calls, so a kernel between two
 * rounds would run too early. Calls are therefore held until the outermost group ends. */
#pragma once

#include "exec/api/nccl/call.h"
#include "exec/api/nccl/setup.h"

/* Returns: whether the thread's open group has taken a copy of @call. */
gboolean tutti_shim_group_hold (const TuttiShimCall *call);

/* Returns: whether it has taken over @setup, to start when it ends. */
gboolean tutti_shim_group_hold_setup (const TuttiShimSetup *setup);

/* The library destroys a communicator only when the group ends, so @comm must last until then. */
void tutti_shim_group_keep (TuttiShimComm *comm);

/* As in NCCL, an error inside a group is returned by its end too. Returns: @result. */
TuttiNcclResult tutti_shim_group_fail (TuttiNcclResult result);

/* Sorts a group's @calls, of which some are lowered. Each device keeps the program's order, with
 * two exceptions that prevent deadlock:
 *
 * - A communicator's sends and receives go together, after its collectives, as in NCCL. Ranks may
 *   list them anywhere in the group, and they may wait for each other.
 * - The calls of one collective on several ranks of this thread go together.
 *
 * Returns: (transfer full): for each call, the index after those that go together with it. */
int *tutti_shim_order (TuttiShimCall *calls, int n_calls);
