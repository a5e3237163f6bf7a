#include "exec/bench/trial.h"

#include "base/core/error.h"
#include "base/text/units.h"
#include "exec/bench/pattern.h"

#define GUARD ((size_t) 256)
#define POISON 0xa5

/* Elements of a buffer that must hold the input of @rank, or TUTTI_REDUCED, from @position on. */
typedef struct {
  uint64_t offset, count;
  int rank;
  uint64_t position;
} Segment;

struct TuttiTrial {
  TuttiCall call;
  size_t size; /* of an element */
  const TuttiAllocator *allocator;
  char *blocks[TUTTI_N_BUFFERS]; /* each a guard, a buffer and a guard */
  uint64_t bytes[TUTTI_N_BUFFERS];
  TuttiBuffers buffers;
  GArray *results; /* of Segment: the output, in order */
  uint64_t seed;
};

/* In place, the inner buffer needs no memory of its own. */
static uint64_t
own_bytes (const TuttiCall *call, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (call);

  if (alias.inner != alias.outer && buffer == alias.inner)
    return 0;
  return tutti_call_extent (call, buffer) * tutti_dtype_size (call->dtype);
}

uint64_t
tutti_trial_bytes (const TuttiCall *call, uint64_t scratch_bytes)
{
  return own_bytes (call, TUTTI_INPUT) + own_bytes (call, TUTTI_OUTPUT) + scratch_bytes;
}

static void
expect (GArray *results, uint64_t offset, uint64_t count, int rank, uint64_t position)
{
  const Segment segment = { offset, count, rank, position };

  if (count > 0)
    g_array_append_val (results, segment);
}

/* The non-empty blocks of a pair of ranks match in order. */
static void
expect_batch (GArray *results, const TuttiCalls *calls, const TuttiCall *call)
{
  g_autofree int *next_send = g_new0 (int, call->n_ranks);

  for (const TuttiBlock *block = call->recvs; block < call->recvs + call->n_recvs; block++) {
    const TuttiCall sender = tutti_calls_get (calls, block->peer);
    while (block->count > 0 && next_send[block->peer] < sender.n_sends) {
      const TuttiBlock *sent = &sender.sends[next_send[block->peer]++];
      if (sent->peer == call->rank && sent->count > 0) {
        expect (results, block->offset, block->count, block->peer, sent->offset);
        break;
      }
    }
  }
}

static void
expect_from_each (GArray *results, const TuttiCalls *calls, const TuttiCall *call)
{
  const gboolean gathers = call->op == TUTTI_ALLGATHER || call->op == TUTTI_ALLGATHERV;

  for (int peer = 0; peer < call->n_ranks; peer++) {
    const TuttiCall sender = tutti_calls_get (calls, peer);
    const TuttiBlock block = tutti_call_block (call, TUTTI_OUTPUT, peer);
    expect (results, block.offset, block.count, peer,
            gathers ? 0 : tutti_call_block (&sender, TUTTI_INPUT, call->rank).offset);
  }
}

static int
compare_offsets (const void *a, const void *b)
{
  const Segment *left = a, *right = b;
  return (left->offset > right->offset) - (left->offset < right->offset);
}

/* This is the definition of each operator. */
static GArray *
list_results (const TuttiCalls *calls, const TuttiCall *call)
{
  GArray *results = g_array_new (FALSE, FALSE, sizeof (Segment));
  const uint64_t count = tutti_call_extent (call, TUTTI_OUTPUT);
  const int source = tutti_operator_reduces (call->op) ? TUTTI_REDUCED : call->root;

  switch (call->op) {
  case TUTTI_ALLREDUCE:
  case TUTTI_REDUCE:
  case TUTTI_BROADCAST:
  case TUTTI_BARRIER:
    expect (results, 0, count, source, 0);
    break;
  case TUTTI_SCATTER:
  case TUTTI_REDUCESCATTER:
  case TUTTI_REDUCESCATTERV:
    expect (results, 0, count, source, tutti_call_block (call, TUTTI_INPUT, call->rank).offset);
    break;
  case TUTTI_SENDRECV:
    expect_batch (results, calls, call);
    break;
  default:
    expect_from_each (results, calls, call);
  }
  g_array_sort (results, compare_offsets);
  return results;
}

static char *
start_of (const TuttiTrial *trial, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&trial->call);

  if (alias.inner != alias.outer && buffer == alias.inner)
    return trial->blocks[alias.outer] + GUARD + alias.offset * trial->size;
  return trial->blocks[buffer] + GUARD;
}

TuttiTrial *
tutti_trial_new (const TuttiCalls *calls, int rank, uint64_t scratch_bytes,
                 const TuttiAllocator *allocator, GError **error)
{
  g_autoptr (TuttiTrial) trial = g_new0 (TuttiTrial, 1);

  trial->call = tutti_calls_get (calls, rank);
  trial->size = tutti_dtype_size (trial->call.dtype);
  trial->allocator = allocator;
  trial->results = list_results (calls, &trial->call);
  for (int i = 0; i < TUTTI_N_BUFFERS; i++) {
    trial->bytes[i] = i == TUTTI_SCRATCH ? scratch_bytes : own_bytes (&trial->call, i);
    trial->blocks[i] = allocator->allocate (trial->bytes[i] + 2 * GUARD);
    if (trial->blocks[i] == NULL) {
      g_autofree char *amount = tutti_size_format (trial->bytes[i]);
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "cannot allocate %s for the %s", amount,
                   tutti_buffer_names[i]);
      return NULL;
    }
  }
  tutti_region_add (start_of (trial, TUTTI_SCRATCH), scratch_bytes);
  trial->buffers = (TuttiBuffers){ start_of (trial, TUTTI_INPUT), start_of (trial, TUTTI_OUTPUT),
                                   start_of (trial, TUTTI_SCRATCH) };
  return g_steal_pointer (&trial);
}

