/* Links are shared fairly among connections, whatever each has to carry. A heavy path that meets
 * light ones on two busy links therefore falls behind, while those links take turns to idle. Cut
 * into streams that carry about as much as the light ones, it keeps up. */
#pragma once

#include "algos/packing/prices.h"

/* Returns: (transfer full): the number of streams of each path, at its present load. */
int *tutti_count_streams (const TuttiLinkPrices *prices);
