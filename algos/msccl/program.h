/* An MSCCL program, and the three passes that turn it into operations: reading the steps, ordering
 * them, and giving their chunks places. */
#pragma once

#include "algos/schedule/schedule.h"
#include "base/core/error.h"

#define MSCCL_NONE (-1)

/* What a type of step does. */
typedef enum {
  MSCCL_RECEIVES = 1 << 0,
  MSCCL_READS_SOURCE = 1 << 1,
  MSCCL_READS_TARGET = 1 << 2,
  MSCCL_WRITES = 1 << 3,
  MSCCL_SENDS = 1 << 4,
} MscclEffect;

typedef struct {
  TuttiBuffer buffer;
  int offset;
} MscclOperand;

typedef struct {
  int rank, block, index, line;
  const char *label;
  unsigned effects;
  MscclOperand source, target;
  int count; /* of chunks */
  int send_peer, recv_peer, channel;
  int awaited_block, awaited_index;

  /* Set by tutti_msccl_order(). Other steps, by their position in the program, or MSCCL_NONE. */
  int awaited, sender, receiver;
  int round; /* in which it runs, if sends are buffered and every step takes one */
} MscclStep;

typedef struct {
  char *path;
  TuttiOperator op;
  int n_ranks;
  gboolean in_place, out_of_place; /* the calls that it was written for */
  int n_chunks[TUTTI_N_BUFFERS];   /* of the scratch, the most of any rank */
  int block_chunks;                /* in the vector of an allreduce, or else in one rank's block */
  GArray *steps;                   /* of MscclStep; once ordered, by rank, block and index */
  GArray *order;                   /* their positions, by round */
  GStringChunk *labels;
} MscclProgram;

/* Where a chunk is kept, and which of a block's chunks it stems from: their lengths differ where
 * they do not divide the count. */
typedef struct {
  int cell; /* see tutti_msccl_chunk(); the scratch has as many slots as the layout needs */
  int part;
} MscclPlace;

typedef struct {
  TuttiOpKind kind;
  const MscclStep *step;             /* NULL for the copy that brings results home */
  int count;                         /* of chunks */
  int target, n_sources, sources[2]; /* each the first of @count places */
} MscclAction;

typedef struct {
  int n_ranks, n_slots;
  GArray **actions; /* of MscclAction, for each rank */
  GArray *places;
} MscclLayout;

gboolean tutti_msccl_read (MscclProgram *program, const char *text, size_t length, GError **error);

/* Finds who waits for whom. Refuses unmatched messages and deadlocks. */
gboolean tutti_msccl_order (MscclProgram *program, GError **error);

/* Refuses a program whose result, with buffers shared as @in_place says, depends on timing. */
gboolean tutti_msccl_check_races (const MscclProgram *program, gboolean in_place, GError **error);

/* Lays the program out for calls that are @in_place or not, whichever it was written for. */
gboolean tutti_msccl_place (const MscclProgram *program, gboolean in_place, MscclLayout *layout,
                            GError **error);

/* Numbers a rank's chunks: the input's, then the output's, then the scratch's. In place, those that
 * share memory share a number. */
int tutti_msccl_chunk (const MscclProgram *program, int rank, gboolean in_place,
                       MscclOperand operand);

/* Sets "PATH:LINE: rank R, tb B step S " and then the text, as a fault, and is FALSE. */
#define tutti_msccl_blame(program, step, error, format, ...)                                       \
  tutti_fail (error, TUTTI_ERROR_FAULTY, "%s:%d: rank %d, %s " format, (program)->path,            \
              (step)->line, (step)->rank, (step)->label, __VA_ARGS__)

static inline MscclStep *
tutti_msccl_step (const MscclProgram *program, int position)
{
  return &g_array_index (program->steps, MscclStep, position);
}

static inline MscclStep *
tutti_msccl_step_at_turn (const MscclProgram *program, int turn)
{
  return tutti_msccl_step (program, g_array_index (program->order, int, turn));
}

/* Returns: how many numbers tutti_msccl_chunk() has for a rank. */
static inline int
tutti_msccl_n_chunks (const MscclProgram *program)
{
  return program->n_chunks[TUTTI_INPUT] + program->n_chunks[TUTTI_OUTPUT] +
         program->n_chunks[TUTTI_SCRATCH];
}
