/* The verbs transport.
 *
 *   discovery.c   finds the rank's NICs    endpoint.c     the transport's operations
 *   rdma.c        their events, the tick   stream.c       records, their order and their credit
 *   choice.c      shares and pairs NICs    remote-keys.c  writes straight into a destination
 *   nic.c         one port                 wireup.c       connects queue pairs, and reconnects them
 *   queue-pair.c  one reliable connection  out-of-band.c  messages over the endpoint's socket
 *
 * A frame travels as a numbered record. The sender builds it in its outgoing ring, and writes it
 * over any queue pair to the same place of the peer's incoming ring. The immediate value gives the
 * number and the place. The receiver delivers records in their order and acknowledges them, which
 * frees their place: the credit. A payload may bypass either ring, but has its place in both even
 * so.
 *
 * Whatever disturbs the queue pairs (a failure, a NIC switch, a failed call) has one answer: both
 * ends destroy them all, and connect new ones over the socket. Records that were not acknowledged
 * cross the socket too, and the receiver drops those that it has. Since the old queue pairs are
 * gone by then, no late write can land in memory that has been given back.
 *
 * A pair of NICs may be on different fabrics, so its first write is a probe, with little time to
 * complete. If no pair has ever worked, and verbs was not asked for, all records take the socket.
 */
#pragma once

#include "algos/schedule/schedule.h"
#include "exec/transport/verbs/queue-pair.h"
#include "exec/transport/verbs/rdma.h"

#define TUTTI_RING_BYTES ((size_t) 1 << 20)
#define TUTTI_VERBS_FRAGMENT ((size_t) 128 << 10)

/* The most records that are not acknowledged. A power of two. */
#define TUTTI_WINDOW 128

/* Beside the link layer, in a card's rdma. */
#define TUTTI_CARD_HAS_STANDBY 0x100u

struct TuttiRdma {
  int rank;
  GPtrArray *nics;
  gboolean is_required; /* the user has chosen this transport */
  gboolean is_named;    /* the user has given the NICs their roles */
  gboolean has_address; /* one of them has that of the rendezvous */
  TuttiPoller *poller;
  GPtrArray *endpoints;
  TuttiWatch tick;
  gboolean is_ticking;
};

enum {
  TUTTI_RECORD_WANTS_ACK = 1,
  TUTTI_RECORD_PLACED = 2,    /* the payload went to its destination */
  TUTTI_RECORD_HAS_RKEYS = 4, /* a CTS, followed by a TuttiRemoteKeys */
};

/* What a record starts with. */
typedef struct {
  TuttiFrame frame;
  uint32_t n_delivered; /* of the peer's records */
  uint32_t flags;
  uint64_t unused;
} TuttiRecordHead;

/* The right to write a message to its destination, for as long as the queue pairs of @epoch last.
 */
typedef struct {
  uint64_t address;
  uint32_t epoch;
  uint32_t keys[TUTTI_MAX_NICS]; /* by queue pair */
} TuttiRemoteKeys;

/* What a sender remembers of a record. */
typedef struct {
  uint64_t end; /* in the ring, counting all laps */
  uint32_t offset, bytes;
  const void *zcopy;   /* its payload, if that is not in the ring */
  TuttiQueuePair *qp;  /* NULL once it has gone by the socket */
  uint64_t last_write; /* that carries it */
  uint64_t last_read;  /* that needs its memory, or 0 */
} TuttiRecord;

/* One end's view, from which both work out the queue pairs. It travels between ranks. */
typedef struct {
  uint64_t failed; /* pairs of NICs */
  TuttiNicSet end;
  uint8_t standby;
  uint8_t wants_socket; /* in place of queue pairs */
  TuttiPort ports[TUTTI_MAX_NICS];
  char trouble[384]; /* what failed last */
} TuttiOffer;

typedef enum {
  TUTTI_OOB_OFFER = 1, /* a TuttiOffer: the sender's old queue pairs are going */
  TUTTI_OOB_QPS,       /* the address of its incoming ring, and a TuttiQueuePairInfo for each */
  TUTTI_OOB_READY,     /* its queue pairs can receive */
  TUTTI_OOB_RECORD,    /* the record @number, for the ring at @offset */
  TUTTI_OOB_LEAVE,     /* only records follow; any text tells of a failure */
  TUTTI_OOB_ACK,       /* nothing but what every message carries */
} TuttiOobKind;

typedef struct {
  uint32_t kind, length;
  uint32_t epoch, n_delivered;
  uint32_t number, offset;
} TuttiOobMessage;

typedef enum {
  TUTTI_OFFERED,   /* waits for the peer's OFFER */
  TUTTI_CUT_OFF,   /* for a port to come back */
  TUTTI_ON_SOCKET, /* for nothing: it does without queue pairs */
  TUTTI_PAIRED,    /* for the peer's QPS */
  TUTTI_CONNECTED, /* for its READY */
  TUTTI_ESTABLISHED,
  TUTTI_PARTING, /* one end has sent LEAVE */
  TUTTI_ENDED,
} TuttiWireupState;

