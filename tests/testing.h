/* cmocka, with the headers that it needs first; assertions on GError, and random choices. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <math.h>
#include <string.h>

#define assert_no_error(error)                                                                     \
  do {                                                                                             \
    if ((error) != NULL)                                                                           \
      fail_msg ("%s", (error)->message);                                                           \
  } while (0)

#define assert_error_says(error, text)                                                             \
  do {                                                                                             \
    if ((error) == NULL || strstr ((error)->message, text) == NULL)                                \
      fail_msg ("expected an error with \"%s\", got: %s", text,                                    \
                (error) != NULL ? (error)->message : "none");                                      \
  } while (0)

/* @tolerance is relative to @expected. */
#define assert_close(actual, expected, tolerance)                                                  \
  do {                                                                                             \
    const double got_ = (actual), wanted_ = (expected);                                            \
    if (!(fabs (got_ - wanted_) <= (tolerance) *fabs (wanted_)))                                   \
      fail_msg ("%s is %.9g, expected %.9g", #actual, got_, wanted_);                              \
  } while (0)

static inline int
random_divisor (GRand *random, int n)
{
  int divisor = g_rand_int_range (random, 1, n + 1);

  while (n % divisor != 0)
    divisor--;
  return divisor;
}
