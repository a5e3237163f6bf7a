/* What the files behind tutti/gpu.h share. They check the arguments, and leave the plan, the ranks'
 * agreement and the order of a group's calls to the code of libtutti-nccl. */
#pragma once

#include "exec/api/nccl/call.h"

/* That code's own, which nothing outside this library sees. */
TuttiNcclResult ncclGroupStart (void);
TuttiNcclResult ncclGroupEnd (void);
TuttiNcclResult ncclCommDestroy (TuttiNcclComm handle);
TuttiNcclResult ncclCommAbort (TuttiNcclComm handle);

/* This process has @n_devices of the @n_ranks, from @first_rank on. */
struct TuttiGpuComms {
  int n_ranks, first_rank, n_devices;
  int *devices;
  TuttiNcclComm *handles;
  TuttiGpuContext *contexts; /* NULL unless they come from tutti_gpu_comms_join() */
  gboolean is_ready;
  atomic_bool is_aborted;
};

/* init.c */

TuttiGpuComms *tutti_gpu_comms_new (const int *devices, int n_devices);
void tutti_gpu_comms_free (TuttiGpuComms *comms);

/* These two make the handles. The second takes over @comms if it fails. */
TuttiGpuStatus tutti_gpu_init_all (TuttiGpuComms *comms, double timeout);
TuttiGpuStatus tutti_gpu_init_ranks (TuttiGpuComms *comms, const TuttiGpuJoin *join);

/* submit.c */

/* The status for the @result of the shim's @function. */
TuttiGpuStatus tutti_gpu_status (const char *function, TuttiNcclResult result);

/* Makes @call, whose handle and stream are set here. Its `whole`, if any, is copied. */
TuttiGpuStatus tutti_gpu_submit (TuttiGpuRank rank, TuttiShimCall call);
