/* What ranks and the hub tell each other over the control connections. */
#pragma once

#include "exec/bootstrap/card.h"
#include "exec/os/door.h"
#include "exec/protocol/signature.h"

#define TUTTI_MAX_RANKS (1 << 16)

/* A rank's first words to the hub. */
typedef struct {
  uint8_t secret[TUTTI_SECRET_BYTES]; /* from tutti_token_digest() */
  uint32_t version;
  int32_t rank, n_ranks;
  uint32_t timeout_ms; /* for all ranks to join */
  TuttiCard card;
  char terms[256];
} TuttiHello;

typedef enum {
  /* From the hub. */
  TUTTI_NOTICE_WELCOME = 1, /* the cards follow; @text is the job's secret, @rank has the hub */
  TUTTI_NOTICE_REFUSAL,     /* the job cannot start: @code and @text */
  TUTTI_NOTICE_ADMITTED,    /* the greeting was good; one of those two follows */
  TUTTI_NOTICE_OCCUPIED,    /* by an earlier job, which @rank is still in, or for -1 has left */
  TUTTI_NOTICE_LOST,        /* @rank has gone without a word */
  /* To the hub: the sender is leaving in good order. From it: @rank has, or for -1 the hub is. */
  TUTTI_NOTICE_LEFT,
  /* From @rank to all, about the communicator @comm. The hub passes on one of a crowd. */
  TUTTI_NOTICE_STALLED,   /* the call @sequence with @signature waits for @peer */
  TUTTI_NOTICE_ROLL_CALL, /* a call has timed out: who is there? */
  TUTTI_NOTICE_ABORT,     /* it has failed: @code and @text */
  /* From @rank to @peer. */
  TUTTI_NOTICE_PRESENT,
} TuttiNoticeKind;

/* Ranks are those of the whole job, or -1. */
typedef struct {
  uint32_t kind, code;
  int32_t rank, peer;
  uint32_t comm, sequence;
  TuttiSignature signature;
  char text[472];
} TuttiNotice;

void tutti_token_digest (const char *token, uint8_t secret[TUTTI_SECRET_BYTES]);

/* These two read untrusted bytes, which need no alignment. */
gboolean tutti_hello_parse (const void *bytes, size_t length, TuttiHello *hello, GError **error);
gboolean tutti_notice_parse (const void *bytes, size_t length, int n_ranks, TuttiNotice *notice,
                             GError **error);

/* A REFUSAL or an ABORT carries an error. */
TuttiNotice tutti_notice_of_error (TuttiNoticeKind kind, const GError *error);
GError *tutti_notice_error (const TuttiNotice *notice);

/* Appends such as "rank 3" or "ranks 1, 4 and 9 others". @ranks is an array of int, not empty. */
void tutti_ranks_describe (const GArray *ranks, GString *text);
