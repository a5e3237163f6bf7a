#include "topologies/groups/layout.h"

#include "base/core/arith.h"

/* Past this many slots for each member of the widest group, shares are only nearly equal: every
 * slot costs operations. */
enum { MAX_SLOTS_A_MEMBER = 8 };

typedef struct {
  const TuttiSlot *keys;
  int n_levels;
} Keys;

/* Returns: the highest level on which ranks @a and @b are in different groups, or -1. */
static int
parting_level (const Keys *keys, int a, int b)
{
  int level = keys->n_levels - 2;

  while (level >= 0 && keys->keys[a].at[level] == keys->keys[b].at[level])
    level--;
  return level;
}

static int
compare_ranks (gconstpointer left, gconstpointer right, gpointer data)
{
  const Keys *keys = data;
  const int a = *(const int *) left, b = *(const int *) right;
  const int level = parting_level (keys, a, b);

  return level < 0 ? a - b : keys->keys[a].at[level] - keys->keys[b].at[level];
}

static void
find_groups (TuttiLayout *layout, const Keys *keys, int index)
{
  TuttiLevel *level = &layout->levels[index];
  int n_units = 1;

  level->first = g_new0 (int, layout->n_ranks + 1);
  for (int i = 1; i < layout->n_ranks; i++) {
    const int parting = parting_level (keys, layout->ranks[i - 1], layout->ranks[i]);
    if (parting >= index)
      level->first[++level->n_groups] = n_units;
    if (parting >= index - 1)
      n_units++;
  }
  level->first[++level->n_groups] = n_units;
}

static int
group_size (const TuttiLevel *level, int group)
{
  return level->first[group + 1] - level->first[group];
}

static void
count_slots (TuttiLevel *level)
{
  for (int group = 0; group < level->n_groups; group++)
    level->widest = MAX (level->widest, group_size (level, group));

  const int most = MAX_SLOTS_A_MEMBER * level->widest;
  gint64 multiple = 1;
  for (int group = 0; group < level->n_groups && multiple <= most; group++)
    multiple *= group_size (level, group) / tutti_gcd ((int) multiple, group_size (level, group));
  level->slots = (int) MIN (multiple, most);
}

TuttiLayout *
tutti_layout_new (const TuttiSlot *keys, int n_ranks, int n_levels)
{
  TuttiLayout *layout = g_new (TuttiLayout, 1);
  Keys order = { keys, n_levels };

  *layout = (TuttiLayout){ n_ranks,
                           n_levels,
                           .is_grid = TRUE,
                           .is_in_order = TRUE,
                           .ranks = g_new (int, n_ranks),
                           .positions = g_new (int, n_ranks) };
  for (int rank = 0; rank < n_ranks; rank++)
    layout->ranks[rank] = rank;
  for (int rank = 1; rank < n_ranks; rank++)
    layout->is_in_order &=
        compare_ranks (&layout->ranks[rank - 1], &layout->ranks[rank], &order) < 0;
  if (!layout->is_in_order)
    g_qsort_with_data (layout->ranks, n_ranks, sizeof (int), compare_ranks, &order);
  for (int i = 0; i < n_ranks; i++)
    layout->positions[layout->ranks[i]] = i;

  for (int index = 0; index < n_levels; index++) {
    TuttiLevel *level = &layout->levels[index];
    find_groups (layout, &order, index);
    count_slots (level);
    layout->is_grid &= level->first[level->n_groups] == (gint64) level->n_groups * level->widest;
  }
  return layout;
}

void
tutti_layout_free (TuttiLayout *layout)
{
  if (layout == NULL)
    return;
  for (int level = 0; level < layout->n_levels; level++)
    g_free (layout->levels[level].first);
  g_free (layout->ranks);
  g_free (layout->positions);
  g_free (layout);
}

static int
group_of_unit (const TuttiLevel *level, int unit)
{
  int low = 0;

  for (int span = level->n_groups; span > 1; span -= span / 2)
    if (level->first[low + span / 2] <= unit)
      low += span / 2;
  return low;
}

TuttiPlace
tutti_layout_place (const TuttiLayout *layout, int rank)
{
  TuttiPlace place = { 0 };
  int unit = layout->positions[rank];

  for (int index = 0; index < layout->n_levels; index++) {
    const TuttiLevel *level = &layout->levels[index];
    const int group = group_of_unit (level, unit);
    place.group[index] = group;
    place.size[index] = group_size (level, group);
    place.coordinate[index] = unit - level->first[group];
    unit = group;
  }
  return place;
}

int
tutti_layout_ranks_under (const TuttiLayout *layout, int level, int unit)
{
  int end = unit + 1;

  while (level-- > 0) {
    unit = layout->levels[level].first[unit];
    end = layout->levels[level].first[end];
  }
  return end - unit;
}

static int
slot_holder (const TuttiLevel *level, int group, int slot)
{
  const int size = group_size (level, group);
  return size == level->slots ? slot : (int) ((gint64) slot * size / level->slots);
}

int
tutti_layout_member (const TuttiLayout *layout, int level, int group, int member, TuttiSlot slot)
{
  int unit = layout->levels[level].first[group] + member;

  while (level-- > 0)
    unit = layout->levels[level].first[unit] +
           slot_holder (&layout->levels[level], unit, slot.at[level]);
  return layout->ranks[unit];
}

TuttiHolder
tutti_layout_holder (const TuttiLayout *layout, TuttiSlot slot)
{
  TuttiHolder holder = { .n_held = 1 };
  int unit = 0;

  for (int index = layout->n_levels - 1; index >= 0; index--) {
    const TuttiLevel *level = &layout->levels[index];
    const int member = slot_holder (level, unit, slot.at[index]), size = group_size (level, unit);
    if (size != level->slots) {
      const int first = tutti_first_slot (level->slots, size, member);
      const int n_held = tutti_first_slot (level->slots, size, member + 1) - first;
      holder.index = holder.index * n_held + slot.at[index] - first;
      holder.n_held *= n_held;
    }
    unit = level->first[unit] + member;
  }
  holder.rank = layout->ranks[unit];
  return holder;
}
