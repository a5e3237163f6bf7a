/* Packs a job's trees into its cluster's links, with ever more trees for each block. */
#pragma once

#include "algos/call/request.h"
#include "algos/synth/forest.h"

typedef struct TuttiPacking TuttiPacking;

/* Returns: the shifts by which the trees of a few devices will serve all. */
TuttiShiftDigits tutti_packing_digits (const TuttiCluster *cluster, TuttiShape shape,
                                       TuttiOperator op);

/* For all siblings of the resolved @shape, which make @calls. Borrows @cluster. */
TuttiPacking *tutti_packing_new (const TuttiCluster *cluster, TuttiShape shape,
                                 const TuttiCalls *calls);
void tutti_packing_free (TuttiPacking *packing);

/* Packings of one cluster with the same digest give the same forests. */
uint64_t tutti_packing_digest (const TuttiPacking *packing);

/* Forest 0 has the fewest steps. Forest 1 has one tree for an average block, and each further one
 * twice as many. Each is made once, from the one before it. */
const TuttiForest *tutti_packing_forest (TuttiPacking *packing, int number, GError **error);

/* Returns: whether the forest @number, which follows the last that was made, is within the limits
 * of work. */
gboolean tutti_packing_affords (const TuttiPacking *packing, int number);
