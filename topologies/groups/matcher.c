#include "topologies/groups/matcher.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "topologies/network/tiers.h"

const char *const tutti_matcher_names[] = { "multilevel", "ubx", "pcie-mix", "squeeze-2d", NULL };

static gboolean
divides (const TuttiTeam *team, TuttiTier tier)
{
  const int first = tutti_tier_part (team->cluster, tier, team->devices[0]);

  for (int rank = 1; rank < team->size; rank++)
    if (tutti_tier_part (team->cluster, tier, team->devices[rank]) != first)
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

static TuttiTier
first_tier (const TuttiTeam *team, TuttiMatcher matcher)
{
  const TuttiCluster *cluster = team->cluster;

  if (matcher == TUTTI_MATCHER_SQUEEZE_2D)
    return tutti_tier_divides (cluster, TUTTI_TIER_POD) ? TUTTI_TIER_POD : TUTTI_TIER_LEAF;
  if (matcher != TUTTI_MATCHER_MULTILEVEL)
    return TUTTI_TIER_ISLAND;
  return TUTTI_TIER_DOMAIN;
}

/* A third level pays where it keeps traffic off the next narrower links. */
static TuttiTier
second_tier (const TuttiTeam *team, TuttiTier first)
{
  const TuttiCluster *cluster = team->cluster;

  if (first == TUTTI_TIER_ISLAND && divides (team, TUTTI_TIER_DOMAIN))
    return TUTTI_TIER_DOMAIN;
  if (first < TUTTI_TIER_LEAF && divides (team, TUTTI_TIER_LEAF) &&
      (tutti_tier_oversubscription (cluster, TUTTI_TIER_LEAF) > 1 ||
       !divides (team, TUTTI_TIER_POD)))
    return TUTTI_TIER_LEAF;
  return first < TUTTI_TIER_POD && divides (team, TUTTI_TIER_POD) ? TUTTI_TIER_POD
                                                                  : TUTTI_TIER_CLUSTER;
}

/* Cuts the first-level groups of @layout into groups of one size. */
static void
cut_to_common_size (const TuttiLayout *layout, TuttiSlot *keys)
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
  if ((matcher == TUTTI_MATCHER_UBX || matcher == TUTTI_MATCHER_PCIE_MIX) && matcher != natural)
    return tutti_refuse_null (
        error, "the %s matcher needs a cluster whose intra.kind is \"%s\"; use %s for this one",
        tutti_matcher_names[matcher], tutti_matcher_names[matcher], tutti_matcher_names[natural]);

  TuttiTier tiers[TUTTI_MAX_LEVELS] = { first_tier (team, matcher), TUTTI_TIER_CLUSTER,
                                        TUTTI_TIER_CLUSTER };
  if (n_levels == 3)
    tiers[1] = second_tier (team, tiers[0]);
  /* With no leaves to follow, PCIe switches make the third level. */
  if (n_levels == 3 && cluster->intra.kind == TUTTI_INTRA_PCIE && tiers[0] == TUTTI_TIER_DOMAIN &&
      tiers[1] == TUTTI_TIER_CLUSTER) {
    tiers[0] = TUTTI_TIER_ISLAND;
    tiers[1] = TUTTI_TIER_DOMAIN;
  }

  g_autofree TuttiSlot *keys = g_new0 (TuttiSlot, team->size);
  for (int rank = 0; rank < team->size; rank++)
    for (int level = 0; level < TUTTI_MAX_LEVELS; level++)
      keys[rank].at[level] = tutti_tier_part (cluster, tiers[level], team->devices[rank]);

  g_autoptr (TuttiLayout) layout = tutti_layout_new (keys, team->size, n_levels);
  if (layout->is_grid || !grid)
    return g_steal_pointer (&layout);

  cut_to_common_size (layout, keys);
  g_autoptr (TuttiLayout) cut = tutti_layout_new (keys, team->size, n_levels);
  if (cut->is_grid)
    return g_steal_pointer (&cut);
  return tutti_refuse_null (
      error, "three levels must form a grid here, but the leaves or pods hold unequal numbers of "
             "ranks; use two levels, or sequence or pipeline");
}
