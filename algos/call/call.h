/* One rank's view of a collective call: all that its schedule may depend on. */
#pragma once

#include "base/core/types.h"

#include <glib.h>
#include <stdint.h>

typedef enum {
  TUTTI_ALLREDUCE,
  TUTTI_REDUCE,
  TUTTI_BROADCAST,
  TUTTI_SCATTER,
  TUTTI_ALLGATHER,
  TUTTI_ALLGATHERV,
  TUTTI_REDUCESCATTER,
  TUTTI_REDUCESCATTERV,
  TUTTI_ALLTOALL,
  TUTTI_ALLTOALLV,
  TUTTI_ALLTOALLVC,
  TUTTI_SENDRECV, /* any batch of sends and receives */
  TUTTI_BARRIER,
  TUTTI_N_OPERATORS
} TuttiOperator;

extern const char *const tutti_operator_names[];

#define TUTTI_OPERATOR_BIT(op) (1U << (op))

/* Returns: (transfer full): the names of the operators in a mask of such bits. */
char *tutti_operators_describe (unsigned operators);

/* The largest buffer of a call: 2^50 bytes. */
#define TUTTI_MAX_BYTES ((uint64_t) 1 << 50)

typedef enum { TUTTI_INPUT, TUTTI_OUTPUT, TUTTI_SCRATCH, TUTTI_N_BUFFERS } TuttiBuffer;

extern const char *const tutti_buffer_names[];

/* Elements of the input that go to @peer, or of the output that come from it. */
typedef struct {
  int peer;
  uint64_t offset, count;
} TuttiBlock;

typedef struct {
  TuttiOperator op;
  TuttiDtype dtype;
  TuttiRedop redop;
  int rank, n_ranks, root;
  gboolean in_place;
  /* Elements of the vector (allreduce, reduce, broadcast) or of one rank's block (scatter,
   * allgather, reducescatter, alltoall). */
  uint64_t count;
  /* The other operators list their blocks, one for each rank in order: reducescatterv has @sends,
   * allgatherv @recvs, alltoallv and alltoallvc both. sendrecv has any number of both, and those
   * of one pair of ranks match in order. */
  const TuttiBlock *sends, *recvs;
  int n_sends, n_recvs;
} TuttiCall;

/* In place, the buffer @inner lies in the buffer @outer at @offset, and schedules name only
 * @outer. Otherwise the two are equal. */
typedef struct {
  TuttiBuffer inner, outer;
  uint64_t offset;
} TuttiAlias;

gboolean tutti_operator_reduces (TuttiOperator op);
gboolean tutti_operator_has_root (TuttiOperator op);
gboolean tutti_operator_lists_blocks (TuttiOperator op);

/* Ranks of these operators know only their own counts, so their choice cannot follow the size, and
 * their loops must not. */
gboolean tutti_operator_hides_size (TuttiOperator op);

/* Bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
double tutti_operator_bus_factor (TuttiOperator op, int n_ranks);

/* Refuses a root out of range, a size past the limit, overlapping outputs, an unmatched send to
 * oneself, and in-place forms that do not exist. */
gboolean tutti_call_check (const TuttiCall *call, GError **error);

/* Elements that this rank's input or output must hold; 0 for one that it does not use. */
uint64_t tutti_call_extent (const TuttiCall *call, TuttiBuffer buffer);

TuttiAlias tutti_call_alias (const TuttiCall *call);

/* The block of the input that is meant for @peer, or of the output that comes from it, for the
 * operators that have one such block a rank. */
TuttiBlock tutti_call_block (const TuttiCall *call, TuttiBuffer buffer, int peer);

/* What loops cut up: the elements of the vector, or of the largest block. A loop takes the same
 * stretch from as many blocks as the second function gives. */
uint64_t tutti_call_length (const TuttiCall *call);
int tutti_call_blocks_a_loop (const TuttiCall *call);

/* The size by which plans and `auto` choose: the larger buffer, as in nccl-tests. All ranks get
 * the same figure, except in alltoallv, alltoallvc and sendrecv. */
uint64_t tutti_call_bytes (const TuttiCall *call);

static inline gboolean
tutti_blocks_equal (const TuttiBlock *a, const TuttiBlock *b, int n_blocks)
{
  for (int i = 0; i < n_blocks; i++)
    if (a[i].peer != b[i].peer || a[i].offset != b[i].offset || a[i].count != b[i].count)
      return FALSE;
  return TRUE;
}

/* For two calls of one rank. */
static inline gboolean
tutti_call_equal (const TuttiCall *a, const TuttiCall *b)
{
  return a->count == b->count && a->op == b->op && a->dtype == b->dtype && a->redop == b->redop &&
         a->root == b->root && a->in_place == b->in_place && a->n_sends == b->n_sends &&
         a->n_recvs == b->n_recvs && tutti_blocks_equal (a->sends, b->sends, a->n_sends) &&
         tutti_blocks_equal (a->recvs, b->recvs, a->n_recvs);
}
