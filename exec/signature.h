/* What all ranks of a call must agree on. Every message carries it. */
#pragma once

#include "algos/call.h"

#include <string.h>

/* What does not apply to the operator is 0, so equal calls have equal bytes. */
typedef struct {
  uint64_t count;
  uint32_t root;
  uint16_t recipe; /* a digest of the algorithm and its settings */
  uint8_t op;
  uint8_t arithmetic; /* the type in the low four bits, the reduction in the high four */
} TuttiSignature;

TuttiSignature tutti_signature_of (const TuttiCall *call, uint16_t recipe);

gboolean tutti_signature_is_valid (const TuttiSignature *signature);

static inline gboolean
tutti_signature_equal (const TuttiSignature *a, const TuttiSignature *b)
{
  return memcmp (a, b, sizeof *a) == 0;
}

static inline TuttiDtype
tutti_signature_dtype (const TuttiSignature *signature)
{
  return signature->arithmetic & 15;
}

/* Returns: (transfer full): an error that says how the calls of two ranks differ. */
GError *tutti_signature_mismatch (const TuttiSignature *a, int rank_a, const TuttiSignature *b,
                                  int rank_b);
