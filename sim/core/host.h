/* The model of a host's processors. A rank's one thread copies, reduces and handles both ends of
 * its transfers, so all of that shares its time, and the ranks of a node share its cores. Data that
 * has left the caches since its last use costs a refill. */
#pragma once

#include "sim/core/world-private.h"

/* Work is in seconds of one processor. Fills in the two @hops that it passes. */
void tutti_host_place (TuttiWorld *world, int device, TuttiHop *hops);

/* Returns: the most that a transfer with @end's peer may have without a ready signal. */
double tutti_host_eager_bytes (TuttiActiveOp end);

/* Returns: the work of @end, whose data is in the caches from now on. */
double tutti_host_work (TuttiActiveOp end);

/* Sends @transfer off with @depart, and calls @arrive once it has been both handled and carried.
 * The receiver's work is part of that, unless the transfer is eager. */
void tutti_host_send (TuttiTransfer *transfer, TuttiTransferFunc depart, TuttiTransferFunc arrive);

/* The network has carried such a transfer. */
void tutti_host_carried (TuttiTransfer *transfer);
