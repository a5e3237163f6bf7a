/* How the checker words its faults. */
#pragma once

#include "algos/schedule/schedule.h"

#include <inttypes.h>

/* One element of one rank. */
typedef struct {
  int rank;
  TuttiBuffer buffer;
  uint64_t offset;
} TuttiOpSite;

/* Sets "rank R: operation N (...) " and then the text. Returns: FALSE. */
gboolean tutti_blame (GError **error, int rank, const TuttiOp *op, const char *format, ...)
    G_GNUC_PRINTF (4, 5);

/* Sets "rank R: buffer[N] " and then the text. Returns: FALSE. */
gboolean tutti_blame_place (GError **error, TuttiOpSite place, const char *format, ...)
    G_GNUC_PRINTF (3, 4);
