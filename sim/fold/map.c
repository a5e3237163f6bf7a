#include "sim/fold/map.h"

#include "base/core/arith.h"
#include "topologies/network/tiers.h"

#include <string.h>

static gboolean
is_folded (const TuttiFoldDigit *digit)
{
  return digit->symmetry_kind == TUTTI_SHIFT_SYMMETRIC ||
         digit->symmetry_kind == TUTTI_XOR_SYMMETRIC;
}

static int
reach_of (const TuttiFoldDigit *digit)
{
  return digit->place * digit->radix;
}

static void
add_digit (TuttiFoldMap *map, int radix, TuttiSymmetryKind symmetry_kind, gboolean independent)
{
  const int place = map->n_digits > 0 ? reach_of (&map->digits[map->n_digits - 1]) : 1;

  if (radix > 1)
    map->digits[map->n_digits++] = (TuttiFoldDigit){ place, radix, symmetry_kind, independent };
}

/* Lets digit @index move devices only by multiples of @span, or else not at all. */
static void
move_by_multiples (TuttiFoldMap *map, int index, int span)
{
  TuttiFoldDigit *digit = &map->digits[index];
  const int kept = span / tutti_gcd (span, digit->place);

  if (kept == 1)
    return;
  if (digit->radix % kept == 0 && digit->radix > kept) {
    memmove (digit + 1, digit, (map->n_digits++ - index) * sizeof *digit);
    digit[1].place *= kept;
    digit[1].radix /= kept;
    digit->radix = kept;
  }
  digit->symmetry_kind = TUTTI_ASYMMETRIC;
}

/* Whether moves in @digit keep two devices of a team in one run of @span, if they were. */
static gboolean
respects (const TuttiFoldMap *map, const TuttiFoldDigit *digit, int span)
{
  const int reach = reach_of (digit);

  if (span % reach == 0)
    return TRUE;
  if (span % digit->place != 0)
    return FALSE;
  if (digit->independent && reach == tutti_cluster_size (map->cluster))
    return TRUE;
  return reach % span == 0 && (digit->independent || digit->symmetry_kind == TUTTI_XOR_SYMMETRIC);
}

static void
respect_tier (TuttiFoldMap *map, int nodes)
{
  const int span = nodes * map->cluster->devices_per_node;

  for (int i = 0; i < map->n_digits; i++) {
    if (!is_folded (&map->digits[i]))
      continue;
    /* A last leaf or domain that is only part full is like no other. */
    const gboolean moves_leaves = span % reach_of (&map->digits[i]) != 0;
    if (moves_leaves && tutti_cluster_size (map->cluster) % span != 0 &&
        !(map->digits[i].independent && span % map->digits[i].place == 0))
      map->digits[i].symmetry_kind = TUTTI_ASYMMETRIC;
    else if (!respects (map, &map->digits[i], span))
      move_by_multiples (map, i, span);
  }
}

static void
respect_fabric (TuttiFoldMap *map)
{
  for (TuttiTier tier = TUTTI_TIER_LEAF; tier <= TUTTI_TIER_POD; tier++)
    if (tutti_tier_divides (map->cluster, tier) && tutti_tier_costs_time (map->cluster, tier))
      respect_tier (map, tutti_tier_nodes (map->cluster, tier));
}

/* Teams that stay inside their domains do not care what lies between them. */
static gboolean
sees_even_cluster (const TuttiCluster *cluster, TuttiShape shape)
{
  if (tutti_cluster_is_even (cluster) && !tutti_fabric_is_torus (cluster))
    return TRUE;
  return tutti_domain_size (cluster) % (shape.size * shape.stride) == 0 &&
         tutti_domains_are_alike (cluster);
}

TuttiFoldMap
tutti_fold_map (const TuttiCluster *cluster, TuttiShape shape, const TuttiSymmetry *symmetry,
                const TuttiReducedForm *reduced, gboolean averages_fabric)
{
  TuttiFoldMap map = { cluster, .tree_root = symmetry->tree_root };

  if (!symmetry->is_of_graph && !sees_even_cluster (cluster, shape)) {
    add_digit (&map, tutti_cluster_size (cluster), TUTTI_ASYMMETRIC, FALSE);
    return map;
  }
  add_digit (&map, shape.stride, TUTTI_SHIFT_SYMMETRIC, TRUE);
  if (symmetry->n_digits == 0)
    add_digit (&map, shape.size, TUTTI_ASYMMETRIC, FALSE);
  for (const TuttiDigit *digit = symmetry->digits; digit < symmetry->digits + symmetry->n_digits;
       digit++) {
    const gboolean allowed =
        digit->symmetry_kind == TUTTI_THINNABLE ? reduced->thins : reduced->evens;
    add_digit (&map, digit->radix, allowed ? digit->symmetry_kind : TUTTI_ASYMMETRIC, FALSE);
  }
  add_digit (&map, tutti_cluster_size (cluster) / shape.size / shape.stride, TUTTI_SHIFT_SYMMETRIC,
             TRUE);
  for (int i = 0; i < map.n_digits; i++)
    if (is_folded (&map.digits[i]))
      move_by_multiples (&map, i, cluster->devices_per_node);
  if (cluster->intra.nodes > 1 && tutti_has_several_domains (cluster))
    respect_tier (&map, cluster->intra.nodes);

  TuttiFoldMap exact = map;
  respect_fabric (&exact);
  map.averages_fabric = tutti_fold_count (&map) < tutti_fold_count (&exact);
  return averages_fabric && map.averages_fabric ? map : exact;
}

