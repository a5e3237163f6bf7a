/* What ranks and the server tell each other over the control connections. */
#pragma once

#include "exec/bootstrap/card.h"
#include "exec/os/listener.h"
#include "exec/protocol/signature.h"

#define TUTTI_MAX_RANKS (1 << 16)

/* A rank's first message to the server. */
typedef struct {
  uint8_t secret[TUTTI_SECRET_BYTES]; /* from tutti_token_digest() */
  uint32_t version;
  int32_t rank, n_ranks;
  uint32_t timeout_ms; /* for all ranks to join */
  TuttiCard card;
  char terms[256];
} TuttiHello;

typedef enum {
  /* From the server. */
  TUTTI_MESSAGE_WELCOME = 1, /* the cards follow; @text is the job's secret, @rank has the server */
  TUTTI_MESSAGE_REFUSAL,     /* the job cannot start: @code and @text */
  TUTTI_MESSAGE_ACCEPTED,    /* the handshake was good; one of those two follows */
  TUTTI_MESSAGE_OCCUPIED,    /* by an earlier job, which @rank is still in, or for -1 has left */
  TUTTI_MESSAGE_LOST,        /* @rank has gone without notice */
  /* To the server: the sender is leaving in good order. From it: @rank has, or for -1 the server
     is. */
  TUTTI_MESSAGE_LEFT,
  /* From @rank to all, about the communicator @comm. The server passes on one of many alike. */
  TUTTI_MESSAGE_STALLED,   /* the call @sequence with @signature waits for @peer */
  TUTTI_MESSAGE_ROLL_CALL, /* a call has timed out: who is there? */
  TUTTI_MESSAGE_ABORT,     /* it has failed: @code and @text */
  /* From @rank to @peer. */
  TUTTI_MESSAGE_PRESENT,
} TuttiControlMessageKind;

/* Ranks are those of the whole job, or -1. */
typedef struct {
  uint32_t kind, code;
  int32_t rank, peer;
  uint32_t comm, sequence;
  TuttiSignature signature;
  char text[472];
} TuttiControlMessage;

void tutti_token_digest (const char *token, uint8_t secret[TUTTI_SECRET_BYTES]);

/* Ends and cleans text from another rank, which ends up on terminals and in logs. */
void tutti_make_printable (char *text, size_t size);

/* These two read untrusted bytes, which need no alignment. */
gboolean tutti_hello_parse (const void *bytes, size_t length, TuttiHello *hello, GError **error);
gboolean tutti_message_parse (const void *bytes, size_t length, int n_ranks,
                              TuttiControlMessage *message, GError **error);

/* A REFUSAL or an ABORT carries an error. */
TuttiControlMessage tutti_message_of_error (TuttiControlMessageKind kind, const GError *error);
GError *tutti_message_error (const TuttiControlMessage *message);

/* Appends such as "rank 3" or "ranks 1, 4 and 9 others". @ranks is an array of int, not empty. */
void tutti_ranks_describe (const GArray *ranks, GString *text);
