/* A bound for blocks that each have one receiver. Give every link any length. The bytes times the
 * lengths of their shortest paths must then fit into the links' bandwidths times their lengths.
 * With the best lengths that is the optimum, by the duality of linear programs. */
#pragma once

#include "algos/job/crossing.h"

/* Returns: the most elements over bandwidth that it finds for the call of @set, in a time that does
 * not grow with the graph. The search ends when it cannot get much above @known. */
double tutti_lengths_search (const TuttiVertexSet *set, double known);
