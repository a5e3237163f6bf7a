/* Additions of libhccl to HCCL's interface, for programs that a launcher starts. */
#ifndef TUTTI_JOB_H
#define TUTTI_JOB_H

#include "../hccl/hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Makes hccl_world_group from RANK_TABLE_FILE and RANK_ID, or without a table from the variables of
 * torchrun, mpirun or srun. It sets the thread's device: the table's, or else 0 if it has none. */
HcclResult tutti_job_join (HcclComm *comm);

/* As HcclGetRootInfo(), for a root info that strangers may read on its way to the ranks. A rank
 * needs the job's TUTTI_TOKEN as well, or else the user's own secret. */
HcclResult tutti_job_root_info (HcclRootInfo *info);

/* Gives the caller's index among those of @comm's ranks that share its host, and their number. */
HcclResult tutti_job_local_rank (HcclComm comm, uint32_t *local_rank, uint32_t *local_size);

/* As MPI_Iprobe(), for all ranks at once. Sets @is_sending[r] to 1 if rank r waits in an HcclSend()
 * to the caller whose HcclRecv() has not started, and else to 0. Fails if @comm has lost a rank. */
HcclResult tutti_job_probe (HcclComm comm, uint8_t *is_sending);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
