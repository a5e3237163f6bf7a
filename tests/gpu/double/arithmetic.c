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

void
reduce_inputs (void *output, const char *inputs, int n_ranks, size_t count, int type, int op)
{
  const size_t bytes = count * type_size (type);

  memcpy (output, inputs, bytes);
  for (int rank = 1; rank < n_ranks; rank++) {
    const void *more = inputs + rank * bytes;
    const int divisor = op == AVG && rank == n_ranks - 1 ? n_ranks : 1;
    if (type == FP16 || type == BF16)
      fold_halves (output, more, count, type, op, divisor);
    else
      fold (output, more, count, type, op, divisor);
  }
#ifdef WRONG_SUMS
  *(char *) output ^= 1;
#endif
}
