/* Where a rank finds its job, and what it has once it has joined. */
#pragma once

#include "exec/bootstrap/message.h"

/* Strings are borrowed, and may be NULL. */
typedef struct {
  int rank, n_ranks;
  TuttiAddress server;
  gboolean one_machine; /* known to be so: a loopback address then means loopback only */
  const char *token;
  const char *terms;     /* a short text that must be the same on all ranks */
  const char *host_id;   /* see tutti_card_of_caller() */
  TuttiAddress address;  /* to listen on; with length 0, one beside the server */
  TuttiAddress standby;  /* of its standby NIC; with length 0, TUTTI_STANDBY_NICS or none */
  uint32_t rdma;         /* for the card; the engine fills it in */
  double timeout;        /* seconds for all ranks to join */
  gboolean server_is_up; /* it was before the address was given out, so its absence is its loss */
} TuttiRendezvous;

/* Whoever takes a descriptor from it leaves -1. */
typedef struct {
  TuttiCard *cards;
  uint8_t secret[TUTTI_SECRET_BYTES]; /* of this job alone; opens the ranks' listeners */
  int server_rank;                    /* whose process holds the server, or -1 */
  int control, local_listen_fd, network_listen_fd;
} TuttiMembership;

static inline void
tutti_membership_clear (TuttiMembership *membership)
{
  g_clear_pointer (&membership->cards, g_free);
  tutti_close (&membership->control);
  tutti_close (&membership->local_listen_fd);
  tutti_close (&membership->network_listen_fd);
}
