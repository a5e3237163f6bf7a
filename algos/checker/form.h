/* What can be told from one operation alone: its shape, and where it reads and writes. */
#pragma once

#include "algos/schedule/schedule.h"
#include "base/core/intervals.h"

#include <inttypes.h>

typedef struct {
  const TuttiCall *call;
  uint64_t extents[TUTTI_N_BUFFERS];
  TuttiBuffer results_buffer;
  TuttiIntervals results; /* 1 where that buffer receives a result */
} TuttiBounds;

void tutti_bounds_init (TuttiBounds *bounds, const TuttiSchedule *schedule);

/* Where an element of the call's input or output really lies: in place, the two share a buffer. */
TuttiPiece tutti_locate (const TuttiCall *call, TuttiPiece piece);

/* @id is the one that @op should have. */
gboolean tutti_check_form (const TuttiBounds *bounds, const TuttiOp *op, TuttiOpId id,
                           GError **error);

/* Sets "rank R: operation N (...) " and then the text. Returns: FALSE. */
gboolean tutti_blame (GError **error, int rank, const TuttiOp *op, const char *format, ...)
    G_GNUC_PRINTF (4, 5);
