/* A transport carries frames between two ranks, in order, through an endpoint. It knows nothing of
 * collectives, and none of its operations blocks, except that closing may linger.
 *
 * Every endpoint starts from a connected, authenticated socket, over which the two ends may
 * exchange whatever else they need. A transport need not copy: it may keep a payload until it
 * reports it returned, and it may put a payload straight at its destination and deliver the header
 * alone. */
#pragma once

#include "exec/bootstrap/card.h"
#include "exec/os/poller.h"
#include "exec/protocol/frame.h"
#include "exec/transport/core/path.h"
#include "topologies/cluster/host.h"

#include <sys/uio.h>

/* The most pieces of one payload. */
#define TUTTI_MAX_PIECES 64

typedef struct TuttiTransport TuttiTransport;
typedef struct TuttiRdma TuttiRdma;

/* What an endpoint tells its owner, from poll(), write() or its watches. None calls back into it.
 */
typedef struct {
  /* @frame has passed tutti_frame_parse(). @payload lasts for this call, and is NULL if it lies at
   * its destination already. Returns: whether the owner waits for more; if not, frames may stay in
   * the endpoint until the next poll(). */
  gboolean (*deliver) (void *owner, const TuttiFrame *frame, const void *payload);
  /* Returns: where the payload of @frame belongs, or NULL if it must be delivered. The answer
   * holds only until the endpoint returns to its caller. For a CTS that is being written, it is the
   * place of the whole message, and holds until that is delivered or the endpoint is to reclaim().
   */
  void *(*destination) (void *owner, const TuttiFrame *frame);
  /* The oldest borrowed payload is needed no longer. */
  void (*returned) (void *owner);
  /* Returns: whether the calls of the communicator @comm have failed. */
  gboolean (*has_failed) (void *owner, uint32_t comm);
  /* The peer has taken back the payload of @frame, before it was delivered or meanwhile. */
  void (*cancelled) (void *owner, const TuttiFrame *frame);
  /* From now on the frames travel by the transport @other. */
  void (*fell_back) (void *owner, const TuttiTransport *other);
  /* All that will ever arrive has been delivered. Takes @reason, which is NULL if the peer closed
   * its end. */
  void (*ended) (void *owner, GError *reason);
} TuttiEndpointEvents;

typedef struct {
  int fd;
  gboolean dialled;        /* by this end */
  int host_ranks;          /* of the job on this host, which share its memory */
  gboolean oversubscribed; /* this end sleeps as soon as it is idle */
  const TuttiPath *path;   /* lasts as long as the endpoint */
  int peer;                /* its rank, for messages */
  TuttiRdma *rdma;         /* NULL if this rank has none */
  TuttiPoller *poller;
  const TuttiEndpointEvents *events;
  void *owner;
} TuttiEndpointSetup;

/* Each transport's own endpoint starts with this. */
typedef struct {
  size_t fragment; /* the largest payload: a multiple of 64, at least the eager size */
  TuttiEndpointSetup setup;
  gboolean is_distant; /* the ends share memory but no cache, as far as is known */
} TuttiEndpoint;

typedef enum {
  TUTTI_WRITE_FULL,     /* nothing was taken; try again later */
  TUTTI_WRITE_DONE,     /* the payload is needed no longer */
  TUTTI_WRITE_BORROWED, /* the payload is needed until it is returned */
  TUTTI_WRITE_UNFIT,    /* from expose() alone: nothing was taken, and write() must be used */
} TuttiWriteResult;

struct TuttiTransport {
  const char *name;
  gboolean local; /* starts from a Unix socket, not from TCP */
  gboolean
      simplex; /* DATA needs an endpoint for each direction, apart from that of the other frames */
  size_t eager_bytes; /* TUTTI_EAGER_BYTES, or more where a ready signal is dear */
  gboolean (*joins) (const TuttiCard *a, const TuttiCard *b);

  /* Takes over the setup's socket, even on failure. */
  TuttiEndpoint *(*open) (const TuttiEndpointSetup *setup, GError **error);
  /* Until @deadline, waits for what was written to be safe from the closing. */
  void (*close) (TuttiEndpoint *endpoint, double deadline);

  /* The @pieces hold the frame's length in all. */
  TuttiWriteResult (*write) (TuttiEndpoint *endpoint, const TuttiFrame *frame,
                             const struct iovec *pieces, int n_pieces);

  /* Those below may be NULL. */

  /* Fails with the reason if this machine cannot have the transport. */
  gboolean (*exists) (GError **error);
  /* As write(), for a payload of up to TUTTI_MAX_FRAGMENT that the peer reads where it lies. */
  TuttiWriteResult (*expose) (TuttiEndpoint *endpoint, const TuttiFrame *frame, struct iovec piece);
  /* Lets go of the borrowed payloads of failed calls now, even if it reports them later. */
  void (*reclaim) (TuttiEndpoint *endpoint);
  /* Delivers what has come, without a system call. Returns: whether anything had. Without it the
   * endpoint lives on its watches alone. */
  gboolean (*poll) (TuttiEndpoint *endpoint);
  /* Does now what the endpoint's watch would. Returns: whether any byte moved. */
  gboolean (*read) (TuttiEndpoint *endpoint);
  /* Follows a batch of writes and polls, and makes sure that the peer learns of them. */
  void (*flush) (TuttiEndpoint *endpoint);
  /* Says that the owner is about to sleep in the poller, or has woken. Once it is @asleep, a watch
   * fires for whatever a last poll() and write() do not find. Unless the owner is oversubscribed,
   * it must look once more after a short sleep, since it may miss what was written just then. */
  void (*arm) (TuttiEndpoint *endpoint, gboolean asleep);

  /* A transport that is not local has the first, and either the second or the last two. */
  gboolean (*has_standby) (const TuttiCard *card);
  /* The setup's path has changed. */
  void (*reroute) (TuttiEndpoint *endpoint);
  /* Takes over @fd, even on failure, in place of the endpoint's socket. Both ends do so, the one
   * that dialled first and only while it is not moving. No frame is lost. */
  gboolean (*move) (TuttiEndpoint *endpoint, int fd, GError **error);
  gboolean (*is_moving) (const TuttiEndpoint *endpoint);
};

extern const TuttiTransport tutti_shm_transport, tutti_verbs_transport, tutti_tcp_transport;

/* In order of preference, and ending with NULL. */
extern const TuttiTransport *const tutti_transports[];

/* @name is a transport's, or "auto", for which @transport becomes NULL. */
gboolean tutti_transport_find (const char *name, const TuttiTransport **transport, GError **error);

/* Returns: @wanted, or for NULL the best there is, if it joins the two ranks; else NULL. */
const TuttiTransport *tutti_transport_between (const TuttiTransport *wanted, const TuttiCard *a,
                                               const TuttiCard *b);
