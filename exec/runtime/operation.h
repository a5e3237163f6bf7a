/* Calls on their way through a stream. Every call of every operator passes tutti_order_submit(). */
#pragma once

#include "exec/runtime/communicator.h"

/* A call with checked arguments. A sendrecv has one block. */
typedef struct {
  const char *name; /* of the public function */
  TuttiCommunicator *comm;
  TuttiStream *stream;
  TuttiCall call; /* its blocks are borrowed */
  const void *input;
  void *output;
  TuttiFloat8 float8;
  uint32_t n_skipped; /* the communicator's, when the call was made */
  gboolean is_placed;
  gboolean is_internal;
  gboolean overlaps; /* the buffers do, but not as in a call in place */
} TuttiOrder;

/* Takes the device's lock. Orders with the same @batch, other than 0, do not wait for each other.
 */
gboolean tutti_order_submit (const TuttiOrder *order, uint64_t batch, GError **error);

/* Blocks until each rank's @bytes at @own are in @all, behind the calls made before. */
gboolean tutti_communicator_gather (const char *name, TuttiCommunicator *comm, const void *own,
                                    void *all, size_t bytes, GError **error);
gboolean tutti_communicator_barrier (const char *name, TuttiCommunicator *comm, GError **error);
