#include "exec/api/nccl/places.h"

#include "topologies/cluster/nodes.h"

typedef struct {
  const TuttiGpuLocation *locations;
  int n_ranks, n_hosts;
  int *hosts;  /* of each rank, numbered as they first appear */
  int *orders; /* of each rank among those of its host */
} Layout;

static void
number_hosts (Layout *layout)
{
  g_autoptr (GHashTable) numbers = g_hash_table_new (NULL, NULL);
  g_autofree int *counts = g_new0 (int, layout->n_ranks);

  for (int rank = 0; rank < layout->n_ranks; rank++) {
    gpointer host = GSIZE_TO_POINTER (layout->locations[rank].host);
    if (!g_hash_table_contains (numbers, host))
      g_hash_table_insert (numbers, host, GINT_TO_POINTER (layout->n_hosts++));
    layout->hosts[rank] = GPOINTER_TO_INT (g_hash_table_lookup (numbers, host));
    layout->orders[rank] = counts[layout->hosts[rank]]++;
  }
}

static TuttiTeam *
team_at (const TuttiCluster *cluster, const int *places, int n_ranks)
{
  const int n_devices = tutti_cluster_size (cluster);
  g_autofree guint8 *taken = g_new0 (guint8, n_devices);

  for (int rank = 0; rank < n_ranks; rank++)
    if (places[rank] < 0 || places[rank] >= n_devices || taken[places[rank]]++)
      return NULL;
  return tutti_team_new (cluster, places, n_ranks);
}

/* Each host is a node, and they are @node_stride apart. */
static TuttiTeam *
team_on_hosts (const TuttiCluster *cluster, const Layout *layout, int node_stride,
               gboolean by_device)
{
  g_autofree int *places = g_new (int, layout->n_ranks);

  for (int rank = 0; rank < layout->n_ranks; rank++) {
    const int slot = by_device ? layout->locations[rank].device : layout->orders[rank];
    const int node = layout->hosts[rank] * node_stride;
    if (slot < 0 || node >= cluster->nodes || slot >= tutti_node_spec (cluster, node).devices)
      return NULL;
    places[rank] = tutti_first_device (cluster, node) + slot;
  }
  return team_at (cluster, places, layout->n_ranks);
}

/* A process that sees only its own GPU calls it 0, so the devices' numbers may tell nothing. And
 * nothing tells how far apart the hosts are, so the first distance that has entries is taken. */
static TuttiTeam *
guess_team (const TuttiPlan *plan, const Layout *layout)
{
  TuttiTeam *nearest = NULL;

  for (int stride = 1; stride <= (layout->n_hosts > 1 ? plan->cluster->nodes / layout->n_hosts : 1);
       stride++) {
    g_autoptr (TuttiTeam) team = team_on_hosts (plan->cluster, layout, stride, TRUE);
    if (team == NULL && (team = team_on_hosts (plan->cluster, layout, stride, FALSE)) == NULL)
      break;

    const TuttiShape shape = tutti_team_shape (team);
    for (guint i = 0; i < plan->entries->len; i++) {
      const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
      if (tutti_plan_entry_serves (entry, shape, entry->op)) {
        tutti_team_free (nearest);
        return g_steal_pointer (&team);
      }
    }
    if (nearest == NULL)
      nearest = g_steal_pointer (&team);
  }
  return nearest;
}

TuttiTeam *
tutti_locate_team (const TuttiPlan *plan, const TuttiGpuLocation *locations, int n_ranks,
                   gboolean *has_other_hosts)
{
  const TuttiCluster *cluster = plan->cluster;
  g_autofree int *hosts = g_new (int, n_ranks), *orders = g_new (int, n_ranks);
  g_autofree int *known = g_new (int, n_ranks);
  Layout layout = { locations, n_ranks, 0, hosts, orders };
  TuttiTeam *team;

  number_hosts (&layout);
  *has_other_hosts = FALSE;
  if (n_ranks == tutti_cluster_size (cluster)) {
    team = team_on_hosts (cluster, &layout, 1, FALSE);
    *has_other_hosts = team == NULL;
    return team != NULL ? team : tutti_team_of_shape (cluster, (TuttiShape){ n_ranks, 1 }, 0);
  }
  for (int rank = 0; rank < n_ranks; rank++)
    known[rank] = locations[rank].place;
  team = team_at (cluster, known, n_ranks);
  return team != NULL ? team : guess_team (plan, &layout);
}
