/* The calls of program.c. Element i of rank r's input is value (r, i). */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROOT = 1, WRONG = 100 };

typedef enum {
  ALLREDUCE,
  REDUCE,
  BROADCAST,
  ALLGATHER,
  REDUCESCATTER,
  SCATTER,
  GATHER,
  ALLTOALL,
  N_OPERATORS
} Operator;

static int
value (int rank, int i)
{
  return 10007 * rank + 3 * i + 1;
}

static int
sum (int n_ranks, int i)
{
  return 10007 * n_ranks * (n_ranks - 1) / 2 + n_ranks * (3 * i + 1);
}

static void
fill (const Rank *rank, int *target, int count, int first)
{
  int host[CAPACITY];

  for (int i = 0; i < count; i++)
    host[i] = value (rank->rank, first + i);
  CHECK (
      cudaMemcpyAsync (target, host, count * sizeof (int), cudaMemcpyHostToDevice, rank->stream));
}

static void
fetch (const Rank *rank, const int *source, int count, int *host)
{
  CHECK (
      cudaMemcpyAsync (host, source, count * sizeof (int), cudaMemcpyDeviceToHost, rank->stream));
  CHECK (cudaStreamSynchronize (rank->stream));
  await (rank->comm);
}

static void
expect (const Rank *rank, int found, int expected, int line)
{
  if (found == expected)
    return;
  printf ("line %d: rank %d has %d, not %d\n", line, rank->job_rank, found, expected);
  exit (WRONG);
}

#define EXPECT(rank, found, expected) expect (rank, found, expected, __LINE__)

typedef struct {
  int *input, *output;
  int n_inputs, n_outputs;
} Buffers;

static Buffers
buffers_of (const Rank *rank, Operator op, int count, bool in_place)
{
  const bool scatters = op == REDUCESCATTER || op == SCATTER,
             gathers = op == ALLGATHER || op == GATHER;
  const int own = rank->rank * count, all = rank->n_ranks * count;
  Buffers buffers = { rank->input, rank->output, scatters || op == ALLTOALL ? all : count,
                      gathers || op == ALLTOALL ? all : count };

  if (in_place) {
    buffers.input = rank->input + (gathers ? own : 0);
    buffers.output = rank->input + (scatters ? own : 0);
  }
  if ((op == REDUCE || op == GATHER) && rank->rank != ROOT)
    buffers = (Buffers){ buffers.input, NULL, count, 0 };
  return buffers;
}

static int
call (const Rank *rank, Operator op, int count, Buffers buffers)
{
  const int *input =
      (op == BROADCAST || op == SCATTER) && rank->rank != ROOT ? NULL : buffers.input;

#define DATA input, buffers.output, count, ncclInt32
#define WHERE rank->comm, rank->stream
  switch (op) {
  case ALLREDUCE:
    return ncclAllReduce (DATA, ncclSum, WHERE);
  case REDUCE:
    return ncclReduce (DATA, ncclMax, ROOT, WHERE);
  case BROADCAST:
    return buffers.input == buffers.output
               ? ncclBcast (buffers.input, count, ncclInt32, ROOT, WHERE)
               : ncclBroadcast (DATA, ROOT, WHERE);
  case ALLGATHER:
    return ncclAllGather (DATA, WHERE);
  case REDUCESCATTER:
    return ncclReduceScatter (DATA, ncclSum, WHERE);
  case SCATTER:
    return ncclScatter (DATA, ROOT, WHERE);
  case GATHER:
    return ncclGather (DATA, ROOT, WHERE);
  default:
    return ncclAlltoAll (DATA, WHERE);
  }
}

static int
expected (const Rank *rank, Operator op, int count, int i)
{
  const int own = rank->rank * count;

  return (int[]){ [ALLREDUCE] = sum (rank->n_ranks, i),
                  [REDUCE] = value (rank->n_ranks - 1, i),
                  [BROADCAST] = value (ROOT, i),
                  [ALLGATHER] = value (i / count, i % count),
                  [REDUCESCATTER] = sum (rank->n_ranks, own + i),
                  [SCATTER] = value (ROOT, own + i),
                  [GATHER] = value (i / count, i % count),
                  [ALLTOALL] = value (i / count, own + i % count) }[op];
}

