/* Searches a graph for the set of vertices whose edge takes longest to cross. */
#pragma once

#include "algos/job/crossing.h"

/* Leaves @set as the tightest that it finds. That is the tightest of all for one team of any
 * operator but the AlltoAlls and batches of sends, unless the graph is very large. */
void tutti_cut_search (TuttiVertexSet *set);