void
tutti_trial_free (TuttiTrial *trial)
{
  if (trial == NULL)
    return;
  tutti_region_remove (trial->buffers.scratch, trial->bytes[TUTTI_SCRATCH]);
  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    if (trial->blocks[i] != NULL)
      trial->allocator->release (trial->blocks[i], trial->bytes[i] + 2 * GUARD);
  g_array_unref (trial->results);
  g_free (trial);
}

const TuttiBuffers *
tutti_trial_buffers (const TuttiTrial *trial)
{
  return &trial->buffers;
}

void
tutti_trial_arm (TuttiTrial *trial, uint64_t seed)
{
  const uint64_t count = tutti_call_extent (&trial->call, TUTTI_INPUT);
  char *input = start_of (trial, TUTTI_INPUT);

  trial->seed = seed;
  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    memset (trial->blocks[i], POISON, trial->bytes[i] + 2 * GUARD);
  tutti_pattern_write (&trial->call, seed, trial->call.rank, 0, MIN (count, TUTTI_PATTERN_PERIOD),
                       input);
  for (uint64_t done = TUTTI_PATTERN_PERIOD; done < count; done += TUTTI_PATTERN_PERIOD)
    memcpy (input + done * trial->size, input,
            MIN (count - done, TUTTI_PATTERN_PERIOD) * trial->size);
}

/* Counts the @count elements at @actual that differ from the @period at @expected, repeated. */
static uint64_t
count_differences (const char *actual, uint64_t count, const char *expected, size_t period,
                   size_t size)
{
  uint64_t wrong = 0;

  for (uint64_t done = 0; done < count; done += period) {
    const char *stretch = actual + done * size;
    const size_t bytes = MIN (count - done, period) * size;
    if (memcmp (stretch, expected, bytes) == 0)
      continue;
    for (size_t i = 0; i < bytes; i += size)
      wrong += memcmp (stretch + i, expected + i, size) != 0;
  }
  return wrong;
}

static uint64_t
wrong_in_segment (const TuttiTrial *trial, TuttiBuffer buffer, Segment segment)
{
  const size_t period = MIN (segment.count, TUTTI_PATTERN_PERIOD);
  g_autofree char *expected = g_malloc (period * trial->size);

  tutti_pattern_write (&trial->call, trial->seed, segment.rank, segment.position, period, expected);
  return count_differences (start_of (trial, buffer) + segment.offset * trial->size, segment.count,
                            expected, period, trial->size);
}

static uint64_t
wrong_in_poison (const TuttiTrial *trial, const char *start, uint64_t bytes)
{
  char poison[GUARD];

  memset (poison, POISON, sizeof poison);
  return count_differences (start, bytes / trial->size, poison, GUARD / trial->size, trial->size);
}

static uint64_t
wrong_in_output (const TuttiTrial *trial)
{
  const char *output = start_of (trial, TUTTI_OUTPUT);
  uint64_t wrong = 0, end = 0;

  for (guint i = 0; i < trial->results->len; i++) {
    const Segment segment = g_array_index (trial->results, Segment, i);
    wrong +=
        wrong_in_poison (trial, output + end * trial->size, (segment.offset - end) * trial->size) +
        wrong_in_segment (trial, TUTTI_OUTPUT, segment);
    end = segment.offset + segment.count;
  }
  return wrong;
}

static uint64_t
wrong_in_input_between (const TuttiTrial *trial, uint64_t start, uint64_t end)
{
  return wrong_in_segment (trial, TUTTI_INPUT,
                           (Segment){ start, end - start, trial->call.rank, start });
}

/* In place, only what the output does not cover must stay. */
static uint64_t
wrong_in_input (const TuttiTrial *trial)
{
  const TuttiAlias alias = tutti_call_alias (&trial->call);
  const uint64_t count = tutti_call_extent (&trial->call, TUTTI_INPUT);
  const uint64_t covered = tutti_call_extent (&trial->call, TUTTI_OUTPUT);

  if (alias.inner == alias.outer || covered == 0)
    return wrong_in_input_between (trial, 0, count);
  if (alias.inner == TUTTI_INPUT)
    return 0;
  return wrong_in_input_between (trial, 0, alias.offset) +
         wrong_in_input_between (trial, alias.offset + covered, count);
}

uint64_t
tutti_trial_wrong (const TuttiTrial *trial)
{
  uint64_t wrong = wrong_in_output (trial) + wrong_in_input (trial);

  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    wrong += wrong_in_poison (trial, trial->blocks[i], GUARD) +
             wrong_in_poison (trial, trial->blocks[i] + GUARD + trial->bytes[i], GUARD);
  return wrong;
}
