/* The part of a call that blocks until all ranks have made it, such as registering a window. */
#pragma once

#include "exec/api/communicator.h"

typedef struct TuttiBlockingCall TuttiBlockingCall;

struct TuttiBlockingCall {
  const char *name; /* of the public function */
  TuttiCommunicator *comm;
  HcclResult (*run) (const TuttiBlockingCall *call); /* on any thread */
  /* The rest are for run(). */
  void *subject;
  size_t bytes;
  void **result;
};

/* Runs an array of TuttiBlockingCall: each communicator's in order, on a thread of their own.
 * Returns: the first failure. */
HcclResult tutti_blocking_calls_run (const GArray *calls);