/* Siblings may change places in any way. A shift works only on the top of its digit, since lower
 * down it would lose the carry. */
static gboolean
allows (const TuttiFoldDigit *digit, const TuttiFoldDigit *piece)
{
  if (!is_folded (digit))
    return FALSE;
  if (digit->independent)
    return TRUE;
  if (digit->symmetry_kind != piece->symmetry_kind && piece->radix > 2)
    return FALSE;
  return digit->symmetry_kind == TUTTI_XOR_SYMMETRIC || reach_of (digit) == reach_of (piece);
}

/* Both maps' digits are cut wherever either has a border, and each piece keeps the moves that both
 * allow in it. */
TuttiFoldMap
tutti_fold_common (const TuttiFoldMap *a, const TuttiFoldMap *b)
{
  const int size = tutti_cluster_size (a->cluster);
  const TuttiFoldDigit *left = a->digits, *right = b->digits;
  TuttiFoldMap map = { a->cluster, .averages_fabric = a->averages_fabric || b->averages_fabric };

  for (int place = 1; place < size; place = reach_of (&map.digits[map.n_digits++])) {
    const int reach = MIN (reach_of (left), reach_of (right));
    TuttiFoldDigit *piece = &map.digits[map.n_digits];

    if (MAX (reach_of (left), reach_of (right)) % reach != 0) {
      *piece = (TuttiFoldDigit){ place, size / place, .symmetry_kind = TUTTI_ASYMMETRIC };
      continue;
    }
    *piece =
        (TuttiFoldDigit){ place, reach / place, (left->independent ? right : left)->symmetry_kind,
                          left->independent && right->independent };
    if (!allows (left, piece) || !allows (right, piece))
      piece->symmetry_kind = TUTTI_ASYMMETRIC;
    left += reach_of (left) == reach;
    right += reach_of (right) == reach;
  }
  return map;
}

static int
count_values (const TuttiFoldDigit *digit)
{
  if (digit->symmetry_kind == TUTTI_THINNABLE)
    return tutti_thin_tree_size (digit->radix);
  return is_folded (digit) ? 1 : digit->radix;
}

gboolean
tutti_fold_keeps_teams (const TuttiFoldMap *map)
{
  for (int i = 0; i < map->n_digits; i++)
    if (!map->digits[i].independent && map->digits[i].symmetry_kind != TUTTI_ASYMMETRIC)
      return FALSE;
  return TRUE;
}

int
tutti_fold_count (const TuttiFoldMap *map)
{
  int count = 1;

  for (int i = 0; i < map->n_digits; i++)
    count *= count_values (&map->digits[i]);
  return count;
}

int
tutti_fold_device (const TuttiFoldMap *map, int index)
{
  int device = 0;

  for (const TuttiFoldDigit *digit = map->digits; digit < map->digits + map->n_digits; digit++) {
    int value = index % count_values (digit);
    if (digit->symmetry_kind == TUTTI_THINNABLE)
      value = (map->tree_root + tutti_thin_tree_label (digit->radix, value)) % digit->radix;
    device += value * digit->place;
    index /= count_values (digit);
  }
  return device;
}

int
tutti_fold_count_moves (const TuttiFoldMap *map)
{
  int count = 1;

  for (int i = 0; i < map->n_digits; i++)
    count *= is_folded (&map->digits[i]) ? map->digits[i].radix : 1;
  return count;
}

static int
value_of (const TuttiFoldDigit *digit, int device)
{
  return device / digit->place % digit->radix;
}

/* Moves @device as a device with the value @amount must move to get to 0. */
static int
move_back (const TuttiFoldDigit *digit, int device, int amount)
{
  const int value = value_of (digit, device);
  const int moved = digit->symmetry_kind == TUTTI_XOR_SYMMETRIC
                        ? value ^ amount
                        : tutti_mod (value - amount, digit->radix);

  return device + (moved - value) * digit->place;
}

int
tutti_fold_move (const TuttiFoldMap *map, int device, int move)
{
  for (const TuttiFoldDigit *digit = map->digits; digit < map->digits + map->n_digits; digit++) {
    if (is_folded (digit)) {
      device = move_back (digit, device, move % digit->radix);
      move /= digit->radix;
    }
  }
  return device;
}

void
tutti_fold_pair (const TuttiFoldMap *map, int *from, int *to)
{
  for (const TuttiFoldDigit *digit = map->digits; digit < map->digits + map->n_digits; digit++) {
    if (is_folded (digit)) {
      const int amount = value_of (digit, *from);
      *from -= amount * digit->place;
      *to = move_back (digit, *to, amount);
    }
  }
}

int
tutti_fold_stand_in (const TuttiFoldMap *map, int device)
{
  int other = device;

  tutti_fold_pair (map, &device, &other);
  return device;
}
