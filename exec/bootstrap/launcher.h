/* Finds the rendezvous in the environment that a launcher gives its ranks: RANK and WORLD_SIZE
 * (torchrun, tutti launch, a script), Open MPI's or MPICH's mpirun, or Slurm's srun. */
#pragma once

#include "exec/bootstrap/rendezvous.h"

/* Where nothing names a port, the job's @identity picks one, below those that the kernel hands out.
 */
#define TUTTI_PORT_FROM(identity) (20000 + (int) ((identity) % 12000))

typedef struct {
  TuttiRendezvous rendezvous; /* without a token or a timeout */
  const char *job;            /* the launcher's id of it, for tutti_job_token(); or NULL */
} TuttiLaunch;

/* Returns: whether a launcher started this process as a rank. */
gboolean tutti_is_launched (void);

/* Returns: whether one did, and shows that all ranks of the job are on this machine. */
gboolean tutti_launch_is_on_one_machine (void);

/* Gives the rank and their number alone: 0 of 1 without a launcher. */
gboolean tutti_launch_rank (int *rank, int *n_ranks, GError **error);

gboolean tutti_launch_read (TuttiLaunch *launch, GError **error);

/* Fails if `tutti launch` reports that one of its ranks has failed, and a job of @n_ranks needs
 * them all. Nobody else can know of a rank that died before it ever called. */
gboolean tutti_launch_check (int n_ranks, GError **error);
