/* The 16-bit floating-point formats. Narrowing rounds to nearest even, and gives the positive quiet
 * NaN for any NaN. */
#pragma once

#include <stdint.h>
#include <string.h>

#define TUTTI_FP16_NAN 0x7e00U
#define TUTTI_BF16_NAN 0x7fc0U

static inline uint32_t
tutti_float_bits (float value)
{
  uint32_t bits;
  memcpy (&bits, &value, sizeof bits);
  return bits;
}

static inline float
tutti_float_from_bits (uint32_t bits)
{
  float value;
  memcpy (&value, &bits, sizeof value);
  return value;
}

static inline float
tutti_bf16_to_float (uint16_t half)
{
  return tutti_float_from_bits ((uint32_t) half << 16);
}

static inline uint16_t
tutti_bf16_from_float (float value)
{
  const uint32_t bits = tutti_float_bits (value);
  return value != value ? TUTTI_BF16_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float
tutti_fp16_to_float (uint16_t half)
{
  const uint32_t sign = (half & 0x8000U) << 16, magnitude = half & 0x7fffU;

  if (magnitude < 0x400)
    return tutti_float_from_bits (sign | tutti_float_bits ((float) magnitude * 0x1p-24F));
  const uint32_t bias = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
  return tutti_float_from_bits (sign | ((magnitude << 13) + (bias << 23)));
}

static inline uint16_t
tutti_fp16_from_float (float value)
{
  const uint32_t sign = tutti_float_bits (value) >> 16 & 0x8000;
  const uint32_t bits = tutti_float_bits (value) & 0x7fffffff;
  const float magnitude = tutti_float_from_bits (bits);

  if (value != value)
    return TUTTI_FP16_NAN;
  if (magnitude >= 0x1p16F)
    return sign | 0x7c00;
  /* Floats near 0.5 are as far apart as fp16's subnormals, so the addition does the rounding. */
  if (magnitude < 0x1p-14F)
    return sign | (tutti_float_bits (magnitude + 0.5F) - tutti_float_bits (0.5F));
  return sign | (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}
