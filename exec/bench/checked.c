#include "exec/bench/checked.h"

#include "base/core/error.h"
#include "base/text/units.h"
#include "exec/bench/pattern.h"
#include "exec/memory/heap.h"

#define GUARD ((size_t) 256)
#define POISON 0xa5

/* Elements of a buffer that must hold the input of @rank, or TUTTI_REDUCED, from @position on. */
typedef struct {
  uint64_t offset, count;
  int rank;
  uint64_t position;
} Segment;

struct TuttiCheckedBuffers {
  TuttiCall call;
  size_t size; /* of an element */
  gboolean is_shared;
  char *blocks[TUTTI_N_BUFFERS]; /* each a guard, a buffer and a guard */
  uint64_t bytes[TUTTI_N_BUFFERS];
  TuttiBuffers buffers;
  GArray *results; /* of Segment: the output, in order */
  uint64_t seed;
};

uint64_t
tutti_checked_own_bytes (const TuttiCall *call, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (call);

  if (alias.inner != alias.outer && buffer == alias.inner)
    return 0;
  return tutti_call_extent (call, buffer) * tutti_dtype_size (call->dtype);
}

uint64_t
tutti_checked_bytes (const TuttiCall *call, uint64_t scratch_bytes)
{
  return tutti_checked_own_bytes (call, TUTTI_INPUT) +
         tutti_checked_own_bytes (call, TUTTI_OUTPUT) + scratch_bytes;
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
start_of (const TuttiCheckedBuffers *checked, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&checked->call);

  if (alias.inner != alias.outer && buffer == alias.inner)
    return checked->blocks[alias.outer] + GUARD + alias.offset * checked->size;
  return checked->blocks[buffer] + GUARD;
}

TuttiCheckedBuffers *
tutti_checked_new (const TuttiCalls *calls, int rank, uint64_t scratch_bytes, gboolean is_shared,
                   GError **error)
{
  g_autoptr (TuttiCheckedBuffers) checked = g_new0 (TuttiCheckedBuffers, 1);

  checked->call = tutti_calls_get (calls, rank);
  checked->size = tutti_dtype_size (checked->call.dtype);
  checked->is_shared = is_shared;
  checked->results = list_results (calls, &checked->call);
  for (int i = 0; i < TUTTI_N_BUFFERS; i++) {
    checked->bytes[i] =
        i == TUTTI_SCRATCH ? scratch_bytes : tutti_checked_own_bytes (&checked->call, i);
    const size_t bytes = checked->bytes[i] + 2 * GUARD;
    checked->blocks[i] = is_shared ? tutti_heap_alloc (bytes, NULL) : g_try_malloc (bytes);
    if (checked->blocks[i] == NULL) {
      g_autofree char *amount = tutti_size_format (checked->bytes[i]);
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "cannot allocate %s for the %s", amount,
                   tutti_buffer_names[i]);
      return NULL;
    }
  }
  tutti_region_add (start_of (checked, TUTTI_SCRATCH), scratch_bytes);
  checked->buffers =
      (TuttiBuffers){ start_of (checked, TUTTI_INPUT), start_of (checked, TUTTI_OUTPUT),
                      start_of (checked, TUTTI_SCRATCH) };
  return g_steal_pointer (&checked);
}

void
tutti_checked_free (TuttiCheckedBuffers *checked)
{
  if (checked == NULL)
    return;
  tutti_region_remove (checked->buffers.scratch, checked->bytes[TUTTI_SCRATCH]);
  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    if (checked->is_shared)
      tutti_heap_free (checked->blocks[i]);
    else
      g_free (checked->blocks[i]);
  g_array_unref (checked->results);
  g_free (checked);
}

const TuttiBuffers *
tutti_checked_get (const TuttiCheckedBuffers *checked)
{
  return &checked->buffers;
}

void
tutti_checked_arm (TuttiCheckedBuffers *checked, uint64_t seed)
{
  const uint64_t count = tutti_call_extent (&checked->call, TUTTI_INPUT);
  char *input = start_of (checked, TUTTI_INPUT);

  checked->seed = seed;
  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    memset (checked->blocks[i], POISON, checked->bytes[i] + 2 * GUARD);
  tutti_pattern_write (&checked->call, seed, checked->call.rank, 0,
                       MIN (count, TUTTI_PATTERN_PERIOD), input);
  for (uint64_t done = TUTTI_PATTERN_PERIOD; done < count; done += TUTTI_PATTERN_PERIOD)
    memcpy (input + done * checked->size, input,
            MIN (count - done, TUTTI_PATTERN_PERIOD) * checked->size);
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
wrong_in_segment (const TuttiCheckedBuffers *checked, TuttiBuffer buffer, Segment segment)
{
  const size_t period = MIN (segment.count, TUTTI_PATTERN_PERIOD);
  g_autofree char *expected = g_malloc (period * checked->size);

  tutti_pattern_write (&checked->call, checked->seed, segment.rank, segment.position, period,
                       expected);
  return count_differences (start_of (checked, buffer) + segment.offset * checked->size,
                            segment.count, expected, period, checked->size);
}

static uint64_t
wrong_in_poison (const TuttiCheckedBuffers *checked, const char *start, uint64_t bytes)
{
  char poison[GUARD];

  memset (poison, POISON, sizeof poison);
  return count_differences (start, bytes / checked->size, poison, GUARD / checked->size,
                            checked->size);
}

static uint64_t
wrong_in_output (const TuttiCheckedBuffers *checked)
{
  const char *output = start_of (checked, TUTTI_OUTPUT);
  uint64_t wrong = 0, end = 0;

  for (guint i = 0; i < checked->results->len; i++) {
    const Segment segment = g_array_index (checked->results, Segment, i);
    wrong += wrong_in_poison (checked, output + end * checked->size,
                              (segment.offset - end) * checked->size) +
             wrong_in_segment (checked, TUTTI_OUTPUT, segment);
    end = segment.offset + segment.count;
  }
  return wrong;
}

static uint64_t
wrong_in_input_between (const TuttiCheckedBuffers *checked, uint64_t start, uint64_t end)
{
  return wrong_in_segment (checked, TUTTI_INPUT,
                           (Segment){ start, end - start, checked->call.rank, start });
}

/* In place, only what the output does not cover must stay. */
static uint64_t
wrong_in_input (const TuttiCheckedBuffers *checked)
{
  const TuttiAlias alias = tutti_call_alias (&checked->call);
  const uint64_t count = tutti_call_extent (&checked->call, TUTTI_INPUT);
  const uint64_t covered = tutti_call_extent (&checked->call, TUTTI_OUTPUT);

  if (alias.inner == alias.outer || covered == 0)
    return wrong_in_input_between (checked, 0, count);
  if (alias.inner == TUTTI_INPUT)
    return 0;
  return wrong_in_input_between (checked, 0, alias.offset) +
         wrong_in_input_between (checked, alias.offset + covered, count);
}

uint64_t
tutti_checked_wrong (const TuttiCheckedBuffers *checked)
{
  uint64_t wrong = wrong_in_output (checked) + wrong_in_input (checked);

  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    wrong += wrong_in_poison (checked, checked->blocks[i], GUARD) +
             wrong_in_poison (checked, checked->blocks[i] + GUARD + checked->bytes[i], GUARD);
  return wrong;
}
