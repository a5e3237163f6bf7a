/* A reliable connection from one NIC to one of the peer's: a queue pair with its completion queue.
 * All that it carries are RDMA writes. One with an immediate value tells that to the receiver. */
#pragma once

#include "exec/transport/core/path.h"
#include "exec/transport/verbs/choice.h"
#include "exec/transport/verbs/nic.h"

/* The most requests of one post, and completions of one poll. */
#define TUTTI_QP_BATCH 16

/* What the other end of a queue pair must know. It travels between ranks. */
typedef struct {
  uint32_t queue_pair, first_packet, ring_key;
} TuttiQueuePairInfo;

/* A place in registered memory, here or at the peer. */
typedef struct {
  uint64_t address;
  uint32_t key;
} TuttiRdmaAddress;

typedef struct {
  TuttiNic *nic;
  TuttiNicPair pair;
  TuttiPort peer_port;
  TuttiQueuePairInfo own, peer;
  struct ibv_mr *rings;
  struct ibv_cq *completions;
  struct ibv_qp *queues;
  uint32_t depth, max_inline;
  GError *fault; /* the first; after it the queue pair takes nothing */
  gboolean is_armed;

  /* Requests are numbered from 1. All up to a completed one are complete. */
  uint64_t n_queued, n_signalled, n_completed;
  int n_unposted;
  gboolean must_signal; /* an unposted request reads memory that someone waits for */
  struct ibv_send_wr requests[TUTTI_QP_BATCH];
  struct ibv_sge pieces[TUTTI_QP_BATCH];

  uint64_t n_completed_then;
  double still_since; /* 0 while nothing is awaited */
} TuttiQueuePair;

/* Fill in the NIC, the pair and the peer's port first. The events of the NIC's completion channel
 * come with @context. Close it afterwards, even on failure. */
gboolean tutti_qp_open (TuttiQueuePair *qp, void *rings, size_t bytes, void *context,
                        GError **error);

/* A failure becomes the queue pair's fault. */
void tutti_qp_connect (TuttiQueuePair *qp, const TuttiQueuePairInfo *peer, const TuttiPath *path);

/* From now on nothing more arrives. What has arrived can still be polled. */
void tutti_qp_stop (TuttiQueuePair *qp);
void tutti_qp_close (TuttiQueuePair *qp);

gboolean tutti_qp_has_room (const TuttiQueuePair *qp, int n_requests);

/* Queues a write, which needs room. @immediate may be NULL. Returns: the request after whose
 * completion @source is free again, or 0 if it is so after the next post. */
uint64_t tutti_qp_write (TuttiQueuePair *qp, TuttiRdmaAddress source, TuttiRdmaAddress target,
                         uint32_t length, const uint32_t *immediate);
void tutti_qp_post (TuttiQueuePair *qp);

/* Takes one batch of completions, and tells @on_receive each immediate value. Returns: how many. */
int tutti_qp_poll (TuttiQueuePair *qp, void (*on_receive) (void *data, uint32_t immediate),
                   void *data);

/* Asks for one event on the NIC's channel. Poll afterwards, for what came before. */
void tutti_qp_arm (TuttiQueuePair *qp);

/* Posts an empty write that asks for a completion. The peer's NIC answers it by itself. */
void tutti_qp_probe (TuttiQueuePair *qp);

/* Makes sure that a completion will show all writes done, and finds fault if none comes for
 * @patience seconds. Returns: whether some are still to complete. */
gboolean tutti_qp_watch (TuttiQueuePair *qp, double now, double patience);
