/* The run time's entry header: communicators, streams and groups of calls, for any interface.
 *
 * A rank makes a device, then a communicator through an initialiser, and a stream. It gives each
 * call to tutti_group_order(), and waits on the stream. tests/exec/test_runtime.c does just that.
 * The calls between the start and the end of a group start together. */
#pragma once

#include "exec/runtime/blocking-call.h"
#include "exec/runtime/operation.h"

/* Groups belong to the calling thread, and nest. The outermost end makes the calls, and gives the
 * first failure. */
void tutti_group_start (void);
gboolean tutti_group_end (GError **error);
gboolean tutti_group_is_open (void);

/* These record the call in the thread's group, or without one make it. The first takes what the
 * initialiser's bootstrap holds. */
gboolean tutti_group_initialise (TuttiInitialiser *initialiser, GError **error);
gboolean tutti_group_order (const TuttiOrder *order, GError **error);
gboolean tutti_group_blocking_call (const TuttiBlockingCall *call, GError **error);
gboolean tutti_group_destroy (const char *name, TuttiCommunicator *comm, GError **error);
