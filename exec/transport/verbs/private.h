/* The verbs transport.
 *
 *   discovery.c  finds the rank's NICs     pipe.c    the transport's operations
 *   rdma.c       their events, the tick    stream.c  records, their order and their credit
 *   choice.c     shares and pairs NICs     grants.c  writes straight into a destination
 *   nic.c        one port                  wiring.c  sets strands up, and again after a failure
 *   strand.c     one queue pair            notes.c   what the two ends say over their socket
 *
 * A frame travels as a numbered record. The sender builds it in its outgoing ring, and writes it
 * over any strand to the same place of the peer's incoming ring. The immediate value gives the
 * number and the place. The receiver delivers records in their order and acknowledges them, which
 * frees their place: the credit. A payload may bypass either ring, but has its place in both even
 * so.
 *
 * Whatever disturbs the strands (a failure, a NIC switch, a failed call) has one answer: both ends
 * destroy them all, and wire new ones over the socket. Records that were not acknowledged cross the
 * socket too, and the receiver drops those that it has. Since the old queue pairs are gone by then,
 * no late write can land in memory that has been given back.
 *
 * A pair of NICs may be on different fabrics, so its first write is a probe, with little time to
 * complete. If no pair has ever worked, and verbs was not asked for, all records take the socket.
 */
#pragma once

#include "algos/schedule/schedule.h"
#include "exec/transport/verbs/rdma.h"
#include "exec/transport/verbs/strand.h"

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
  GPtrArray *pipes;
  TuttiWatch tick;
  gboolean is_ticking;
};

enum {
  TUTTI_RECORD_WANTS_ACK = 1,
  TUTTI_RECORD_PLACED = 2, /* the payload went to its destination */
  TUTTI_RECORD_GRANTS = 4, /* a READY, followed by a TuttiGrant */
};

/* What a record starts with. */
typedef struct {
  TuttiFrame frame;
  uint32_t n_delivered; /* of the peer's records */
  uint32_t flags;
  uint64_t unused;
} TuttiRecordHead;

/* Leave to write a message to its destination, for as long as the strands of @epoch last. */
typedef struct {
  uint64_t address;
  uint32_t epoch;
  uint32_t keys[TUTTI_MAX_NICS]; /* by strand */
} TuttiGrant;

/* What a sender remembers of a record. */
typedef struct {
  uint64_t end; /* in the ring, counting all laps */
  uint32_t offset, bytes;
  const void *loan;    /* its payload, if that is not in the ring */
  TuttiStrand *strand; /* NULL once it has gone by the socket */
  uint64_t last_write; /* that carries it */
  uint64_t last_read;  /* that needs its memory, or 0 */
} TuttiRecord;

/* One end's view, from which both work out the strands. It travels between ranks. */
typedef struct {
  uint64_t failed; /* pairs of NICs */
  TuttiEnd end;
  uint8_t standby;
  uint8_t wants_socket; /* in place of strands */
  TuttiPort ports[TUTTI_MAX_NICS];
  char trouble[384]; /* what failed last */
} TuttiOffer;

typedef enum {
  TUTTI_NOTE_OFFER = 1, /* a TuttiOffer: the sender's old strands are going */
  TUTTI_NOTE_STRANDS,   /* the address of its incoming ring, and a TuttiStrandCard for each */
  TUTTI_NOTE_READY,     /* its strands can receive */
  TUTTI_NOTE_RECORD,    /* the record @number, for the ring at @offset */
  TUTTI_NOTE_LEAVE,     /* only records follow; any text tells of a failure */
  TUTTI_NOTE_ACK,       /* nothing but what every note says */
} TuttiNoteKind;

typedef struct {
  uint32_t kind, length;
  uint32_t epoch, n_delivered;
  uint32_t number, offset;
} TuttiNote;

typedef enum {
  TUTTI_OFFERED,   /* waits for the peer's OFFER */
  TUTTI_CUT_OFF,   /* for a port to come back */
  TUTTI_ON_SOCKET, /* for nothing: it does without strands */
  TUTTI_PAIRED,    /* for the peer's STRANDS */
  TUTTI_CONNECTED, /* for its READY */
  TUTTI_WIRED,
  TUTTI_PARTING, /* one end has said LEAVE */
  TUTTI_ENDED,
} TuttiWiringState;

