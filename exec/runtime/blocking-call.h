/* Calls that block until all ranks have made them. One thread may make them for several ranks, so
 * those of a group run on threads of their own. */
#pragma once

#include "exec/runtime/communicator.h"

/* A call that makes a communicator. It owns all that it reads. */
typedef struct {
  TuttiDevice *device;
  TuttiBootstrap bootstrap;
  TuttiCommConfig config;
  void **result; /* gets the TuttiCommunicator */
} TuttiInitialiser;

/* Blocks until all ranks have come, and clears the bootstrap. */
gboolean tutti_initialiser_run (TuttiInitialiser *initialiser, GError **error);

/* Runs an array of TuttiInitialiser at once. If one fails, none is kept. */
gboolean tutti_initialisers_run (GArray *initialisers, GError **error);

/* Any other, such as the registration of a window. */
typedef struct TuttiBlockingCall TuttiBlockingCall;

struct TuttiBlockingCall {
  const char *name; /* of the public function */
  TuttiCommunicator *comm;
  gboolean (*run) (const TuttiBlockingCall *call, GError **error); /* on any thread */
  /* The rest are for run(). */
  void *subject;
  size_t bytes;
  void **result;
};

/* Runs an array of TuttiBlockingCall: each communicator's in order, and the communicators at once.
 */
gboolean tutti_blocking_calls_run (const GArray *calls, GError **error);

/* Takes *@failure, if it is set. The first goes to @first, and later ones to standard error. */
void tutti_keep_first_error (GError **first, GError **failure);
