/* Executes calls on GPU memory for one rank of an existing ncclComm_t. A call goes either to the
 * library's own collective, or is lowered (algos/rounds/lower.h) to groups of its sends and
 * receives with one of our kernels between them.
 *
 * All functions leave the thread's current device as it was. As with an ncclComm_t, one thread at a
 * time may use a communicator. The library is that of tutti_nccl(); see tutti_nccl_use(). */
#pragma once

#include "algos/select/select.h"
#include "exec/gpu/loader.h"

typedef struct TuttiGpuCommunicator TuttiGpuCommunicator;

/* Returns: whether any call on @team could be lowered. If none can, a communicator takes no memory
 * on the GPU, and needs neither the driver nor the compiler. A call goes to the library unless the
 * plan, the choice asked for or a deterministic limit says otherwise. */
gboolean tutti_gpu_may_lower (const TuttiSelector *selector, const TuttiTeam *team);

/* Allocates the scratch and loads the kernels, so that no call has to. It talks to no other rank.
 * @comm must have finished initialising, and stays the caller's. @team and @selector are copied,
 * but their cluster and plan are borrowed. A target that is no GPU's becomes the loaded library.
 * @timeout bounds each wait for a non-blocking @comm, in seconds. */
TuttiGpuCommunicator *tutti_gpu_communicator_new (TuttiNcclComm comm, const TuttiTeam *team,
                                                  const TuttiSelector *selector, double timeout,
                                                  GError **error);

/* Waits up to the timeout for queued work, and leaves the GPU's memory allocated if that has not
 * ended. It does not use the ncclComm_t, so after a failure abort that first. Graphs that captured
 * a call must not be launched afterwards. */
void tutti_gpu_communicator_free (TuttiGpuCommunicator *communicator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiGpuCommunicator, tutti_gpu_communicator_free)

/* Any thread may call this before it aborts the ncclComm_t. Calls then start no further round, and
 * this waits up to a second until one that is being queued has let go of the ncclComm_t. */
void tutti_gpu_communicator_cancel (TuttiGpuCommunicator *communicator);

/* Tells whether @call is lowered, or goes to the library; all ranks get the same answer. The first
 * time this lowers the call, and after that it is a look-up that allocates nothing.
 * Returns: FALSE if the call is wrong, or the choice does not fit it. */
gboolean tutti_gpu_is_lowered (TuttiGpuCommunicator *communicator, const TuttiCall *call,
                               gboolean *is_lowered, GError **error);

typedef struct {
  TuttiGpuCommunicator *communicator;
  TuttiCall call; /* with the communicator's rank and size, and in_place as the buffers are */
  const void *input;
  void *output; /* for a barrier that goes to the library, one byte */
  TuttiNcclStream stream;
} TuttiGpuWork;

/* Queues @works on their streams, which may be capturing, and does not wait for the GPU. No group
 * of the library may be open in this thread. If any work is refused, none is queued.
 *
 * The works of one communicator go in order, and those of different ones advance together, so one
 * thread can drive several ranks. First comes one group with the library's works that precede each
 * communicator's first lowered one, then those lowered works, and so on.
 *
 * The library's errors come as TUTTI_ERROR_INPUT (invalid argument or usage), TUTTI_ERROR_LOST
 * (remote), TUTTI_ERROR_TIMEOUT or TUTTI_ERROR_SYSTEM. */
gboolean tutti_gpu_enqueue (const TuttiGpuWork *works, int n_works, GError **error);