typedef struct {
  TuttiPipe base;
  TuttiRdma *rdma;
  gboolean is_closing; /* its owner wants no more events */
  gboolean is_active;  /* the tick looks after it; if not, its strands are armed */

  TuttiWatch socket;
  GByteArray *unread, *unsent;

  TuttiWiringState state;
  uint32_t epoch;      /* counts the wirings */
  double needed_since; /* when a frame was first written while it is cut off; else 0 */
  TuttiOffer own, peers;
  uint64_t failed, just_failed; /* pairs of NICs; the second since a write last completed */
  uint64_t proven;              /* the pairs on which a write has ever completed */
  int n_strands, next_strand;
  TuttiStrand *strands;
  uint64_t peer_ring;
  uint32_t window;

  char *in, *out; /* the rings, side by side */
  TuttiRecord records[TUTTI_WINDOW];
  uint32_t n_written, n_acknowledged, n_released;
  uint64_t written_end, released_end;
  uint32_t n_at_last_ask; /* for an acknowledgement */
  uint64_t end_at_last_ask;

  uint32_t arrivals[TUTTI_WINDOW]; /* one more than the offset; 0 for none */
  uint32_t n_delivered;
  gboolean owes_ack;

  GQueue given, taken; /* grants */
} TuttiVerbsPipe;

/* rdma.c */
/* Has the tick look after @pipe until it has nothing in flight. */
void tutti_rdma_activate (TuttiVerbsPipe *pipe);

/* discovery.c */
/* Gives roles to the NICs unless the user has, and closes those without one. */
void tutti_rdma_keep_share (TuttiRdma *rdma, const TuttiCard *cards, int n_ranks);

/* pipe.c */
/* Takes in, delivers and answers what has come. Returns: whether anything had. */
gboolean tutti_verbs_progress (TuttiVerbsPipe *pipe);
/* The tick. Returns: whether the pipe needs another. */
gboolean tutti_verbs_tend (TuttiVerbsPipe *pipe, double now);
/* Takes @reason; NULL means that the peer has left. */
void tutti_verbs_end (TuttiVerbsPipe *pipe, GError *reason);
/* The same for a failure that the peer must learn of. */
void tutti_verbs_fail (TuttiVerbsPipe *pipe, GError *reason);
void tutti_verbs_reject (TuttiVerbsPipe *pipe);

/* stream.c */
TuttiWriteResult tutti_stream_write (TuttiPipe *base, const TuttiFrame *frame,
                                     const struct iovec *pieces, int n_pieces);
void tutti_stream_flush (TuttiPipe *base);
/* Takes in completions, and tells the owner nothing. Returns: whether there were any. */
gboolean tutti_stream_collect (TuttiVerbsPipe *pipe);
/* Tells the owner of the records that are next, and of returned payloads. Returns: whether any. */
gboolean tutti_stream_deliver (TuttiVerbsPipe *pipe);
void tutti_stream_acknowledge (TuttiVerbsPipe *pipe, uint32_t n_delivered);
/* Returns: FALSE if no rank would have sent @note. */
gboolean tutti_stream_accept (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *record);
/* Takes the records off the stopped strands. Those that the peer may lack go by the socket. */
void tutti_stream_salvage (TuttiVerbsPipe *pipe);
/* Returns: whether it holds a payload of its owner's. */
gboolean tutti_stream_has_loans (const TuttiVerbsPipe *pipe);
void tutti_stream_return_loans (TuttiVerbsPipe *pipe);

/* grants.c */
/* Returns: whether the message of the owner's @ready may be written to its destination. */
gboolean tutti_grant_give (TuttiVerbsPipe *pipe, const TuttiFrame *ready, TuttiGrant *grant);
void tutti_grant_take (TuttiVerbsPipe *pipe, const TuttiFrame *ready, const TuttiGrant *grant);
/* Returns: whether the payload of @data has a @target over that strand. The last ends the grant. */
gboolean tutti_grant_use (TuttiVerbsPipe *pipe, const TuttiFrame *data, int strand,
                          TuttiPlace *target);
/* Follows the arrival of @data. */
void tutti_grant_close_if_done (TuttiVerbsPipe *pipe, const TuttiFrame *data);
void tutti_grants_revoke (TuttiVerbsPipe *pipe);

/* wiring.c */
void tutti_wiring_restart (TuttiVerbsPipe *pipe);
/* Destroys the strands, and saves what was on them. */
void tutti_wiring_undo (TuttiVerbsPipe *pipe);
/* Returns: FALSE if no rank would have sent @note. */
gboolean tutti_wiring_hear (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *body);
/* The tick's part, unless it is wired. Returns: whether it needs another. */
gboolean tutti_wiring_watch (TuttiVerbsPipe *pipe, double now, double patience);
/* Gives up strands that have failed. */
void tutti_wiring_check (TuttiVerbsPipe *pipe);
/* The port of the rank's NIC number @index has changed, or has @returned from an outage. */
void tutti_wiring_review (TuttiVerbsPipe *pipe, int index, gboolean returned);

/* notes.c */
/* Fills in the epoch and the acknowledgement. */
void tutti_note_send (TuttiVerbsPipe *pipe, TuttiNote note, const void *body);
/* Writes what the socket takes. */
void tutti_notes_push (TuttiVerbsPipe *pipe);
/* Reads and acts on what the socket holds. Returns: whether it held anything. */
gboolean tutti_notes_pull (TuttiVerbsPipe *pipe);