static void
run_operator (Driver driver, Operator op, int count, bool in_place)
{
  int host[CAPACITY];

  EACH (rank, driver) {
    const Buffers buffers = buffers_of (rank, op, count, in_place);
    fill (rank, rank->output, CAPACITY, -CAPACITY);
    fill (rank, buffers.input, buffers.n_inputs, 0);
  }
  begin_calls (driver);
  EACH (rank, driver)
    CHECK (call (rank, op, count, buffers_of (rank, op, count, in_place)));
  end_calls (driver);
  EACH (rank, driver) {
    const Buffers buffers = buffers_of (rank, op, count, in_place);
    fetch (rank, buffers.output, buffers.n_outputs, host);
    for (int i = 0; i < buffers.n_outputs; i++)
      EXPECT (rank, host[i], expected (rank, op, count, i));
  }
}

void
run_operators (Driver driver)
{
  for (Operator op = 0; op < N_OPERATORS; op++) {
    run_operator (driver, op, SMALL, false);
    run_operator (driver, op, LARGE, false);
    if (op != ALLTOALL)
      run_operator (driver, op, LARGE, true);
  }
}

/* Broadcasts of 1 to 1,100 elements, and then of the last one that may be lowered. */
void
run_changing_sizes (Driver driver)
{
  for (int count = 1; count <= 1100; count++) {
    begin_calls (driver);
    EACH (rank, driver)
      CHECK (call (rank, BROADCAST, count, buffers_of (rank, BROADCAST, count, rank->rank % 2)));
    end_calls (driver);
  }
  run_operator (driver, BROADCAST, 1024, false);
}

static void
send_right (const Rank *rank)
{
  CHECK (ncclSend (rank->input + LARGE, LARGE, ncclInt32, (rank->rank + 1) % rank->n_ranks, WHERE));
}

static int
left_of (const Rank *rank)
{
  return (rank->rank + rank->n_ranks - 1) % rank->n_ranks;
}

/* Each collective reads what the one before it wrote, and the messages stand at different places
 * on different ranks. */
void
run_mixed_group (Driver driver)
{
  int host[CAPACITY], one = 1;
  ncclRedOp_t own_sum;

  EACH (rank, driver)
    fill (rank, rank->input, CAPACITY, 0);
  CHECK (ncclGroupStart ());
  EACH (rank, driver) {
    if (rank->rank % 2 == 0)
      send_right (rank);
    CHECK (ncclBcast (rank->input, SMALL, ncclInt32, ROOT, WHERE));
    CHECK (ncclGroupStart ());
    CHECK (ncclAllReduce (rank->input, rank->input, LARGE, ncclInt32, ncclSum, WHERE));
    CHECK (ncclGroupEnd ());
    CHECK (ncclRecv (rank->output + LARGE, LARGE, ncclInt32, left_of (rank), WHERE));
    CHECK (
        ncclRedOpCreatePreMulSum (&own_sum, &one, ncclInt32, ncclScalarHostImmediate, rank->comm));
    CHECK (ncclAllReduce (rank->input, rank->input, LARGE, ncclInt32, own_sum, WHERE));
    CHECK (ncclRedOpDestroy (own_sum, rank->comm));
    CHECK (ncclAllReduce (rank->input, rank->output, LARGE, ncclInt32, ncclSum, WHERE));
    if (rank->rank % 2 == 1)
      send_right (rank);
  }
  CHECK (ncclGroupEnd ());
  EACH (rank, driver)
    await (rank->comm);
  EACH (rank, driver) {
    const int n = rank->n_ranks;
    fetch (rank, rank->output, 2 * LARGE, host);
    for (int i = 0; i < LARGE; i++) {
      EXPECT (rank, host[i], n * n * (i < SMALL ? n * value (ROOT, i) : sum (n, i)));
      EXPECT (rank, host[LARGE + i], value (left_of (rank), LARGE + i));
    }
  }
}

/* On one stream: the even ranks' maximum, and then the sum over all. The odd ranks come first, and
 * only the even ones are in @part. */
