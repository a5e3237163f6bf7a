#include "topologies/groups/team.h"

#include "base/core/error.h"
#include "topologies/network/tiers.h"

gboolean
tutti_shape_parse (const char *text, TuttiShape *shape, GError **error)
{
  g_auto (GStrv) words = g_strsplit (text, ":", 2);
  guint64 numbers[2] = { 0, 1 };
  gboolean valid = words[0] != NULL;

  for (int i = 0; valid && i < 2 && words[i] != NULL; i++)
    valid = g_ascii_string_to_unsigned (g_strstrip (words[i]), 10, 1, TUTTI_MAX_DEVICES,
                                        &numbers[i], NULL);
  if (!valid)
    return tutti_refuse (error, "\"%.64s\" is no group shape; write SIZE or SIZE:STRIDE, as in 4:8",
                         text);
  *shape = (TuttiShape){ (int) numbers[0], (int) numbers[1] };
  return TRUE;
}

gboolean
tutti_shape_resolve (TuttiShape *shape, const TuttiCluster *cluster, GError **error)
{
  const int devices = tutti_cluster_size (cluster);

  if (shape->size == 0)
    *shape = (TuttiShape){ devices, 1 };
  if (shape->size == 1 || shape->stride == 0)
    shape->stride = 1;
  if (devices % ((int64_t) shape->size * shape->stride) != 0)
    return tutti_refuse (error,
                         "groups of %d ranks with stride %d do not tile %d ranks: size times "
                         "stride must divide the rank count",
                         shape->size, shape->stride, devices);
  return TRUE;
}

void
tutti_shape_locate (TuttiShape shape, int device, int *sibling, int *rank)
{
  const int tile = shape.size * shape.stride;

  *sibling = device / tile * shape.stride + device % shape.stride;
  *rank = device % tile / shape.stride;
}

static void
find_runs (TuttiTeam *team)
{
  int run = 0;

  team->run_of = g_new0 (int, team->size);
  team->run_starts = g_new0 (int, team->size + 1);
  for (int rank = 1; rank < team->size; rank++) {
    if (!tutti_shares_domain (team->cluster, team->devices[rank], team->devices[rank - 1]))
      team->run_starts[++run] = rank;
    team->run_of[rank] = run;
  }
  team->run_starts[run + 1] = team->size;
}

TuttiTeam *
tutti_team_new (const TuttiCluster *cluster, const int *devices, int size)
{
  TuttiTeam *team = g_new (TuttiTeam, 1);

  *team = (TuttiTeam){ cluster, size, g_memdup2 (devices, size * sizeof *devices),
                       .profiles = g_new0 (GHashTable *, 1) };
  if (tutti_nodes_differ_in_size (cluster))
    find_runs (team);
  return team;
}

TuttiTeam *
tutti_team_of_shape (const TuttiCluster *cluster, TuttiShape shape, int sibling)
{
  g_autofree int *devices = g_new (int, shape.size);

  for (int rank = 0; rank < shape.size; rank++)
    devices[rank] = tutti_shape_device (shape, sibling, rank);
  return tutti_team_new (cluster, devices, shape.size);
}

TuttiShape
tutti_team_shape (const TuttiTeam *team)
{
  const int stride = team->size > 1 ? team->devices[1] - team->devices[0] : 1;

  for (int rank = 1; rank < team->size; rank++)
    if (stride < 1 || team->devices[rank] - team->devices[rank - 1] != stride)
      return (TuttiShape){ 0, 0 };
  return (TuttiShape){ team->size, stride };
}

gboolean
tutti_team_spans_domains (const TuttiTeam *team)
{
  for (int rank = 1; rank < team->size; rank++)
    if (!tutti_shares_domain (team->cluster, team->devices[rank], team->devices[0]))
      return TRUE;
  return FALSE;
}

void
tutti_team_free (TuttiTeam *team)
{
  if (team == NULL)
    return;
  g_clear_pointer (team->profiles, g_hash_table_unref);
  g_free (team->profiles);
  g_free (team->devices);
  g_free (team->run_of);
  g_free (team->run_starts);
  g_free (team);
}
