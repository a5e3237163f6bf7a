/* What all ranks of a call must agree on. Every message carries it. */
#pragma once

#include "algos/call/call.h"

#include <string.h>

/* The 8-bit floating types. They can only be moved, so their calls are of uint8. */
typedef enum {
  TUTTI_NO_FLOAT8,
  TUTTI_HIF8,
  TUTTI_FP8_E4M3,
  TUTTI_FP8_E5M2,
  TUTTI_FP8_E8M0,
  TUTTI_N_FLOAT8
} TuttiFloat8;

/* What does not apply to the operator is 0, so equal calls have equal bytes. */
typedef struct {
  uint64_t count : 52;
  uint64_t op : 4;
  uint64_t dtype : 4;
  uint64_t redop : 4;
  uint64_t root : 20;
  uint64_t recipe : 16; /* a digest of the algorithm and its settings */
  uint64_t float8 : 4;
  /* The rank's earlier collectives that were empty or refused. They send nothing, so without this
   * its next call would meet the one that its peers are still in. */
  uint64_t n_skipped : 24;
} TuttiSignature;

TuttiSignature tutti_signature_of (const TuttiCall *call, uint16_t recipe);

gboolean tutti_signature_is_valid (const TuttiSignature *signature);

static inline gboolean
tutti_signature_equal (const TuttiSignature *a, const TuttiSignature *b)
{
  return memcmp (a, b, sizeof *a) == 0;
}

/* Returns: (transfer full): an error that says how the calls of two ranks differ. */
GError *tutti_signature_mismatch (const TuttiSignature *a, int rank_a, const TuttiSignature *b,
                                  int rank_b);
