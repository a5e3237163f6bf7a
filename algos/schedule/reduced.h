/* What an algorithm tells the simulator so that it can do less: which ranks and loops are alike. In
 * return the simulator may ask for a reduced schedule, a schedule that takes the right time but
 * need not give the right data. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* What may be done to one digit of all ranks' numbers without changing the set of schedules. */
typedef enum {
  TUTTI_ASYMMETRIC,
  TUTTI_SHIFT_SYMMETRIC, /* adding to it, modulo its radix */
  TUTTI_XOR_SYMMETRIC,
  TUTTI_THINNABLE, /* nothing, but it numbers a double binary tree that a reduced schedule can thin
                    */
} TuttiSymmetryKind;

typedef struct TuttiReducedForm {
  gboolean evens;          /* all slices get their mean size, and may be laid out in any way */
  gboolean keeps_layout;   /* but they may not, since a strided message costs more */
  gboolean joins_cells;    /* but whole cells lie side by side, which keeps all dependencies */
  gboolean merges;         /* a long ring takes fewer steps, each standing for several */
  gboolean thins;          /* only the members of tutti_thin_tree_label() take part in the tree */
  gboolean samples_switch; /* one rank stands for all whose transfers a switch merges */
  gboolean samples_paths;  /* a few of a library's paths stand for all, at the sampled costs */
  uint64_t skipped_loops;  /* just before the last one; a multiple of the window */
} TuttiReducedForm;

/* Returns: the steps that a merging reduced schedule takes for a ring's @n_steps. */
int tutti_reduced_steps (int n_steps, int ranks_per_node);

/* A thinned double binary tree of @p members keeps its root and, for each depth, one inner member
 * and one leaf, which swap roles in the second tree. Member 0 is the root, members 2k + 1 and 2k +
 * 2 are at depth k + 1, and the odd ones are the first tree's inner members. Trees of fewer than
 * TUTTI_MIN_THINNED members are left whole, except for a quick look. */
#define TUTTI_MIN_THINNED 65

int tutti_thin_tree_size (int p);

/* Returns: how far member @index is from the root, in the whole tree's numbering. */
int tutti_thin_tree_label (int p, int index);
