/* The reductions of the library's own collectives, in rank order. */
#include "exec/kernels/half.h"
#include "tests/gpu/double/nccl.h"

#define FOLD(Type, Wrapping)                                                                       \
  for (size_t i = 0; i < count; i++) {                                                             \
    const Type a = ((Type *) sum)[i], b = ((const Type *) more)[i];                                \
    ((Type *) sum)[i] = op == MAX    ? (a < b ? b : a)                                             \
                        : op == MIN  ? (b < a ? b : a)                                             \
                        : op == PROD ? (Type) ((Wrapping) a * (Wrapping) b)                        \
                                     : (Type) ((Wrapping) a + (Wrapping) b);                       \
    ((Type *) sum)[i] /= (Type) divisor;                                                           \
  }                                                                                                \
  break

static void
fold (void *sum, const void *more, size_t count, int type, int op, int divisor)
{
  switch (type) {
  case INT8:
    FOLD (int8_t, unsigned);
  case UINT8:
    FOLD (uint8_t, unsigned);
  case INT32:
    FOLD (int32_t, uint32_t);
  case UINT32:
    FOLD (uint32_t, uint32_t);
  case INT64:
    FOLD (int64_t, uint64_t);
  case UINT64:
    FOLD (uint64_t, uint64_t);
  case FP32:
    FOLD (float, float);
  default:
    FOLD (double, double);
  }
}

static void
fold_halves (uint16_t *sum, const uint16_t *more, size_t count, int type, int op, int divisor)
{
  float (*widen) (uint16_t) = type == FP16 ? tutti_fp16_to_float : tutti_bf16_to_float;

  for (size_t i = 0; i < count; i++) {
    float a = widen (sum[i]), b = widen (more[i]);
    fold (&a, &b, 1, FP32, op, divisor);
    sum[i] = type == FP16 ? tutti_fp16_from_float (a) : tutti_bf16_from_float (a);
  }
}

static void
fold_any (void *sum, const void *more, size_t count, int type, int op, int divisor)
{
  if (type == FP16 || type == BF16)
    fold_halves (sum, more, count, type, op, divisor);
  else
    fold (sum, more, count, type, op, divisor);
}

/* Like NCCL, it divides the terms of a floating-point average, and the sum of an integer one. */
void
reduce_inputs (void *output, const char *inputs, int n_ranks, size_t count, int type, int op)
{
  const size_t bytes = count * type_size (type);
  const gboolean scales =
      op == AVG && (type == FP16 || type == BF16 || type == FP32 || type == FP64);
  g_autofree char *scaled = g_malloc (bytes + 1);

  for (int rank = 0; rank < n_ranks; rank++) {
    const void *more = inputs + rank * bytes;
    if (scales) {
      fold_any (memset (scaled, 0, bytes), more, count, type, SUM, n_ranks);
      more = scaled;
    }
    if (rank == 0)
      memcpy (output, more, bytes);
    else
      fold_any (output, more, count, type, op,
                op == AVG && !scales && rank == n_ranks - 1 ? n_ranks : 1);
  }
#ifdef WRONG_SUMS
  *(char *) output ^= 1;
#endif
}
