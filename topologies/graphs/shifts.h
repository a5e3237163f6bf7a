/* The symmetries of a graph that add to digits of all devices' numbers, as a torus has in each of
 * its dimensions, and a fat tree within a leaf and among its leaves. They form a group. A base
 * device has 0 in all such digits, and exactly one shift takes a base to any given device. */
#pragma once

#include "topologies/network/graph.h"

#define TUTTI_MAX_SHIFT_DIGITS 12

/* The digit of device d is d / stride % radix. */
typedef struct {
  int stride, radix;
} TuttiShiftDigit;

/* The least significant first. Each stride is a multiple of all that the digit before it spans. */
typedef struct {
  int length;
  TuttiShiftDigit items[TUTTI_MAX_SHIFT_DIGITS];
} TuttiShiftDigits;

/* Shifts are numbered by what they add to the digits, so shift 0 moves nothing. */
typedef struct {
  const TuttiGraph *graph;
  int n_shifts;
  int *images;          /* by shift, and then by vertex */
  int *onward, *back;   /* by device: the shift from its base to it, and the reverse */
  int *orbits;          /* by edge: the first edge that any shift takes it to */
  double *orbit_shares; /* by such an edge: the count of its images, over that of the shifts */
} TuttiShifts;

/* Returns: the longest digits whose shifts keep all links of @graph, with their rates. */
TuttiShiftDigits tutti_shift_digits_find (const TuttiGraph *graph);

/* Borrows @graph. Returns: NULL unless @digits are in order, and their shifts keep all links. */
TuttiShifts *tutti_shifts_new (const TuttiGraph *graph, const TuttiShiftDigits *digits);
void tutti_shifts_free (TuttiShifts *shifts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiShifts, tutti_shifts_free)

static inline int
tutti_shift_vertex (const TuttiShifts *shifts, int shift, int vertex)
{
  return shifts->images[(size_t) shift * shifts->graph->n_vertices + vertex];
}

static inline int
tutti_shift_base (const TuttiShifts *shifts, int device)
{
  return tutti_shift_vertex (shifts, shifts->back[device], device);
}

int tutti_shift_edge (const TuttiShifts *shifts, int shift, int edge);

/* Returns: the shift that does both. */
static inline int
tutti_shift_sum (const TuttiShifts *shifts, int first, int second)
{
  return shifts->onward[tutti_shift_vertex (shifts, second, tutti_shift_vertex (shifts, first, 0))];
}