typedef struct {
  TuttiEndpoint base;
  TuttiRdma *rdma;
  gboolean is_closing; /* its owner wants no more events */
  gboolean is_active;  /* the tick looks after it; if not, its queue pairs are armed */

  TuttiWatch socket;
  GByteArray *unread, *unsent;

  TuttiWireupState state;
  uint32_t epoch;      /* counts the wire-ups */
  double needed_since; /* when a frame was first written while it is cut off; else 0 */
  TuttiOffer own, peers;
  uint64_t failed, just_failed; /* pairs of NICs; the second since a write last completed */
  uint64_t proven;              /* the pairs on which a write has ever completed */
  int n_qps, next_qp;
  TuttiQueuePair *qps;
  uint64_t peer_ring;
  uint32_t window;

  char *in, *out; /* the rings, side by side */
  TuttiRecord records[TUTTI_WINDOW];
  uint32_t n_written, n_acknowledged, n_released;
  uint64_t written_end, released_end;
  uint32_t n_at_ack_request; /* for an acknowledgement */
  uint64_t end_at_ack_request;

  uint32_t arrivals[TUTTI_WINDOW]; /* one more than the offset; 0 for none */
  uint32_t n_delivered;
  gboolean owes_ack;

  GQueue given, taken; /* remote keys */
} TuttiVerbsEndpoint;

/* rdma.c */
/* Has the tick look after @endpoint until it has nothing in flight. */
void tutti_rdma_activate (TuttiVerbsEndpoint *endpoint);

/* discovery.c */
/* Gives roles to the NICs unless the user has, and closes those without one. */
void tutti_rdma_keep_share (TuttiRdma *rdma, const TuttiCard *cards, int n_ranks);

/* endpoint.c */
/* Takes in, delivers and answers what has come. Returns: whether anything had. */
gboolean tutti_verbs_progress (TuttiVerbsEndpoint *endpoint);
/* The tick. Returns: whether the endpoint needs another. */
gboolean tutti_verbs_tick (TuttiVerbsEndpoint *endpoint, double now);
/* Takes @reason; NULL means that the peer has left. */
void tutti_verbs_end (TuttiVerbsEndpoint *endpoint, GError *reason);
/* The same for a failure that the peer must learn of. */
void tutti_verbs_fail (TuttiVerbsEndpoint *endpoint, GError *reason);
void tutti_verbs_reject (TuttiVerbsEndpoint *endpoint);

/* stream.c */
TuttiWriteResult tutti_stream_write (TuttiEndpoint *base, const TuttiFrame *frame,
                                     const struct iovec *pieces, int n_pieces);
void tutti_stream_flush (TuttiEndpoint *base);
/* Takes in completions, and tells the owner nothing. Returns: whether there were any. */
gboolean tutti_stream_collect (TuttiVerbsEndpoint *endpoint);
/* Tells the owner of the records that are next, and of returned payloads. Returns: whether any. */
gboolean tutti_stream_deliver (TuttiVerbsEndpoint *endpoint);
void tutti_stream_acknowledge (TuttiVerbsEndpoint *endpoint, uint32_t n_delivered);
/* Returns: FALSE if no rank would have sent @message. */
gboolean tutti_stream_accept (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message,
                              const void *record);
/* Takes the records off the stopped queue pairs. Those that the peer may lack go by the socket. */
void tutti_stream_salvage (TuttiVerbsEndpoint *endpoint);
/* Returns: whether it holds a payload of its owner's. */
gboolean tutti_stream_has_zcopies (const TuttiVerbsEndpoint *endpoint);
void tutti_stream_release_zcopies (TuttiVerbsEndpoint *endpoint);

/* remote-keys.c */
/* Returns: whether the message of the owner's @cts may be written to its destination. */
gboolean tutti_rkeys_give (TuttiVerbsEndpoint *endpoint, const TuttiFrame *cts,
                           TuttiRemoteKeys *rkeys);
void tutti_rkeys_take (TuttiVerbsEndpoint *endpoint, const TuttiFrame *cts,
                       const TuttiRemoteKeys *rkeys);
/* Returns: whether the payload of @data has a @target over that queue pair. The last revokes the
 * keys. */
gboolean tutti_rkeys_use (TuttiVerbsEndpoint *endpoint, const TuttiFrame *data, int qp,
                          TuttiRdmaAddress *target);
/* Follows the arrival of @data. */
void tutti_rkeys_close_if_done (TuttiVerbsEndpoint *endpoint, const TuttiFrame *data);
void tutti_rkeys_revoke (TuttiVerbsEndpoint *endpoint);

/* wireup.c */
void tutti_wireup_restart (TuttiVerbsEndpoint *endpoint);
/* Destroys the queue pairs, and saves what was on them. */
void tutti_wireup_undo (TuttiVerbsEndpoint *endpoint);
/* Returns: FALSE if no rank would have sent @message. */
gboolean tutti_wireup_receive (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message,
                               const void *body);
/* The tick's part, unless it is established. Returns: whether it needs another. */
gboolean tutti_wireup_watch (TuttiVerbsEndpoint *endpoint, double now, double patience);
/* Gives up queue pairs that have failed. */
void tutti_wireup_check (TuttiVerbsEndpoint *endpoint);
/* The port of the rank's NIC number @index has changed, or has @returned from an outage. */
void tutti_wireup_review (TuttiVerbsEndpoint *endpoint, int index, gboolean returned);

/* out-of-band.c */
/* Fills in the epoch and the acknowledgement. */
void tutti_oob_send (TuttiVerbsEndpoint *endpoint, TuttiOobMessage message, const void *body);
/* Writes what the socket takes. */
void tutti_oob_push (TuttiVerbsEndpoint *endpoint);
/* Reads and acts on what the socket holds. Returns: whether it held anything. */
gboolean tutti_oob_pull (TuttiVerbsEndpoint *endpoint);
