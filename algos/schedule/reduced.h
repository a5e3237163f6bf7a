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

/* Reduced schedules take short cuts through nodes that are wider than this. */
#define TUTTI_MAX_NARROW_NODE 16

typedef struct TuttiReducedForm {
  gboolean evens;        /* all slices get their mean size, and may be laid out in any way */
  gboolean keeps_layout; /* but they may not, since a strided message costs more */
  gboolean joins_cells;  /* but whole cells lie side by side, which keeps all dependencies */
  int ring_steps; /* a much longer ring takes only so many, and the last stands for the rest */
  gboolean merges_evenly;  /* but they all stand for equally many */
  gboolean thins;          /* only the members of tutti_thin_tree_label() take part in the tree */
  gboolean samples_switch; /* one rank stands for all whose transfers a switch merges */
  uint64_t skipped_loops;  /* just before the last one; a multiple of the window */
  gboolean streams;        /* but they follow the written loops as streams, in equal shares */
} TuttiReducedForm;

/* Returns: how many of a ring's @n_steps are written. @reduced may be NULL. */
int tutti_reduced_steps (const TuttiReducedForm *reduced, int n_steps);

/* Returns: how many loops each but the last of the @n_written stands for. @reduced may be NULL. */
double tutti_reduced_stride (const TuttiReducedForm *reduced, uint64_t n_written);

/* Returns: how many of those lie as far apart as @n_loops of the real schedule do. */
uint64_t tutti_reduced_span (const TuttiReducedForm *reduced, uint64_t n_written, uint64_t n_loops);

/* A thinned double binary tree of @p members keeps its root and, for each depth, one inner member
 * and one leaf, which swap roles in the second tree. Member 0 is the root, members 2k + 1 and 2k +
 * 2 are at depth k + 1, and the odd ones are the first tree's inner members. Trees of fewer than
 * TUTTI_MIN_THINNED members are left whole, except for a quick look. */
#define TUTTI_MIN_THINNED 65

int tutti_thin_tree_size (int p);

/* Returns: how far member @index is from the root, in the whole tree's numbering. */
int tutti_thin_tree_label (int p, int index);
