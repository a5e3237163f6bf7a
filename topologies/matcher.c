#include "topologies/matcher.h"

#include "base/arith.h"
#include "base/error.h"

const char *const tutti_matcher_names[] = { "multilevel", "ubx", "pcie-mix", "squeeze-2d", NULL };

/* The nested parts of a cluster, smallest first. */
typedef enum { ISLAND, NODE, LEAF, POD, CLUSTER } Tier;

static int
part_of (const TuttiCluster *cluster, Tier tier, int device)
{
  const int per_node = cluster->devices_per_node, node = device / per_node;
  const int per_leaf = cluster->fabric.nodes_per_leaf, per_pod = cluster->fabric.nodes_per_pod;

  switch (tier) {
  case ISLAND:
    return device - device % per_node % cluster->intra.island;
  case NODE:
    return node;
  case LEAF:
    return per_leaf > 0 ? node / per_leaf : 0;
  case POD:
    return per_pod > 0 ? node / per_pod : 0;
  default:
    return 0;
  }
}

static gboolean
divides (const TuttiTeam *team, Tier tier)
{
  const int first = part_of (team->cluster, tier, team->devices[0]);

  for (int rank = 1; rank < team->size; rank++)
    if (part_of (team->cluster, tier, team->devices[rank]) != first)
      return TRUE;
  return FALSE;
}

TuttiMatcher
tutti_matcher_default (const TuttiCluster *cluster)
{
  switch (cluster->intra.kind) {
  case TUTTI_INTRA_UBX:
    return TUTTI_MATCHER_UBX;
  case TUTTI_INTRA_PCIE_MIX:
    return TUTTI_MATCHER_PCIE_MIX;
  default:
    return TUTTI_MATCHER_MULTILEVEL;
  }
}

static Tier
first_tier (const TuttiTeam *team, TuttiMatcher matcher)
{
  const TuttiCluster *cluster = team->cluster;

  if (matcher == TUTTI_MATCHER_SQUEEZE_2D)
    return cluster->fabric.nodes_per_pod > 0 ? POD : LEAF;
  if (matcher != TUTTI_MATCHER_MULTILEVEL)
    return ISLAND;
  return NODE;
}

/* A third level pays where it keeps traffic off the next narrower links. */
static Tier
second_tier (const TuttiTeam *team, Tier first)
{
  const TuttiCluster *cluster = team->cluster;

  if (first == ISLAND && divides (team, NODE))
    return NODE;
  if (first < LEAF && divides (team, LEAF) &&
      (cluster->fabric.oversubscription > 1 || !divides (team, POD)))
    return LEAF;
  return first < POD && divides (team, POD) ? POD : CLUSTER;
}

/* Cuts the first-level groups of @layout into groups of one size. */
static void
cut_to_common_size (const TuttiLayout *layout, TuttiSeat *keys)
{
  const TuttiLevel *level = &layout->levels[0];
  int common = layout->n_ranks;

  for (int group = 0; group < level->n_groups; group++)
    common = tutti_gcd (common, level->first[group]);
  for (int rank = 0; rank < layout->n_ranks; rank++)
    keys[rank].at[0] = layout->positions[rank] / common;
}

TuttiLayout *
tutti_match (const TuttiTeam *team, TuttiMatcher matcher, int n_levels, gboolean grid,
             GError **error)
{
  const TuttiCluster *cluster = team->cluster;
  const TuttiMatcher natural = tutti_matcher_default (cluster);

  if (matcher == TUTTI_MATCHER_DEFAULT)
    matcher = natural;
  if ((matcher == TUTTI_MATCHER_UBX || matcher == TUTTI_MATCHER_PCIE_MIX) && matcher != natural) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "the %s matcher needs a cluster whose intra.kind is \"%s\"; use %s for this one",
                 tutti_matcher_names[matcher], tutti_matcher_names[matcher],
                 tutti_matcher_names[natural]);
    return NULL;
  }

  Tier tiers[TUTTI_MAX_LEVELS] = { first_tier (team, matcher), CLUSTER, CLUSTER };
  if (n_levels == 3)
    tiers[1] = second_tier (team, tiers[0]);
  /* With no leaves to follow, PCIe switches make the third level. */
  if (n_levels == 3 && cluster->intra.kind == TUTTI_INTRA_PCIE && tiers[0] == NODE &&
      tiers[1] == CLUSTER) {
    tiers[0] = ISLAND;
    tiers[1] = NODE;
  }

  g_autofree TuttiSeat *keys = g_new0 (TuttiSeat, team->size);
  for (int rank = 0; rank < team->size; rank++)
    for (int level = 0; level < TUTTI_MAX_LEVELS; level++)
      keys[rank].at[level] = part_of (cluster, tiers[level], team->devices[rank]);

  g_autoptr (TuttiLayout) layout = tutti_layout_new (keys, team->size, n_levels);
  if (layout->is_grid || !grid)
    return g_steal_pointer (&layout);

  cut_to_common_size (layout, keys);
  g_autoptr (TuttiLayout) cut = tutti_layout_new (keys, team->size, n_levels);
  if (cut->is_grid)
    return g_steal_pointer (&cut);
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
               "three levels must form a grid here, but the leaves or pods hold unequal numbers of "
               "ranks; use two levels, or sequence or pipeline");
  return NULL;
}
