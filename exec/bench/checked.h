/* One rank's buffers for a call whose every element is checked. */
#pragma once

#include "algos/call/request.h"
#include "exec/engine/engine.h"

/* Where the buffers come from. */
typedef struct {
  void *(*allocate) (size_t bytes); /* NULL on failure */
  void (*release) (void *memory, size_t bytes);
} TuttiAllocator;

/* Plain malloc(), and memory of the kind that other processes can map. */
extern const TuttiAllocator tutti_malloc_allocator, tutti_shared_allocator;

typedef struct TuttiCheckedBuffers TuttiCheckedBuffers;

/* Returns: the bytes of the buffers. */
uint64_t tutti_checked_bytes (const TuttiCall *call, uint64_t scratch_bytes);

/* Borrows @calls. */
TuttiCheckedBuffers *tutti_checked_new (const TuttiCalls *calls, int rank, uint64_t scratch_bytes,
                                        const TuttiAllocator *allocator, GError **error);
void tutti_checked_free (TuttiCheckedBuffers *checked);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCheckedBuffers, tutti_checked_free)

const TuttiBuffers *tutti_checked_get (const TuttiCheckedBuffers *checked);

/* Fills the input with the pattern @seed, which all ranks must share, and poisons the rest. */
void tutti_checked_arm (TuttiCheckedBuffers *checked, uint64_t seed);

/* After one call, counts the elements that are not as they should be: in the output, in the input,
 * in gaps between blocks, and in the guards on both sides of each buffer. */
uint64_t tutti_checked_wrong (const TuttiCheckedBuffers *checked);
