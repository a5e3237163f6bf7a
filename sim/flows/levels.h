/* Max-min rates that are corrected only where the network has changed.
 *
 * A full resource has a level, which is the most that it gives to any one flow, and a flow runs at
 * the lowest level on its way, times its weight. Each level follows from the others, so a change
 * spreads from resource to resource until it is too small to matter. SimGrid is exact, but solves
 * all flows that are connected in any way, which on a large fabric is all of them. */
#pragma once

#include "sim/flows/resources.h"

/* The next solving reports the share of @flow, which must last until then. */
void tutti_levels_note_share (TuttiFlow *flow);

/* Empties the list of changed resources, and tells @report of each flow whose rate has moved. */
void tutti_levels_solve (TuttiFlows *flows, TuttiRateFunc report);
