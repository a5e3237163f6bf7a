/* A schedule is what one rank does in one call: a graph of operations over its buffers, produced
 * loop by loop. Algorithms write it (builder.h); the checker, the simulator and the engine read
 * it, the last two through a cursor (cursor.h).
 *
 * An operation may start when those it needs are complete, and so is every loop that lies
 * @window or more loops before its own. */
#pragma once

#include "algos/schedule/range.h"
#include "topologies/network/route.h"

/* A transfer's channel is the top of its tag. */
#define TUTTI_CHANNEL_SHIFT 48

typedef enum {
  TUTTI_OP_SEND,        /* sources[0] to the peer */
  TUTTI_OP_RECV,        /* target = message */
  TUTTI_OP_RECV_REDUCE, /* target = sources[0] + message */
  TUTTI_OP_REDUCE,      /* target = sources[0] + sources[1] + ..., from the left */
  TUTTI_OP_COPY,        /* target = sources[0] */
  TUTTI_OP_DIVIDE,      /* target = sources[0] / number of ranks */
  TUTTI_OP_FENCE,       /* needs all before it, and all after it need it */
  TUTTI_OP_JOIN,        /* only gathers dependencies, at no cost */
} TuttiOpKind;

extern const char *const tutti_op_kind_names[];

/* What a fence starts in a schedule that is lowered for a GPU (rounds/lower.h). */
typedef enum { TUTTI_NO_LAUNCH, TUTTI_KERNEL_LAUNCH, TUTTI_GROUP_LAUNCH } TuttiLaunchKind;

/* Counts a schedule's operations from 1, across loops. */
typedef uint64_t TuttiOpId;
#define TUTTI_NO_OP ((TuttiOpId) 0)

/* A target element is either apart from all source elements or the very element that it is
 * computed from. Only the transfers of a barrier are empty. */
typedef struct {
  TuttiOpId id;
  TuttiOpKind kind;
  int peer; /* a rank of the team, never this one; -1 for local operations */
  TuttiLane lane;
  TuttiLaunchKind launch;
  float merged;   /* in a reduced schedule, the steps or loops that it stands for; else 0 */
  uint32_t ring;  /* there too, which of the rank's shortened rings it is a step of; else 0 */
  uint64_t tag;   /* pairs a send with its receive; unique for a pair and direction in one call */
  uint64_t count; /* elements */
  /* A simulation seldom reads the rest, and so keeps it out of the cache. */
  TuttiRange target;
  const TuttiRange *sources;
  const TuttiOpId *needs; /* earlier operations, of loops inside the window */
  uint32_t n_sources, n_needs;
  gboolean feeds_reduce; /* a receive whose target is read by one reduce and nothing else */
  uint32_t n_launched;   /* the operations of its launch, which come next in the loop */
  const char *label;     /* static text that names the step, for traces and messages */
} TuttiOp;

typedef struct {
  TuttiOp *ops; /* with consecutive ids */
  uint32_t n_ops;
  uint64_t hash;
} TuttiLoop;

typedef struct TuttiBuilder TuttiBuilder;

/* What writes a schedule. @write must give the same loop whenever it is asked for it. */
typedef struct {
  uint64_t n_loops;
  int window;             /* most loops in flight, at least 1 */
  uint64_t scratch_count; /* the schedule stays below this element of the scratch */
  void (*write) (TuttiBuilder *builder, uint64_t loop, void *state);
  void *state;
  GDestroyNotify free_state;
  const struct TuttiReducedForm *reduced; /* NULL for a real schedule (folding.h) */
  uint64_t subdivision; /* a reduced schedule may count in such parts of an element; else 0 */
  /* The hash then only counts the later loops, which must follow from the first. */
  gboolean hashes_one_loop;
} TuttiWriter;

typedef struct TuttiSchedule TuttiSchedule;

/* Copies @call with its blocks, and takes over the writer's state. */
TuttiSchedule *tutti_schedule_new (const TuttiCall *call, const TuttiWriter *writer);
void tutti_schedule_free (TuttiSchedule *schedule);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiSchedule, tutti_schedule_free)

const TuttiCall *tutti_schedule_call (const TuttiSchedule *schedule);
const TuttiWriter *tutti_schedule_writer (const TuttiSchedule *schedule);

/* Keeps all loops if they have at most @max_ops operations in all, so that a second pass builds
 * and allocates nothing. By default only the loops of the window are kept. */
void tutti_schedule_keep (TuttiSchedule *schedule, uint64_t max_ops);

/* Ask for loops in order; asking for loop 0 starts again. A loop stays valid until the one that is
 * a window later is asked for. Returns: NULL if the writer made a fault. */
const TuttiLoop *tutti_schedule_loop (TuttiSchedule *schedule, uint64_t index, GError **error);

/* A rank's hash starts from this, and takes in each loop's with tutti_mix(). */
uint64_t tutti_schedule_hash_seed (const TuttiSchedule *schedule);

/* Passes through all loops for the rank's hash. */
gboolean tutti_schedule_hash (TuttiSchedule *schedule, uint64_t *hash, GError **error);

/* Returns: @hash with all that @op does folded in. */
uint64_t tutti_op_hash (const TuttiOp *op, uint64_t hash);

/* Returns: the consecutive pieces in all of @op's ranges. */
uint64_t tutti_op_count_pieces (const TuttiOp *op);

/* Returns: (transfer full): such as "operation 12 (mesh: recv from rank 3 into scratch[0:8])". */
char *tutti_op_describe (const TuttiOp *op);

static inline double
tutti_op_steps (const TuttiOp *op)
{
  return op->merged > 0 ? op->merged : 1;
}

static inline gboolean
tutti_op_is_transfer (const TuttiOp *op)
{
  return op->kind <= TUTTI_OP_RECV_REDUCE;
}

/* Returns: which source of @op is the target of @recv, or -1. */
static inline int
tutti_op_source_from (const TuttiOp *op, const TuttiOp *recv)
{
  for (uint32_t i = 0; i < op->n_sources; i++)
    if (op->sources[i].runs == recv->target.runs)
      return (int) i;
  return -1;
}
