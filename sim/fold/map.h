/* Which devices stand for which in a folded simulation. A device's number is read as digits. A
 * folded digit is one that the job is symmetric in, and only devices whose folded digits are all 0
 * are simulated. A message to any other device arrives at its stand-in, as the one that the
 * stand-in would get from the matching place. */
#pragma once

#include "algos/recipe/recipe.h"

#define TUTTI_MAX_FOLD_DIGITS 24

typedef struct {
  int place, radix;
  TuttiSymmetryKind symmetry_kind;
  gboolean independent; /* it tells sibling teams apart */
} TuttiFoldDigit;

typedef struct {
  const TuttiCluster *cluster;
  int n_digits;
  TuttiFoldDigit digits[TUTTI_MAX_FOLD_DIGITS];
  int tree_root;
  gboolean averages_fabric; /* a stand-in's routes differ from those of the devices it stands for */
} TuttiFoldMap;

/* Folds the siblings of @shape, and the digits of @symmetry that @reduced allows. Whole nodes are
 * kept, and as much of the leaves and pods as exactness needs unless @averages_fabric. */
TuttiFoldMap tutti_fold_map (const TuttiCluster *cluster, TuttiShape shape,
                             const TuttiSymmetry *symmetry, const TuttiReducedForm *reduced,
                             gboolean averages_fabric);

/* For two jobs that run at once: only such moves as both maps allow. It thins no tree. */
TuttiFoldMap tutti_fold_common (const TuttiFoldMap *a, const TuttiFoldMap *b);

/* Returns: whether every team that is simulated at all is simulated whole. */
gboolean tutti_fold_keeps_teams (const TuttiFoldMap *map);

/* Returns: how many devices are simulated. */
int tutti_fold_count (const TuttiFoldMap *map);
int tutti_fold_device (const TuttiFoldMap *map, int index);

/* Returns: how many ways there are to move all devices, the first being to leave them. */
int tutti_fold_count_moves (const TuttiFoldMap *map);
int tutti_fold_move (const TuttiFoldMap *map, int device, int move);

int tutti_fold_stand_in (const TuttiFoldMap *map, int device);

/* Moves both ends of a message so that its sender is a stand-in. */
void tutti_fold_pair (const TuttiFoldMap *map, int *from, int *to);
