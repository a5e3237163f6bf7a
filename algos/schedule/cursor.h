/* A pass through a schedule: hands out operations as they become ready, in a fixed order. The
 * simulator and the engine share it, and so agree on what may run when. */
#pragma once

#include "algos/schedule/schedule.h"

typedef struct TuttiCursor TuttiCursor;

/* Borrows @schedule, which has one cursor at a time. */
TuttiCursor *tutti_cursor_new (TuttiSchedule *schedule);
void tutti_cursor_free (TuttiCursor *cursor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCursor, tutti_cursor_free)

/* Starts again. A pass through a kept schedule allocates nothing the second time. */
void tutti_cursor_rewind (TuttiCursor *cursor);

/* Returns: an operation that may start now, valid until it is completed; NULL if there is none.
 * Joins are completed here and never handed out. */
const TuttiOp *tutti_cursor_next (TuttiCursor *cursor);

void tutti_cursor_complete (TuttiCursor *cursor, const TuttiOp *op);

/* Fetches what follows @op into the cache, for a caller that takes turns with many cursors. */
void tutti_cursor_prefetch (TuttiCursor *cursor, const TuttiOp *op);

/* Returns: the first operation in flight that waits for @op, or NULL. */
const TuttiOp *tutti_cursor_waiter (TuttiCursor *cursor, const TuttiOp *op);

/* Hands out early the reduce that reads the target of @recv, if it waits for nothing else, so
 * that the two can be done as one. Complete it after @recv. Returns: NULL if it is not so. */
const TuttiOp *tutti_cursor_claim_reduce (TuttiCursor *cursor, const TuttiOp *recv);

/* Ask these two after tutti_cursor_next() gave NULL. */
gboolean tutti_cursor_finished (const TuttiCursor *cursor);
const GError *tutti_cursor_fault (const TuttiCursor *cursor);

/* The rank's hash of the operations passed so far. A job's hash is the sum over its ranks. */
uint64_t tutti_cursor_hash (const TuttiCursor *cursor);
