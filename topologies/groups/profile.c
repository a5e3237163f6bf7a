#include "topologies/groups/profile.h"

#include "base/core/arith.h"
#include "topologies/network/tiers.h"

/* Large teams repeat themselves, so a spread of the first leaves' or pods' ranks, and of their
 * peers, stands for all. */
enum { MAX_SENDERS = 2048, MAX_PEERS = 16 };

static void
free_profile (void *data)
{
  TuttiLevelProfile *profile = data;

  tutti_layout_free (profile->layout);
  g_hash_table_unref (profile->patterns);
  g_free (profile);
}

TuttiLevelProfile *
tutti_team_profile (const TuttiTeam *team, TuttiMatcher matcher, int n_levels, gboolean grid,
                    GError **error)
{
  const gpointer key = GINT_TO_POINTER ((matcher + 1) << 8 | n_levels << 1 | grid);

  if (*team->profiles == NULL)
    *team->profiles = g_hash_table_new_full (NULL, NULL, NULL, free_profile);

  TuttiLevelProfile *profile = g_hash_table_lookup (*team->profiles, key);
  if (profile != NULL)
    return profile;
  TuttiLayout *layout = tutti_match (team, matcher, n_levels, grid, error);
  if (layout == NULL)
    return NULL;
  profile = g_new (TuttiLevelProfile, 1);
  *profile = (TuttiLevelProfile){ team, layout, g_hash_table_new_full (NULL, NULL, NULL, g_free) };
  g_hash_table_insert (*team->profiles, key, profile);
  return profile;
}

typedef struct {
  TuttiPattern pattern;
  GHashTable *seconds; /* by link */
  int n_routes;
  int nodes_a_sample; /* the uplinks carry this many nodes' traffic for each one sampled */
} Tally;

/* One sampled route stands for @n_peers, each of which gets @bytes. */
static void
tally_route (Tally *tally, const TuttiRoute *route, double bytes, double n_peers)
{
  TuttiPattern *pattern = &tally->pattern;

  for (const TuttiLink *link = route->links; link < route->links + route->n_links; link++) {
    double *seconds = g_hash_table_lookup (tally->seconds, GSIZE_TO_POINTER (link->id));
    if (seconds == NULL)
      g_hash_table_insert (tally->seconds, GSIZE_TO_POINTER (link->id),
                           seconds = g_new0 (double, 1));
    const gboolean is_uplink =
        link->class == TUTTI_LINK_LEAF_UPLINK || link->class == TUTTI_LINK_POD_UPLINK;
    *seconds += bytes * (link->class == TUTTI_LINK_MESH ? 1 : n_peers) *
                (is_uplink ? tally->nodes_a_sample : 1) / link->bandwidth;
    pattern->seconds[link->class] = MAX (pattern->seconds[link->class], *seconds);
  }
  pattern->leaves_domain |= route->leaves_domain;
  pattern->mean_latency += (route->latency - pattern->mean_latency) / ++tally->n_routes;
  pattern->max_latency = MAX (pattern->max_latency, route->latency);
  pattern->max_ramp = MAX (pattern->max_ramp, route->ramp);
}

static void
tally_sender (Tally *tally, const TuttiLevelProfile *profile, int rank, int level, TuttiLane lane,
              int distance)
{
  const TuttiLayout *layout = profile->layout;
  const TuttiPlace place = tutti_layout_place (layout, rank);
  const int size = place.size[level], others = size - 1;
  const int n_samples = MIN (others, distance == TUTTI_TO_ALL ? MAX_PEERS : 1);
  TuttiSlot slot = { 0 };
  double share = 1; /* a member of a small group carries more than one of the widest */

  for (int below = 0; below < level; below++) {
    slot.at[below] =
        tutti_first_slot (layout->levels[below].slots, place.size[below], place.coordinate[below]);
    share *= (double) layout->levels[below].widest / place.size[below];
  }
  for (int sample = 0; sample < n_samples; sample++) {
    const int step =
        distance == TUTTI_TO_ALL ? 1 + sample * others / n_samples : 1 + (distance - 1) % others;
    const int peer = tutti_layout_member (layout, level, place.group[level],
                                          (place.coordinate[level] + step) % size, slot);
    TuttiRoute route;

    tutti_route (profile->team->cluster, profile->team->devices[rank], profile->team->devices[peer],
                 lane, &route);
    if (distance == TUTTI_TO_ALL)
      tally_route (tally, &route, share / others, (double) others / n_samples);
    else
      tally_route (tally, &route, 1, 1);
  }
}

static guint
hash_link (gconstpointer id)
{
  return (guint) tutti_mix (0, GPOINTER_TO_SIZE (id));
}

const TuttiPattern *
tutti_profile_pattern (TuttiLevelProfile *profile, int level, TuttiLane lane, int distance)
{
  const gpointer key = GSIZE_TO_POINTER ((gsize) distance << 8 | level << 4 | lane);
  TuttiPattern *pattern = g_hash_table_lookup (profile->patterns, key);

  if (pattern != NULL)
    return pattern;

  g_autoptr (GHashTable) seconds = g_hash_table_new_full (hash_link, NULL, NULL, g_free);
  const TuttiCluster *cluster = profile->team->cluster;
  const int n_covered =
      MIN (profile->layout->n_ranks, MAX (tutti_fabric_period (cluster), MAX_SENDERS));
  Tally tally = { .seconds = seconds,
                  .nodes_a_sample = (n_covered + MAX_SENDERS - 1) / MAX_SENDERS };
  for (int i = 0; i < n_covered; i++)
    if (i / cluster->devices_per_node % tally.nodes_a_sample == 0)
      tally_sender (&tally, profile, profile->layout->ranks[i], level, lane, distance);
  pattern = g_memdup2 (&tally.pattern, sizeof *pattern);
  g_hash_table_insert (profile->patterns, key, pattern);
  return pattern;
}
