/* The monotonic clock, in seconds. Reading it is no system call. */
#pragma once

#include <time.h>

static inline double
tutti_now (void)
{
  struct timespec now;

  clock_gettime (CLOCK_MONOTONIC, &now);
  return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

/* @seconds as a timeout for poll(), rounded up. */
static inline int
tutti_poll_timeout (double seconds)
{
  if (seconds <= 0)
    return 0;
  return seconds > 3600 ? 3600 * 1000 : (int) (seconds * 1e3) + 1;
}
