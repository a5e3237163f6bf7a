/* The one timing loop, for `tutti run` on ranks and on GPUs, and for `tutti probe`. */
#pragma once

#include <glib.h>

/* Gets the number of the call, from 0. */
typedef gboolean (*TuttiTimingFunc) (void *data, int index, GError **error);

typedef struct {
  TuttiTimingFunc before; /* ends with a barrier, so that all ranks start together */
  TuttiTimingFunc call;   /* the only one that is timed */
  TuttiTimingFunc after;  /* may be NULL */
} TuttiTimedCall;

/* Fills @times with this rank's seconds in each of @n calls. Stops at the first failure. */
gboolean tutti_time_calls (const TuttiTimedCall *timed, void *data, double *times, int n,
                           GError **error);

void tutti_sort_times (double *times, int n);

/* Sorts @times, of which there is at least one. */
double tutti_median_time (double *times, int n);
