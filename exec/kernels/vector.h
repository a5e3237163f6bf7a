/* The vector kernels, compiled once for each instruction set. The file that includes this defines:
 *
 *   KERNEL_SET, NAME  the set to define, and its name
 *   WIDTH             the bytes of a vector
 *   TARGET            the attribute that enables the instructions
 *   WIDEN_FP16 (v, i), NARROW_FP16 (a, b)  half i of a vector as floats, and two of those as one
 *   STREAM (p, v), END_STREAM ()           a store past the cache, and what publishes such stores;
 *                                          left undefined where there is none */
#pragma once

#include "exec/kernels/sets.h"

#include <stdint.h>
#include <string.h>

/* Types and reductions are constants once these are inlined, so their switches cost nothing. */
#define INLINE static inline __attribute__ ((always_inline)) TARGET
#define VECTOR(Element) Element __attribute__ ((vector_size (WIDTH)))

typedef VECTOR (uint32_t) Bits;
typedef VECTOR (float) Floats;
typedef VECTOR (double) Doubles;

/* One vector of memory while it is computed with. Only the 16-bit floats need @second. */
typedef struct {
  Bits first, second;
} Lanes;

INLINE bool
is_half (TuttiDtype dtype)
{
  return dtype == TUTTI_FP16 || dtype == TUTTI_BF16;
}

INLINE Bits
choose (Bits mask, Bits yes, Bits no)
{
  return ((yes ^ no) & mask) ^ no;
}

INLINE Lanes
load (TuttiDtype dtype, const void *buffer, size_t at)
{
  Bits bits;

  memcpy (&bits, (const char *) buffer + at, WIDTH);
  if (dtype == TUTTI_FP16)
    return (Lanes){ (Bits) WIDEN_FP16 (bits, 0), (Bits) WIDEN_FP16 (bits, 1) };
  if (dtype == TUTTI_BF16)
    return (Lanes){ bits << 16, bits & 0xffff0000 };
  return (Lanes){ bits, bits };
}

#define IS_NAN(vector) ((Bits) ((vector) != (vector)))

INLINE Bits
quieten (Bits floats)
{
  return choose (IS_NAN ((Floats) floats), (Bits){ 0 } + 0x7fc00000, floats);
}

/* The result is in the upper halves. */
INLINE Bits
round_to_bf16 (Bits floats)
{
  floats = quieten (floats);
  return floats + 0x7fff + (floats >> 16 & 1);
}

INLINE Bits
narrow (TuttiDtype dtype, Lanes lanes)
{
  switch (dtype) {
  case TUTTI_FP32:
    return quieten (lanes.first);
  case TUTTI_FP16:
    return (Bits) NARROW_FP16 (quieten (lanes.first), quieten (lanes.second));
  case TUTTI_BF16:
    return round_to_bf16 (lanes.first) >> 16 | (round_to_bf16 (lanes.second) & 0xffff0000);
  case TUTTI_FP64:
    return choose (IS_NAN ((Doubles) lanes.first),
                   (Bits) ((VECTOR (uint64_t)){ 0 } + 0x7ff8000000000000), lanes.first);
  default:
    return lanes.first;
  }
}

INLINE void
store (void *buffer, size_t at, Bits bits, bool streaming __attribute__ ((unused)))
{
#ifdef STREAM
  if (streaming) {
    STREAM ((void *) ((char *) buffer + at), bits);
    return;
  }
#endif
  memcpy ((char *) buffer + at, &bits, WIDTH);
}

/* Compares as @Element, and adds or multiplies as @Wrapping. */
#define COMBINE(Element, Wrapping)                                                                 \
  (redop == TUTTI_SUM    ? (Bits) ((VECTOR (Wrapping)) a + (VECTOR (Wrapping)) b)                  \
   : redop == TUTTI_PROD ? (Bits) ((VECTOR (Wrapping)) a * (VECTOR (Wrapping)) b)                  \
                         : choose ((Bits) ((VECTOR (Element)) low < (VECTOR (Element)) high) |     \
                                       IS_NAN ((VECTOR (Element)) b),                              \
                                   b, a))

INLINE Bits
combine_bits (TuttiDtype dtype, TuttiRedop redop, Bits a, Bits b)
{
  /* b wins if low < high. */
  const Bits low = redop == TUTTI_MIN ? b : a, high = redop == TUTTI_MIN ? a : b;

  switch (dtype) {
  case TUTTI_FP64:
    return COMBINE (double, double);
  case TUTTI_INT8:
    return COMBINE (int8_t, uint8_t);
  case TUTTI_INT16:
    return COMBINE (int16_t, uint16_t);
  case TUTTI_INT32:
    return COMBINE (int32_t, uint32_t);
  case TUTTI_INT64:
    return COMBINE (int64_t, uint64_t);
  case TUTTI_UINT8:
    return COMBINE (uint8_t, uint8_t);
  case TUTTI_UINT16:
    return COMBINE (uint16_t, uint16_t);
  case TUTTI_UINT32:
    return COMBINE (uint32_t, uint32_t);
  case TUTTI_UINT64:
    return COMBINE (uint64_t, uint64_t);
  default:
    return COMBINE (float, float);
  }
}

