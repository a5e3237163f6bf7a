/* Finds cheap trees and paths at the current prices. The prices change with every edge that a tree
 * takes, and a search stops at its first answer, which is why no library's search serves. */
#pragma once

#include "algos/packing/prices.h"

typedef struct TuttiGrower TuttiGrower;

/* Borrows @prices. */
TuttiGrower *tutti_grower_new (TuttiLinkPrices *prices);
void tutti_grower_free (TuttiGrower *grower);

/* A tree is an array with, for each device, the number of the path to its parent, or else -1. Data
 * flows towards the root if @is_in. */
typedef struct {
  int root;
  gboolean is_in;
  double weight;
} TuttiTreeGoal;

/* Grows a @tree over the root's team, and puts its weight on the links.
 * Returns: FALSE if it cannot reach them all. */
gboolean tutti_grow_tree (TuttiGrower *grower, TuttiTreeGoal goal, int *tree);

/* Moves each device of @tree, with all below it, to the cheapest parent. */
void tutti_improve_tree (TuttiGrower *grower, TuttiTreeGoal goal, int *tree);

/* Returns: how many levels lie above @device. */
int tutti_tree_depth (const TuttiLinkPrices *prices, const int *tree, gboolean is_in, int device);

/* Gives the @paths, last first, that make the cheapest way between two teammates. It is cut at
 * each teammate on it if @relays. Returns: FALSE if there is none. */
gboolean tutti_find_way (TuttiGrower *grower, int from, int to, double weight, gboolean relays,
                         TuttiIntList *paths);
