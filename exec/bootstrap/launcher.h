/* Finds the rendezvous in the environment that a launcher gives its ranks: RANK and WORLD_SIZE
 * (torchrun, tutti launch, a script), Open MPI's or MPICH's mpirun, or Slurm's srun. */
#pragma once

#include "exec/bootstrap/join.h"

typedef struct {
  TuttiRendezvous rendezvous; /* without a timeout; its strings last as long as the process */
  gboolean is_open;           /* has no secret token, and listens on a network */
} TuttiLaunch;

/* Returns: whether a launcher started this process as a rank. */
gboolean tutti_is_launched (void);

/* Gives the rank and their number alone: 0 of 1 without a launcher. */
gboolean tutti_launch_rank (int *rank, int *n_ranks, GError **error);

gboolean tutti_launch_read (TuttiLaunch *launch, GError **error);

/* Fails if `tutti launch` reports that one of its ranks has failed, and a job of @n_ranks needs
 * them all. Nobody else can know of a rank that died before it ever called. */
gboolean tutti_launch_check (int n_ranks, GError **error);

/* Returns: (transfer full): the first host of a Slurm list such as "gpu[03-05,09],login". */
char *tutti_first_listed_host (const char *list);
