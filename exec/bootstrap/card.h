/* What every rank knows of every other: where it runs and how to reach it. */
#pragma once

#include "exec/os/socket.h"

typedef struct {
  uint64_t host;    /* equal for ranks that may share memory */
  uint64_t machine; /* equal for ranks that share processors, whatever their hosts are called */
  uint32_t process;
  uint16_t first_cpu, n_cpus;  /* that the rank may run on */
  TuttiAddress local, network; /* where it listens */
  TuttiAddress standby;        /* the same on its standby NIC; of length 0 without one */
  uint32_t rdma;               /* what its RDMA NICs can do, in the verbs transport's terms */
  int32_t numa_node;           /* that all its processors are on, or TUTTI_ANY_NODE */
} TuttiCard;

/* Fills in all but the addresses for the calling thread. @host_id names its host; NULL means
 * TUTTI_HOST_ID, or else this kernel and network namespace. */
TuttiCard tutti_card_of_caller (const char *host_id);

gboolean tutti_card_is_valid (const TuttiCard *card);

/* Returns: whether more ranks compete for the processors of @rank than there are. */
gboolean tutti_cards_oversubscribed (const TuttiCard *cards, int n_ranks, int rank);

/* Returns: whether its machine has other ranks, and all are bound to other processors. */
gboolean tutti_cards_bound_apart (const TuttiCard *cards, int n_ranks, int rank);
