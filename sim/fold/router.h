/* Routes in a folded simulation: every link is replaced by its stand-in's, and uplinks are narrowed
 * to the share of the nodes that are simulated. */
#pragma once

#include "sim/fold/map.h"

typedef struct TuttiFoldRouter TuttiFoldRouter;

/* Borrows @map. */
TuttiFoldRouter *tutti_fold_router_new (const TuttiFoldMap *map);
void tutti_fold_router_free (TuttiFoldRouter *router);

/* @from is a stand-in. */
void tutti_fold_route (TuttiFoldRouter *router, int from, int to, TuttiLane lane,
                       TuttiRoute *route);
