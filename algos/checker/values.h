/* The symbolic contents of all ranks' buffers. */
#pragma once

#include "algos/checker/form.h"

/* One element of one rank. */
typedef struct {
  int rank;
  TuttiBuffer buffer;
  uint64_t offset;
} TuttiOpSite;

typedef enum {
  TUTTI_TERM_INPUT,
  TUTTI_TERM_SUM,        /* left + right, for any reduction */
  TUTTI_TERM_LONGER_SUM, /* the same, where left is not rounded first */
  TUTTI_TERM_QUOTIENT,   /* left / number of ranks */
} TuttiTermKind;

/* An expression over input elements, relative to the offset of its leftmost one. So one term serves
 * a whole stretch, and every loop. Equal terms are the same object. */
typedef struct TuttiTerm {
  struct TuttiTerm *left, *right;
  uint64_t shift; /* the offset of right's leftmost element, less that of left's */
  TuttiTermKind kind;
  int rank; /* of the leftmost element */
  uint32_t number;
  int proved_for; /* the user's own mark; 0 at first */
} TuttiTerm;

/* @length values: @term at @offset, at @offset + 1, and so on. */
typedef struct {
  TuttiTerm *term; /* NULL if never written */
  uint64_t offset, length;
} TuttiSegment;

typedef struct TuttiValues TuttiValues;

/* At first, only inputs hold something. */
TuttiValues *tutti_values_new (TuttiSchedule *const *schedules, int n_ranks);
void tutti_values_free (TuttiValues *values);

/* Returns: what lies at @place, for at most @length elements. */
TuttiSegment tutti_values_get (const TuttiValues *values, TuttiOpSite place, uint64_t length);

/* Runs an operation that has a target. If it is a receive, @send is its peer's. */
gboolean tutti_values_apply (TuttiValues *values, int rank, const TuttiOp *op, const TuttiOp *send,
                             GError **error);

/* Returns: how many segments were written so far. */
uint64_t tutti_values_count_writes (const TuttiValues *values);
