#include "exec/bench/pattern.h"

#include "base/core/arith.h"
#include "exec/kernels/half.h"

/* A product of this many factors of 2 or 1/2 stays a normal number in fp16. */
#define MAX_FACTORS 14

typedef struct {
  const TuttiCall *call;
  uint64_t draw; /* random, and the same on all ranks */
} Position;

static gboolean
is_float (TuttiDtype dtype)
{
  return dtype <= TUTTI_FP64;
}

static gboolean
is_signed (TuttiDtype dtype)
{
  return dtype <= TUTTI_INT64;
}

static uint64_t
random_bits (Position at, int rank)
{
  return tutti_mix (at.draw, rank);
}

/* Whether @rank is among the @n that count at this position. */
static gboolean
counts (Position at, int rank, int n)
{
  return (at.draw / 2 + rank) % at.call->n_ranks < (uint64_t) n;
}

/* One rank alone holds the extreme, so its loss shows however many ranks there are. */
static int
extreme_input (Position at, int rank)
{
  const gboolean high = counts (at, rank, 1) == (at.call->redop == TUTTI_MAX);
  const int value = 1 + (int) (random_bits (at, rank) % 60) + (high ? 60 : 0);

  return is_signed (at.call->dtype) ? value - 90 : value;
}

static double
float_input (Position at, int rank)
{
  const TuttiDtype dtype = at.call->dtype;
  const uint64_t bits = random_bits (at, rank);

  if (at.call->redop == TUTTI_MIN || at.call->redop == TUTTI_MAX)
    return extreme_input (at, rank);
  if (at.call->redop == TUTTI_PROD)
    return (bits & 1 ? -1 : 1) * (!counts (at, rank, MAX_FACTORS) ? 1 : bits & 2 ? 2 : 0.5);

  /* All whole numbers up to this one are exact. */
  const int limit = dtype == TUTTI_BF16 ? 1 << 8 : dtype == TUTTI_FP16 ? 1 << 11 : 1 << 24;
  const int n_terms = MIN (at.call->n_ranks, limit / 4);
  return counts (at, rank, n_terms) ? (double) (1 + bits % (limit / n_terms)) : 0;
}

static double
float_result (Position at)
{
  const TuttiRedop redop = at.call->redop;
  double result = float_input (at, 0);

  for (int rank = 1; rank < at.call->n_ranks; rank++) {
    const double value = float_input (at, rank);
    if (redop == TUTTI_MIN || redop == TUTTI_MAX)
      result = (value < result) == (redop == TUTTI_MIN) ? value : result;
    else
      result = redop == TUTTI_PROD ? result * value : result + value;
  }
  return redop == TUTTI_AVG ? result / at.call->n_ranks : result;
}

static uint64_t
float_bits (TuttiDtype dtype, double value)
{
  uint64_t bits;

  if (dtype == TUTTI_FP16)
    return tutti_fp16_from_float ((float) value);
  if (dtype == TUTTI_BF16)
    return tutti_bf16_from_float ((float) value);
  if (dtype == TUTTI_FP32)
    return tutti_float_bits ((float) value);
  memcpy (&bits, &value, sizeof bits);
  return bits;
}

/* Integers wrap, which is exact in any order. Odd factors never lose each other's bits. */
static uint64_t
integer_input (Position at, int rank)
{
  if (at.call->redop == TUTTI_MIN || at.call->redop == TUTTI_MAX)
    return (uint64_t) (int64_t) extreme_input (at, rank);
  return random_bits (at, rank) | (at.call->redop == TUTTI_PROD);
}

static uint64_t
integer_average (const TuttiCall *call, uint64_t sum)
{
  const unsigned unused = 64 - 8 * tutti_dtype_size (call->dtype);

  if (is_signed (call->dtype))
    return ((int64_t) (sum << unused) >> unused) / call->n_ranks;
  return (sum << unused >> unused) / call->n_ranks;
}

static uint64_t
integer_result (Position at)
{
  const TuttiRedop redop = at.call->redop;
  uint64_t result = integer_input (at, 0);

  for (int rank = 1; rank < at.call->n_ranks; rank++) {
    const uint64_t value = integer_input (at, rank);
    if (redop == TUTTI_MIN || redop == TUTTI_MAX)
      result = ((int64_t) value < (int64_t) result) == (redop == TUTTI_MIN) ? value : result;
    else
      result = redop == TUTTI_PROD ? result * value : result + value;
  }
  return redop == TUTTI_AVG ? integer_average (at.call, result) : result;
}

static uint64_t
element_bits (Position at, int rank)
{
  const TuttiDtype dtype = at.call->dtype;

  if (!tutti_operator_reduces (at.call->op))
    return random_bits (at, rank);
  if (is_float (dtype))
    return float_bits (dtype, rank == TUTTI_REDUCED ? float_result (at) : float_input (at, rank));
  return rank == TUTTI_REDUCED ? integer_result (at) : integer_input (at, rank);
}

void
tutti_pattern_write (const TuttiCall *call, uint64_t seed, int rank, uint64_t position,
                     size_t count, void *elements)
{
  const size_t size = tutti_dtype_size (call->dtype);
  const uint64_t base = tutti_mix (0, seed);

  for (size_t i = 0; i < count; i++) {
    const Position at = { call, tutti_mix (base, (position + i) % TUTTI_PATTERN_PERIOD) };
    const uint64_t bits = GUINT64_TO_LE (element_bits (at, rank));
    memcpy ((char *) elements + i * size, &bits, size);
  }
}
