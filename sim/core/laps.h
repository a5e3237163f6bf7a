/* Jumps over the steps of a ring that a reduced schedule leaves out.
 *
 * The written steps show how long each hop takes. When all members have reached the last of them,
 * which stands for the rest, every hop becomes one long flow. The flows last as long as the slices
 * need for their remaining hops, or longer if shared or slow links hold them back. One hop that is
 * held back starves all others, so the whole ring ends together. */
#pragma once

#include "sim/core/world-private.h"

/* Adds @seconds to the time that the ring of @end takes for its written steps. */
void tutti_lap_measure (TuttiActiveOp end, double seconds);

/* Takes over a last step whose two ends are posted. It arrives when its whole ring has ended. */
void tutti_lap_join (TuttiTransfer *transfer);
