/* A call that moves data, as the program made it. */
#pragma once

#include "exec/api/nccl/comm.h"

typedef enum {
  TUTTI_SHIM_ALLREDUCE,
  TUTTI_SHIM_REDUCE,
  TUTTI_SHIM_BROADCAST,
  TUTTI_SHIM_ALLGATHER,
  TUTTI_SHIM_REDUCESCATTER,
  TUTTI_SHIM_ALLTOALL,
  TUTTI_SHIM_RCCL_ALLTOALL,
  TUTTI_SHIM_SCATTER,
  TUTTI_SHIM_GATHER,
  TUTTI_SHIM_SEND,
  TUTTI_SHIM_RECV,
} TuttiShimFunction;

typedef struct {
  TuttiShimFunction function;
  const void *input;
  void *output;
  size_t count;
  TuttiNcclType type;
  TuttiNcclOp op;
  int peer; /* or the root */
  TuttiNcclComm handle;
  TuttiNcclStream stream;
  TuttiShimComm *comm; /* NULL for a handle that we do not know */
  gboolean is_lowered;
  const TuttiCall *whole; /* from libtutti-gpu, in place of the function and its arguments */
} TuttiShimCall;

static inline gboolean
tutti_shim_is_message (const TuttiShimCall *call)
{
  return call->function == TUTTI_SHIM_SEND || call->function == TUTTI_SHIM_RECV;
}

const char *tutti_shim_call_name (const TuttiShimCall *call);

/* @type is not one of the 8-bit floats. */
TuttiDtype tutti_shim_dtype (TuttiNcclType type);

/* Lowers @call, hands it to the library, or holds it until the thread's group ends. */
TuttiNcclResult tutti_shim_submit (TuttiShimCall call);

/* Gives the nearest of tutti's calls, without the blocks of one that is a sendrecv.
 * Returns: whether it is the same call. */
gboolean tutti_shim_translate (const TuttiShimCall *call, TuttiCall *translated);

/* Returns: the plan's entry for a call that translates exactly, or NULL. */
const TuttiPlanEntry *tutti_shim_entry (const TuttiShimComm *comm, const TuttiCall *call);

/* Hands @call to the library. */
TuttiNcclResult tutti_shim_pass (const TuttiShimCall *call);

/* Queues lowered @calls, which are one collective on ranks of this thread. */
TuttiNcclResult tutti_shim_lower (const TuttiShimCall *calls, int n_calls);

/* Sets the recorder of @comm. @is_alone tells that no other of its ranks is in this process. */
gboolean tutti_shim_begin_recording (TuttiShimComm *comm, gboolean is_alone, GError **error);
void tutti_shim_flush_recording (const TuttiShimComm *comm);

/* Records and logs @calls, which were queued together from the time @start, where that is asked. */
void tutti_shim_report (const TuttiShimCall *calls, int n_calls, double start);

static inline gboolean
tutti_shim_reports (const TuttiShimComm *comm)
{
  return comm != NULL && (comm->recorder != NULL || comm->settings.logs);
}