INLINE Lanes
combine (TuttiDtype dtype, TuttiRedop redop, Lanes a, Lanes b)
{
  a.first = combine_bits (dtype, redop, a.first, b.first);
  if (is_half (dtype))
    a.second = combine_bits (dtype, redop, a.second, b.second);
  return a;
}

INLINE void
reduce_as (TuttiDtype dtype, TuttiRedop redop, TuttiReduction job, size_t start, size_t end)
{
  const void *first = job.sources[0], *second = job.sources[1];

  for (size_t at = start; at < end; at += WIDTH) {
    Lanes lanes = combine (dtype, redop, load (dtype, first, at), load (dtype, second, at));
    for (int s = 2; __builtin_expect (s < job.n_sources, 0); s++)
      lanes = combine (dtype, redop, lanes, load (dtype, job.sources[s], at));
    store (job.target, at, narrow (dtype, lanes), job.streaming);
  }
}

INLINE void
reduce (TuttiDtype dtype, const TuttiReduction *job, size_t start, size_t end)
{
  if (job->redop == TUTTI_PROD)
    reduce_as (dtype, TUTTI_PROD, *job, start, end);
  else if (job->redop == TUTTI_MIN)
    reduce_as (dtype, TUTTI_MIN, *job, start, end);
  else if (job->redop == TUTTI_MAX)
    reduce_as (dtype, TUTTI_MAX, *job, start, end);
  else
    reduce_as (dtype, TUTTI_SUM, *job, start, end);
#ifdef STREAM
  if (job->streaming)
    END_STREAM ();
#endif
}

INLINE void
divide (TuttiDtype dtype, void *target, const void *source, size_t bytes, int divisor)
{
  for (size_t at = 0; at < bytes; at += WIDTH) {
    Lanes lanes = load (dtype, source, at);
    lanes.first = dtype == TUTTI_FP64 ? (Bits) ((Doubles) lanes.first / (double) divisor)
                                      : (Bits) ((Floats) lanes.first / (float) divisor);
    if (is_half (dtype))
      lanes.second = (Bits) ((Floats) lanes.second / (float) divisor);
    store (target, at, narrow (dtype, lanes), false);
  }
}

static TARGET void
copy (void *target, const void *source, size_t bytes)
{
  for (size_t at = 0; at < bytes; at += WIDTH) {
    store (target, at, load (TUTTI_UINT8, source, at).first, false);
    __asm__(""); /* or the compiler calls memcpy() */
  }
}

#ifdef STREAM
static TARGET void
stream (void *target, const void *source, size_t bytes)
{
  for (size_t at = 0; at < bytes; at += WIDTH)
    store (target, at, load (TUTTI_UINT8, source, at).first, true);
  END_STREAM ();
}
#endif

#define FOR_EACH_FLOAT(X) X (TUTTI_FP32) X (TUTTI_FP16) X (TUTTI_BF16) X (TUTTI_FP64)
#define FOR_EACH_SIGNED(X) X (TUTTI_INT8) X (TUTTI_INT16) X (TUTTI_INT32) X (TUTTI_INT64)
#define FOR_EACH_UNSIGNED(X) X (TUTTI_UINT8) X (TUTTI_UINT16) X (TUTTI_UINT32) X (TUTTI_UINT64)
#define FOR_EACH_DTYPE(X) FOR_EACH_FLOAT (X) FOR_EACH_SIGNED (X) FOR_EACH_UNSIGNED (X)

#define DEFINE_REDUCE(dtype)                                                                       \
  static TARGET void reduce_##dtype (const TuttiReduction *job, size_t start, size_t end)          \
  {                                                                                                \
    reduce (dtype, job, start, end);                                                               \
  }
#define DEFINE_DIVIDE(dtype)                                                                       \
  static TARGET void divide_##dtype (void *target, const void *source, size_t bytes, int divisor)  \
  {                                                                                                \
    divide (dtype, target, source, bytes, divisor);                                                \
  }
#define REDUCE_ROW(dtype) [dtype] = reduce_##dtype,
#define DIVIDE_ROW(dtype) [dtype] = divide_##dtype,

FOR_EACH_DTYPE (DEFINE_REDUCE)
FOR_EACH_FLOAT (DEFINE_DIVIDE)

const TuttiKernelSet KERNEL_SET = {
  .name = NAME,
  .reduce = { FOR_EACH_DTYPE (REDUCE_ROW) },
  .divide = { FOR_EACH_FLOAT (DIVIDE_ROW) },
  .copy = copy,
#ifdef STREAM
  .stream = stream,
#endif
};
