/* Arithmetic on buffers. Results have the same bits on every processor:
 *
 * - Sources are combined from the left. An average is summed; tutti_divide() finishes it.
 * - Integers wrap.
 * - fp16 and bf16 are computed in fp32 across all sources, and rounded once to nearest even.
 * - min and max give NaN if any source is NaN, and the leftmost of equals, such as 0 and -0.
 * - Every NaN computed is the positive quiet NaN without a payload.
 *
 * Pointers need no alignment, and may be NULL for a count of 0. A target is apart from each
 * source, or exactly that source. */
#pragma once

#include "base/core/types.h"
#include "exec/kernels/half.h"

#include <stdbool.h>

/* @divisor is positive. Integers truncate towards zero. */
void tutti_divide (TuttiDtype dtype, void *target, const void *source, size_t count, int divisor);

/* Returns: whether a buffer of @bytes stays in the processor's cache, beside its sources. */
bool tutti_fits_cache (size_t bytes);

/* The next two write part of an output of @whole_bytes. If that does not fit the
 * cache they write past the cache, which saves reading the target first. Give 0 for a target that
 * is about to be read again, such as a ring or a piece that will be sent on. A reduction has at
 * least one source, and copies a single one as it is. */
void tutti_reduce_part (TuttiDtype dtype, TuttiRedop redop, void *target,
                        const void *const *sources, int n_sources, size_t count,
                        size_t whole_bytes);
void tutti_copy_part (void *target, const void *source, size_t bytes, size_t whole_bytes);

/* Neither takes NULL. They are the same where the processor has no stores past the cache. */
void tutti_copy (void *target, const void *source, size_t bytes);
void tutti_copy_past_cache (void *target, const void *source, size_t bytes);
