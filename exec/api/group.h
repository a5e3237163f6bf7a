/* Calls that start together: those between HcclGroupStart and HcclGroupEnd, or those of a batch. */
#pragma once

#include "exec/api/blocking-call.h"
#include "exec/api/operation.h"

/* A call that makes a communicator. It runs on any thread, and owns all that it reads. */
typedef struct {
  TuttiDevice *device;
  TuttiBootstrap bootstrap;
  TuttiSettings settings;
  HcclComm *result;
} TuttiInitialiser;

/* hccl-init.c. Blocks until all ranks have come, and clears the bootstrap. */
HcclResult tutti_initialiser_run (TuttiInitialiser *initialiser);

/* Runs each of an array of TuttiInitialiser on a thread of its own. If one fails, none is kept. */
HcclResult tutti_initialisers_run (GArray *initialisers);

gboolean tutti_group_is_open (void);

/* These record the call in the thread's group, or without one make it. The first takes what the
 * initialiser's bootstrap holds. */
HcclResult tutti_group_initialise (TuttiInitialiser *initialiser);
HcclResult tutti_group_order (const TuttiOrder *order);
HcclResult tutti_group_blocking_call (const TuttiBlockingCall *call);
HcclResult tutti_group_destroy (HcclComm comm);
