/* How a rank joins its job: one connection to the hub, which gives it all the ranks' cards. */
#pragma once

#include "exec/bootstrap/notice.h"

/* Strings are borrowed, and may be NULL. */
typedef struct {
  int rank, n_ranks;
  TuttiAddress hub;
  gboolean one_machine; /* known to be so: a loopback address then means loopback only */
  const char *token;
  const char *terms;    /* a short text that must be the same on all ranks */
  const char *host_id;  /* see tutti_card_of_caller() */
  TuttiAddress address; /* to listen on; with length 0, one beside the hub */
  TuttiAddress standby; /* of its standby NIC; with length 0, TUTTI_STANDBY_NICS or none */
  uint32_t rdma;        /* for the card; the engine fills it in */
  double timeout;       /* seconds for all ranks to join */
  gboolean hub_is_up;   /* it was before the address was given out, so its absence is its loss */
} TuttiRendezvous;

/* Whoever takes a descriptor from it leaves -1. */
typedef struct {
  TuttiCard *cards;
  uint8_t secret[TUTTI_SECRET_BYTES]; /* of this job alone; opens the ranks' doors */
  int hub_rank;                       /* whose process holds the hub, or -1 */
  int control, local_listener, network_listener;
} TuttiMembership;

/* Blocks until all ranks have joined. Clear @membership afterwards, even on failure. */
gboolean tutti_join (const TuttiRendezvous *rendezvous, TuttiMembership *membership,
                     GError **error);
void tutti_membership_clear (TuttiMembership *membership);

/* Returns: a socket for tutti_hub_new() that the other ranks reach at the rendezvous, or -1. */
int tutti_rendezvous_listen (const TuttiRendezvous *rendezvous, GError **error);
