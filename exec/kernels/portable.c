/* The kernels in plain C, an element at a time: the definition that the others must match. */
#include "exec/kernels/sets.h"

#include "exec/kernels/half.h"

#include <math.h>

#define SAME(value) (value)
#define QUIET(value) (isnan (value) ? NAN : (value))

/* X (dtype, stored as, compared and divided as, added and multiplied as, widen, narrow) */
#define FOR_EACH_DTYPE(X)                                                                          \
  X (TUTTI_FP32, float, float, float, SAME, QUIET)                                                 \
  X (TUTTI_FP16, uint16_t, float, float, tutti_fp16_to_float, tutti_fp16_from_float)               \
  X (TUTTI_BF16, uint16_t, float, float, tutti_bf16_to_float, tutti_bf16_from_float)               \
  X (TUTTI_FP64, double, double, double, SAME, QUIET)                                              \
  X (TUTTI_INT8, int8_t, int64_t, uint64_t, SAME, SAME)                                            \
  X (TUTTI_INT16, int16_t, int64_t, uint64_t, SAME, SAME)                                          \
  X (TUTTI_INT32, int32_t, int64_t, uint64_t, SAME, SAME)                                          \
  X (TUTTI_INT64, int64_t, int64_t, uint64_t, SAME, SAME)                                          \
  X (TUTTI_UINT8, uint8_t, uint64_t, uint64_t, SAME, SAME)                                         \
  X (TUTTI_UINT16, uint16_t, uint64_t, uint64_t, SAME, SAME)                                       \
  X (TUTTI_UINT32, uint32_t, uint64_t, uint64_t, SAME, SAME)                                       \
  X (TUTTI_UINT64, uint64_t, uint64_t, uint64_t, SAME, SAME)

#define DEFINE_KERNELS(dtype, Stored, Value, Wrapping, widen, narrow)                              \
  static inline Value load_##dtype (const void *buffer, size_t at)                                 \
  {                                                                                                \
    Stored stored;                                                                                 \
    memcpy (&stored, (const char *) buffer + at, sizeof stored);                                   \
    return widen (stored);                                                                         \
  }                                                                                                \
                                                                                                   \
  static inline void store_##dtype (void *buffer, size_t at, Value value)                          \
  {                                                                                                \
    const Stored stored = (Stored) narrow (value);                                                 \
    memcpy ((char *) buffer + at, &stored, sizeof stored);                                         \
  }                                                                                                \
                                                                                                   \
  static inline Value combine_##dtype (TuttiRedop redop, Value a, Value b)                         \
  {                                                                                                \
    if (redop == TUTTI_MIN)                                                                        \
      return b < a || isnan ((double) b) ? b : a;                                                  \
    if (redop == TUTTI_MAX)                                                                        \
      return b > a || isnan ((double) b) ? b : a;                                                  \
    if (redop == TUTTI_PROD)                                                                       \
      return (Value) ((Wrapping) a * (Wrapping) b);                                                \
    return (Value) ((Wrapping) a + (Wrapping) b);                                                  \
  }                                                                                                \
                                                                                                   \
  static void reduce_##dtype (const TuttiReduction *job, size_t start, size_t end)                 \
  {                                                                                                \
    const TuttiReduction own = *job;                                                               \
    for (size_t i = start; i < end; i += sizeof (Stored)) {                                        \
      Value value = load_##dtype (own.sources[0], i);                                              \
      for (int s = 1; s < own.n_sources; s++)                                                      \
        value = combine_##dtype (own.redop, value, load_##dtype (own.sources[s], i));              \
      store_##dtype (own.target, i, value);                                                        \
    }                                                                                              \
  }                                                                                                \
                                                                                                   \
  static void divide_##dtype (void *target, const void *source, size_t bytes, int divisor)         \
  {                                                                                                \
    for (size_t i = 0; i < bytes; i += sizeof (Stored))                                            \
      store_##dtype (target, i, load_##dtype (source, i) / (Value) divisor);                       \
  }

FOR_EACH_DTYPE (DEFINE_KERNELS)

#define REDUCE_ROW(dtype, ...) [dtype] = reduce_##dtype,
#define DIVIDE_ROW(dtype, ...) [dtype] = divide_##dtype,

const TuttiKernelSet tutti_portable_kernels = {
  .name = "portable",
  .reduce = { FOR_EACH_DTYPE (REDUCE_ROW) },
  .divide = { FOR_EACH_DTYPE (DIVIDE_ROW) },
};
