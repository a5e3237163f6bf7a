/* Ranks in nested levels: level 0 joins the ranks of, say, a node; level 1 joins nodes; level 2
 * joins leaves. A rank's coordinate on a level is its place among what that level joins.
 *
 * Where all groups of a level have one size the layout is a grid, and a rank works with those that
 * differ from it in one coordinate. Otherwise each level has a number of slots that every one of
 * its groups shares out among its members, and a rank works, for each of its slots, with the
 * holders of that slot elsewhere. In a grid a member's only slot is its coordinate. */
#pragma once

#include <glib.h>

#define TUTTI_MAX_LEVELS 3

typedef struct {
  int at[TUTTI_MAX_LEVELS];
} TuttiSlot;

typedef struct {
  int n_groups;
  int *first; /* group g joins the units first[g] to first[g + 1] - 1 of the level below */
  int widest; /* the size of the largest group */
  int slots;
} TuttiLevel;

typedef struct {
  int n_ranks, n_levels;
  gboolean is_grid;
  gboolean is_in_order; /* whether every group holds consecutive ranks */
  TuttiLevel levels[TUTTI_MAX_LEVELS];
  int *ranks;     /* the units of level 0 */
  int *positions; /* the inverse of @ranks */
} TuttiLayout;

/* A rank's group on each level. */
typedef struct {
  int group[TUTTI_MAX_LEVELS], size[TUTTI_MAX_LEVELS], coordinate[TUTTI_MAX_LEVELS];
} TuttiPlace;

/* @keys[rank].at[level] names the rank's group on each level but the top one, which joins all. */
TuttiLayout *tutti_layout_new (const TuttiSlot *keys, int n_ranks, int n_levels);
void tutti_layout_free (TuttiLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiLayout, tutti_layout_free)

TuttiPlace tutti_layout_place (const TuttiLayout *layout, int rank);

/* Returns: how many ranks make up unit @unit of @level. */
int tutti_layout_ranks_under (const TuttiLayout *layout, int level, int unit);

/* Member @member of a group of @size holds the slots from this one up to the next member's first.
 */
static inline int
tutti_first_slot (int slots, int size, int member)
{
  return (int) (((gint64) member * slots + size - 1) / size);
}

/* Returns: the rank that stands for @member of @group on @level: the one that holds @slot on the
 * levels below. */
int tutti_layout_member (const TuttiLayout *layout, int level, int group, int member,
                         TuttiSlot slot);

/* The rank that holds a slot on every level, for which it is number @index of @n_held such slots.
 */
typedef struct {
  int rank, index, n_held;
} TuttiHolder;

TuttiHolder tutti_layout_holder (const TuttiLayout *layout, TuttiSlot slot);