void
run_two_communicators (Driver world, Driver part)
{
  int host[LARGE];

  EACH (rank, world)
    fill (rank, rank->input, LARGE, 0);
  CHECK (ncclGroupStart ());
  for (int parity = 1; parity >= 0; parity--)
    EACH (rank, world) {
      if (rank->job_rank % 2 != parity)
        continue;
      EACH (member, part)
        if (member->job_rank == rank->job_rank)
          CHECK (ncclAllReduce (rank->input, rank->input, LARGE, ncclInt32, ncclMax, member->comm,
                                rank->stream));
      CHECK (ncclAllReduce (rank->input, rank->output, LARGE, ncclInt32, ncclSum, WHERE));
    }
  CHECK (ncclGroupEnd ());
  EACH (rank, world)
    await (rank->comm);
  EACH (rank, world) {
    const int n = rank->n_ranks;
    fetch (rank, rank->output, LARGE, host);
    for (int i = 0; i < LARGE; i++) {
      int total = 0;
      for (int other = 0; other < n; other++)
        total += value (other % 2 == 0 ? n - 2 : other, i);
      EXPECT (rank, host[i], total);
    }
  }
}

void
run_graph (Driver driver)
{
  cudaGraph_t graphs[MAX_RANKS];
  cudaGraphExec_t programs[MAX_RANKS];
  int host[LARGE];

  EACH (rank, driver)
    CHECK (cudaStreamBeginCapture (rank->stream, cudaStreamCaptureModeThreadLocal));
  begin_calls (driver);
  EACH (rank, driver)
    CHECK (ncclAllReduce (rank->input, rank->output, LARGE, ncclInt32, ncclSum, WHERE));
  end_calls (driver);
  EACH (rank, driver)
    CHECK (cudaStreamEndCapture (rank->stream, &graphs[rank->job_rank]));
  EACH (rank, driver)
    CHECK (cudaGraphInstantiateWithFlags (&programs[rank->job_rank], graphs[rank->job_rank], 0));
  for (int launch = 0; launch < 3; launch++) {
    EACH (rank, driver) {
      fill (rank, rank->input, LARGE, launch);
      CHECK (cudaGraphLaunch (programs[rank->job_rank], rank->stream));
    }
    EACH (rank, driver) {
      fetch (rank, rank->output, LARGE, host);
      for (int i = 0; i < LARGE; i++)
        EXPECT (rank, host[i], sum (rank->n_ranks, launch + i));
    }
  }
  EACH (rank, driver)
    CHECK (cudaGraphExecDestroy (programs[rank->job_rank]) ||
           cudaGraphDestroy (graphs[rank->job_rank]));
}

/* Calls of a size that the plan covers, which only the library can make or refuse. */
void
run_unplannable (Driver driver)
{
  int host[CAPACITY];

  EACH (rank, driver) {
    EXPECT (rank, ncclBcast (rank->input, LARGE, ncclInt32, rank->n_ranks, WHERE),
            ncclInvalidArgument);
    fill (rank, rank->input, LARGE, 0);
  }
  begin_calls (driver);
  EACH (rank, driver)
    CHECK (ncclAllGather (rank->input, rank->output, LARGE * sizeof (int), ncclFloat8e4m3, WHERE));
  end_calls (driver);
  EACH (rank, driver) {
    fetch (rank, rank->output, rank->n_ranks * LARGE, host);
    for (int i = 0; i < rank->n_ranks * LARGE; i++)
      EXPECT (rank, host[i], value (i / LARGE, i % LARGE));
  }
}

/* Every element is 40000, and the largest fp16 is 65504. */
void
run_large_average (Driver driver)
{
  enum { TWO_ELEMENTS = 0x78e278e2 };
  int host[LARGE];

  for (int i = 0; i < LARGE; i++)
    host[i] = TWO_ELEMENTS;
  EACH (rank, driver)
    CHECK (cudaMemcpyAsync (rank->input, host, sizeof host, cudaMemcpyHostToDevice, rank->stream));
  begin_calls (driver);
  EACH (rank, driver)
    CHECK (ncclAllReduce (rank->input, rank->output, sizeof host / 2, ncclFloat16, ncclAvg, WHERE));
  end_calls (driver);
  EACH (rank, driver) {
    fetch (rank, rank->output, LARGE, host);
    for (int i = 0; i < LARGE; i++)
      EXPECT (rank, host[i], TWO_ELEMENTS);
  }
}
