#include "tests/exec/kernel-agreement.h"

#include "base/core/arith.h"
#include "exec/kernels/kernels.h"

#include <stdio.h>

enum { MAX_SOURCES = 5, MAX_BYTES = 6000, ROOM = MAX_BYTES + 3 * TUTTI_LINE_BYTES, N_CASES = 60 };
enum { DIVIDE = TUTTI_N_REDOPS };

typedef struct {
  TuttiDtype dtype;
  int operation; /* a reduction, or DIVIDE */
  int n_sources, shared_source, divisor;
  size_t count, whole_bytes, offsets[MAX_SOURCES + 1];
} Case;

/* The sources, then the target. The bytes around the operands are compared too. */
typedef struct {
  _Alignas(TUTTI_LINE_BYTES) unsigned char rows[MAX_SOURCES + 1][ROOM];
} Memory;

static uint64_t
draw (uint64_t *seed)
{
  return *seed = tutti_mix (*seed, 1);
}

/* Often zero, subnormal, near 1, huge, infinite or NaN; as integers, these are the extremes. */
static uint64_t
draw_element (TuttiDtype dtype, uint64_t *seed)
{
  const int bits = 8 * (int) tutti_dtype_size (dtype);
  const int exponent_bits = dtype == TUTTI_FP64                          ? 11
                            : dtype == TUTTI_FP32 || dtype == TUTTI_BF16 ? 8
                                                                         : 5;
  const int fraction_bits = bits - 1 - exponent_bits;
  const uint64_t top = (1U << exponent_bits) - 1, any = draw (seed), pick = draw (seed);
  const uint64_t exponents[] = { 0, 1, top / 2 - 1, top / 2, top / 2, top / 2 + 3, top - 1, top };
  const uint64_t fractions[] = { 0, 1, UINT64_MAX, any };

  if (pick % 4 == 0)
    return any;
  return (pick >> 2 & 1) << (bits - 1) | exponents[pick >> 3 & 7] << fraction_bits |
         (fractions[pick >> 6 & 3] & (((uint64_t) 1 << fraction_bits) - 1));
}

static Case
draw_case (TuttiDtype dtype, int operation, Memory *memory, uint64_t *seed)
{
  const size_t size = tutti_dtype_size (dtype), alignment = draw (seed) % 4 == 0 ? 1 : size;
  const size_t bytes = draw (seed) % 2 ? draw (seed) % 300 : MAX_BYTES - draw (seed) % 2000;
  Case drawn = { .dtype = dtype, .operation = operation, .count = bytes / size };

  drawn.n_sources = 1 + (int) (draw (seed) % MAX_SOURCES);
  drawn.shared_source = (int) (draw (seed) % (3 * (uint64_t) drawn.n_sources));
  drawn.divisor = 1 + (int) (draw (seed) % 40);
  drawn.whole_bytes = draw (seed) % 2 ? SIZE_MAX : 0;
  memset (memory, 0xa5, sizeof *memory);
  for (int row = 0; row <= MAX_SOURCES; row++) {
    drawn.offsets[row] = TUTTI_LINE_BYTES + draw (seed) % TUTTI_LINE_BYTES / alignment * alignment;
    for (size_t i = 0; row < drawn.n_sources && i < drawn.count; i++) {
      const uint64_t element = draw_element (dtype, seed);
      memcpy (&memory->rows[row][drawn.offsets[row] + i * size], &element, size);
    }
  }
  return drawn;
}

static void
run_case (const TuttiKernelSet *set, const Case *drawn, Memory *memory)
{
  const int target_row =
      drawn->shared_source < drawn->n_sources ? drawn->shared_source : MAX_SOURCES;
  void *target = &memory->rows[target_row][drawn->offsets[target_row]];
  const void *sources[MAX_SOURCES];

  for (int row = 0; row < MAX_SOURCES; row++)
    sources[row] = &memory->rows[row][drawn->offsets[row]];
  tutti_kernels_use (set);
  if (drawn->operation == DIVIDE)
    tutti_divide (drawn->dtype, target, sources[0], drawn->count, drawn->divisor);
  else
    tutti_reduce_part (drawn->dtype, drawn->operation, target, sources, drawn->n_sources,
                       drawn->count, drawn->whole_bytes);
}

static size_t
to_line (const void *pointer)
{
  return -(uintptr_t) pointer % TUTTI_LINE_BYTES;
}

/* Not every processor's own choice of copy reaches these. */
static int
count_wrong_copies (TuttiCopyKernel kernel)
{
  static Memory expected, actual;
  uint64_t seed = 1;
  int n_wrong = 0;

  for (int i = 0; i < N_CASES && kernel != NULL; i++) {
    const Case drawn = draw_case (TUTTI_UINT8, TUTTI_SUM, &expected, &seed);
    const size_t bytes = drawn.count - drawn.count % TUTTI_LINE_BYTES;

    actual = expected;
    memcpy (expected.rows[1] + to_line (expected.rows[1]), &expected.rows[0][drawn.offsets[0]],
            bytes);
    kernel (actual.rows[1] + to_line (actual.rows[1]), &actual.rows[0][drawn.offsets[0]], bytes);
    if (memcmp (expected.rows, actual.rows, sizeof actual.rows) != 0) {
      printf ("a copy of %zu bytes differs\n", bytes);
      n_wrong++;
    }
  }
  return n_wrong;
}

int
count_disagreements (const TuttiKernelSet *set)
{
  static Memory expected, actual;
  uint64_t seed = 1;
  int n_wrong = count_wrong_copies (set->copy) + count_wrong_copies (set->stream);

  for (TuttiDtype dtype = 0; dtype < TUTTI_N_DTYPES; dtype++)
    for (int i = 0; i < N_CASES * (DIVIDE + 1); i++) {
      const Case drawn = draw_case (dtype, i / N_CASES, &expected, &seed);
      actual = expected;
      run_case (&tutti_portable_kernels, &drawn, &expected);
      run_case (set, &drawn, &actual);
      if (memcmp (expected.rows, actual.rows, sizeof actual.rows) == 0)
        continue;
      printf ("%s differs: %s %s, %d sources of %zu elements\n", set->name,
              tutti_dtype_names[dtype],
              drawn.operation == DIVIDE ? "divide" : tutti_redop_names[drawn.operation],
              drawn.n_sources, drawn.count);
      n_wrong++;
    }
  return n_wrong;
}
