/* When a communicator is made, its ranks compare their plans and find their team. A thread of its
 * own does that for each, so that one of the program's threads may make several ranks, a
 * non-blocking communicator does not block, and a rank that never answers cannot hang the caller.
 */
#pragma once

#include "exec/api/nccl/comm.h"

#define TUTTI_SHIM_PAUSE_US 100

/* A communicator that the library has been asked for. */
typedef struct {
  TuttiShimComm *comm, *parent; /* owned; the second may be NULL */
  TuttiNcclComm *slot;          /* where the library writes the handle */
  TuttiShimComm *sibling;       /* owned: the parent's child that goes first, or NULL */
} TuttiShimSetup;

void tutti_shim_setup_clear (void *setup);

/* Follows the library's call that made the communicators, or ended their group, with @result. Waits
 * for them unless they are non-blocking. Returns: what the program gets. */
TuttiNcclResult tutti_shim_set_up (const TuttiShimSetup *setups, int n_setups,
                                   TuttiNcclResult result);

/* Compares the plans, and fills in what follows from them. All ranks fail if one does. */
gboolean tutti_shim_agree (TuttiShimComm *comm, GError **error);
