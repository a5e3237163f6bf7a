/* One rank's buffers for a call whose every element is checked. */
#pragma once

#include "algos/call/request.h"
#include "exec/engine/engine.h"

typedef struct TuttiCheckedBuffers TuttiCheckedBuffers;

/* Returns: the bytes of the buffers. */
uint64_t tutti_checked_bytes (const TuttiCall *call, uint64_t scratch_bytes);

/* The same for the input or the output alone. In place, the inner one needs none of its own. */
uint64_t tutti_checked_own_bytes (const TuttiCall *call, TuttiBuffer buffer);

/* Borrows @calls. With @is_shared the memory is of the kind that other processes can map. */
TuttiCheckedBuffers *tutti_checked_new (const TuttiCalls *calls, int rank, uint64_t scratch_bytes,
                                        gboolean is_shared, GError **error);
void tutti_checked_free (TuttiCheckedBuffers *checked);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCheckedBuffers, tutti_checked_free)

const TuttiBuffers *tutti_checked_get (const TuttiCheckedBuffers *checked);

/* Fills the input with the pattern @seed, which all ranks must share, and poisons the rest. */
void tutti_checked_arm (TuttiCheckedBuffers *checked, uint64_t seed);

/* After one call, counts the elements that are not as they should be: in the output, in the input,
 * in gaps between blocks, and in the guards on both sides of each buffer. */
uint64_t tutti_checked_wrong (const TuttiCheckedBuffers *checked);
