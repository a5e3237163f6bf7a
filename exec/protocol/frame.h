/* The unit that transports carry: a fixed header and up to a fragment of payload.
 *
 * A message of up to its transport's eager size goes in one EAGER frame, if the sender has credit.
 * Any other waits for the receiver's CTS and then goes in DATA frames. A receiver sends CTS
 * unasked for a large message, and in answer to RTS for a small one. A program's own sends have an
 * RTS at any size, so that a receiver can see who is waiting. */
#pragma once

#include "exec/protocol/signature.h"

/* Raise it with any change to frames, handshakes, messages or shared-memory layout. */
#define TUTTI_PROTOCOL_VERSION 7

#define TUTTI_MAX_FRAGMENT ((size_t) 256 << 10)
#define TUTTI_MAX_EAGER ((size_t) 64 << 10)

/* The most that unclaimed EAGER frames of one peer may cost, by tutti_eager_cost(). */
#define TUTTI_CREDIT ((uint64_t) 256 << 10)

typedef enum {
  TUTTI_FRAME_EAGER = 1,
  TUTTI_FRAME_RTS,
  TUTTI_FRAME_CTS,
  TUTTI_FRAME_DATA,
  TUTTI_FRAME_CREDIT,
} TuttiFrameKind;

/* Names a message among those from one rank to another. */
typedef struct {
  uint64_t tag;
  uint32_t comm;
  uint32_t sequence; /* counts a communicator's collectives from 1; 0 in sendrecv */
} TuttiKey;

typedef struct {
  TuttiKey key;
  TuttiSignature signature;
  union {
    uint64_t size;   /* EAGER, RTS, CTS: bytes of the whole message */
    uint64_t offset; /* DATA: of this payload in the message */
    uint64_t credit; /* CREDIT */
  };
  uint32_t length; /* bytes of payload; always whole elements */
  uint16_t kind;
  uint16_t spare; /* the transport's own */
} TuttiFrame;

/* Reads a header from untrusted @bytes, which need no alignment. Returns: FALSE if no rank would
 * have written it. */
gboolean tutti_frame_parse (const void *bytes, size_t length, TuttiFrame *frame, GError **error);

static inline uint64_t
tutti_eager_cost (uint64_t bytes)
{
  return bytes + 128;
}

static inline gboolean
tutti_key_equal (const TuttiKey *a, const TuttiKey *b)
{
  return a->tag == b->tag && a->comm == b->comm && a->sequence == b->sequence;
}
