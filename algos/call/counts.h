/* Element counts from a file: a count for each rank (allgatherv, reducescatterv), or a row of them
 * for each sender (alltoallv, alltoallvc, sendrecv). */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The most ranks that each have a count for every other. */
#define TUTTI_MAX_MATRIX_RANKS 4096

typedef struct {
  int rows, columns;
  uint64_t *values; /* row by row */
} TuttiCounts;

/* Reads whole numbers apart by commas, semicolons or white space, with # comments and an optional
 * header. */
TuttiCounts *tutti_counts_parse (const char *text, GError **error);
TuttiCounts *tutti_counts_load (const char *path, GError **error);
void tutti_counts_free (TuttiCounts *counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCounts, tutti_counts_free)
