/* What an algorithm tells the simulator so that it can do less: which ranks and loops are alike. In
 * return the simulator may ask for a sketch, a schedule that takes the right time but need not give
 * the right data. */
#pragma once

#include "algos/recipe.h"

/* What may be done to one digit of all ranks' numbers without changing the set of schedules. */
typedef enum {
  TUTTI_UNLIKE,
  TUTTI_ALIKE_SHIFTED, /* adding to it, modulo its radix */
  TUTTI_ALIKE_XORED,
  TUTTI_THINNABLE, /* nothing, but it numbers a double binary tree that a sketch can thin */
} TuttiLikeness;

typedef struct {
  int radix;
  TuttiLikeness likeness;
} TuttiDigit;

typedef struct TuttiSymmetry {
  int n_digits; /* of a rank's number, least significant first; 0 if ranks have no pattern */
  TuttiDigit digits[TUTTI_MAX_LEVELS + 1];
  int tree_root;         /* its value of the thinnable digit */
  gboolean inexact;      /* ranks are alike only in a sketch with mean slices */
  gboolean loops_repeat; /* all but the last are alike */
} TuttiSymmetry;

typedef struct TuttiSketch {
  gboolean evens;         /* all slices get their mean size, and may be laid out in any way */
  gboolean merges;        /* a long ring takes fewer steps, each standing for several */
  gboolean thins;         /* only the members of tutti_thin_tree_label() take part in the tree */
  uint64_t skipped_loops; /* just before the last one; a multiple of the window */
} TuttiSketch;

TuttiSymmetry tutti_recipe_symmetry (const TuttiRecipe *recipe, const TuttiCall *call);

/* Borrows @recipe and @sketch. */
TuttiSchedule *tutti_recipe_sketch (const TuttiRecipe *recipe, const TuttiCall *call,
                                    const TuttiSketch *sketch);

/* Returns: the steps that a merging sketch takes for a ring's @n_steps. */
int tutti_sketch_steps (int n_steps, int ranks_per_node);

/* A thinned double binary tree of @p members keeps its root and, for each depth, one inner member
 * and one leaf, which swap roles in the second tree. Member 0 is the root, members 2k + 1 and 2k +
 * 2 are at depth k + 1, and the odd ones are the first tree's inner members. Trees of fewer than
 * TUTTI_LEAST_THINNED members are left whole, except for a quick look. */
#define TUTTI_LEAST_THINNED 65

int tutti_thin_tree_size (int p);

/* Returns: how far member @index is from the root, in the whole tree's numbering. */
int tutti_thin_tree_label (int p, int index);
