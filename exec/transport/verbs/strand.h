/* A reliable connection from one NIC to one of the peer's: a queue pair with its completion queue.
 * All that it carries are RDMA writes. One with an immediate value tells that to the receiver. */
#pragma once

#include "exec/transport/core/path.h"
#include "exec/transport/verbs/choice.h"
#include "exec/transport/verbs/nic.h"

/* The most requests of one post, and completions of one poll. */
#define TUTTI_STRAND_BATCH 16

/* What the other end of a strand must know. It travels between ranks. */
typedef struct {
  uint32_t queue_pair, first_packet, ring_key;
} TuttiStrandCard;

/* A place in registered memory, here or at the peer. */
typedef struct {
  uint64_t address;
  uint32_t key;
} TuttiPlace;

typedef struct {
  TuttiNic *nic;
  TuttiNicPair pair;
  TuttiPort peer_port;
  TuttiStrandCard own, peer;
  struct ibv_mr *rings;
  struct ibv_cq *completions;
  struct ibv_qp *queues;
  uint32_t depth, max_inline;
  GError *fault; /* the first; after it the strand takes nothing */
  gboolean is_armed;

  /* Requests are numbered from 1. All up to a completed one are complete. */
  uint64_t n_queued, n_signalled, n_completed;
  int n_unposted;
  gboolean must_signal; /* an unposted request reads memory that someone waits for */
  struct ibv_send_wr requests[TUTTI_STRAND_BATCH];
  struct ibv_sge pieces[TUTTI_STRAND_BATCH];

  uint64_t n_completed_then;
  double still_since; /* 0 while nothing is awaited */
} TuttiStrand;

/* Fill in the NIC, the pair and the peer's port first. The events of the NIC's completion channel
 * come with @context. Close it afterwards, even on failure. */
gboolean tutti_strand_open (TuttiStrand *strand, void *rings, size_t bytes, void *context,
                            GError **error);

/* A failure becomes the strand's fault. */
void tutti_strand_connect (TuttiStrand *strand, const TuttiStrandCard *peer, const TuttiPath *path);

/* From now on nothing more arrives. What has arrived can still be polled. */
void tutti_strand_stop (TuttiStrand *strand);
void tutti_strand_close (TuttiStrand *strand);

gboolean tutti_strand_has_room (const TuttiStrand *strand, int n_requests);

/* Queues a write, which needs room. @immediate may be NULL. Returns: the request after whose
 * completion @source is free again, or 0 if it is so after the next post. */
uint64_t tutti_strand_write (TuttiStrand *strand, TuttiPlace source, TuttiPlace target,
                             uint32_t length, const uint32_t *immediate);
void tutti_strand_post (TuttiStrand *strand);

/* Takes one batch of completions, and tells @hear each immediate value. Returns: how many. */
int tutti_strand_poll (TuttiStrand *strand, void (*hear) (void *data, uint32_t immediate),
                       void *data);

/* Asks for one event on the NIC's channel. Poll afterwards, for what came before. */
void tutti_strand_arm (TuttiStrand *strand);

/* Posts an empty write that asks for a completion. The peer's NIC answers it by itself. */
void tutti_strand_probe (TuttiStrand *strand);

/* Makes sure that a completion will show all writes done, and finds fault if none comes for
 * @patience seconds. Returns: whether some are still to complete. */
gboolean tutti_strand_watch (TuttiStrand *strand, double now, double patience);
