/* The memory behind a schedule's ranges. Positions and lengths are in bytes from the start of an
 * operation, and are whole elements. */
#pragma once

#include "exec/engine/engine.h"

/* What a call asks of its buffers; worked out once, checked at each start. */
typedef struct {
  uint64_t bytes[TUTTI_N_BUFFERS];
  TuttiAlias alias; /* with its offset in bytes */
  gboolean may_interleave;
} TuttiDemands;

typedef struct {
  char *buffers[TUTTI_N_BUFFERS];
  const TuttiCall *call;
  unsigned shift; /* turns elements into bytes */
} TuttiOperands;

TuttiDemands tutti_demands_of (const TuttiSchedule *schedule);

/* Sets the buffers of @operands, if they meet @demands. */
gboolean tutti_operands_bind (TuttiOperands *operands, const TuttiDemands *demands,
                              const TuttiBuffers *buffers, GError **error);

/* Lists up to @max_pieces of a part of @range, and cuts @length to what they hold.
 * Returns: how many. */
int tutti_operands_list (const TuttiOperands *operands, TuttiRange range, uint64_t position,
                         size_t *length, struct iovec *pieces, int max_pieces);

void tutti_operands_pack (const TuttiOperands *operands, TuttiRange range, uint64_t position,
                          size_t length, void *packed);

/* What to compute: a local operation, or a receive, or the reduce that a receive feeds. */
typedef struct {
  const TuttiOp *op;
  int message_at; /* which source the message is; one past the operation's own if it is added */
  size_t whole;   /* see tutti_reduce_part() */
} TuttiCompute;

/* Executes a part of @compute, with that part of the @message if it has one. */
void tutti_operands_apply (const TuttiOperands *operands, const TuttiCompute *compute,
                           uint64_t position, size_t length, const void *message);
