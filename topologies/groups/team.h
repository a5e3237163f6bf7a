/* A team is the devices of one communicator, in the order of its ranks. */
#pragma once

#include "topologies/cluster/cluster.h"

/* Cuts a cluster's devices into sibling teams of @size devices, @stride apart. Size 0 is the whole
 * cluster. With 8 devices, 2:2 gives {0,2} {1,3} {4,6} {5,7}. */
typedef struct {
  int size, stride;
} TuttiShape;

typedef struct {
  const TuttiCluster *cluster; /* borrowed */
  int size;
  int *devices;
  /* Only where nodes differ in size, else NULL. A run is consecutive ranks in one domain. */
  int *run_of;           /* by rank */
  int *run_starts;       /* the first rank of each, and then @size */
  GHashTable **profiles; /* a cache that profile.c fills, so a team serves one thread at a time */
} TuttiTeam;

/* Reads "SIZE[:STRIDE]". */
gboolean tutti_shape_parse (const char *text, TuttiShape *shape, GError **error);

/* Fills in the defaults, and refuses a shape that does not tile the cluster. */
gboolean tutti_shape_resolve (TuttiShape *shape, const TuttiCluster *cluster, GError **error);

/* Where @device stands under a resolved @shape: in which sibling, and with which rank. */
void tutti_shape_locate (TuttiShape shape, int device, int *sibling, int *rank);

/* The inverse of that. */
static inline int
tutti_shape_device (TuttiShape shape, int sibling, int rank)
{
  return (sibling / shape.stride * shape.size + rank) * shape.stride + sibling % shape.stride;
}

TuttiTeam *tutti_team_new (const TuttiCluster *cluster, const int *devices, int size);
TuttiTeam *tutti_team_of_shape (const TuttiCluster *cluster, TuttiShape shape, int sibling);

/* Returns: the shape that has @team as a sibling; size 0 if its devices are not evenly spaced. */
TuttiShape tutti_team_shape (const TuttiTeam *team);

gboolean tutti_team_spans_domains (const TuttiTeam *team);

void tutti_team_free (TuttiTeam *team);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTeam, tutti_team_free)
