/* Integer arithmetic that cutting and indexing need everywhere. */
#pragma once

#include <stdint.h>

/* -1, 0 or 1, for sorting. */
#define TUTTI_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline uint64_t
tutti_ceil_div (uint64_t a, uint64_t b)
{
  return a / b + (a % b != 0);
}

/* floor (a * b / c), without overflow in the product. */
static inline uint64_t
tutti_scale (uint64_t a, uint64_t b, uint64_t c)
{
  uint64_t product;
  if (!__builtin_mul_overflow (a, b, &product))
    return product / c;
  return (uint64_t) ((unsigned __int128) a * b / c);
}

/* @a modulo @p, never negative. */
static inline int
tutti_mod (int a, int p)
{
  return (a % p + p) % p;
}

static inline int
tutti_ceil_log2 (int n)
{
  return n <= 1 ? 0 : 32 - __builtin_clz ((unsigned) n - 1);
}

/* The greatest that is not above @n; 1 for less. */
static inline int
tutti_power_of_two_in (int n)
{
  return n <= 1 ? 1 : 1 << (31 - __builtin_clz ((unsigned) n));
}

static inline int
tutti_gcd (int a, int b)
{
  while (b != 0) {
    const int rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* Folds @value into @hash with SplitMix64's finaliser. Also serves as a seeded random source. */
static inline uint64_t
tutti_mix (uint64_t hash, uint64_t value)
{
  uint64_t z = (hash ^ value) + 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}
