/* Adds up what a forest asks of each link and device. */
#include "algos/synth/synth-private.h"
#include "topologies/network/cluster-graph.h"

#include <math.h>

typedef struct {
  double n_messages, n_peers, reduced;
} DeviceLoad;

typedef struct {
  const TuttiForest *forest;
  int n_steps;
  double *shares; /* by edge and step, of all that a team moves */
  DeviceLoad *devices;
  int *depths;
} Tally;

static void
add_list (const Tally *tally, const TuttiForestTree *tree, gboolean is_in)
{
  const TuttiForest *forest = tally->forest;
  const TuttiEdgeList list = is_in ? tree->in : tree->out;
  const double share = tree->weight / forest->weight;

  tutti_forest_depths (forest, tree->root, list, is_in, tally->depths);
  for (int i = 0; i < list.length; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, list.items[i]);
    const int step =
        tutti_forest_step (forest, is_in, tally->depths[is_in ? edge->from : edge->to]);

    tally->shares[(size_t) list.items[i] * tally->n_steps + step] += share;
    tally->devices[edge->to].reduced += is_in ? share : 0;
  }
}

/* Adds to @seconds, which is by link and step. Returns: the latency of the edge @number. */
static double
add_edge (const Tally *tally, const TuttiCluster *cluster, int number, double *seconds)
{
  const TuttiGraph *graph = tutti_cluster_graph (cluster);
  const TuttiForestEdge *edge = tutti_forest_edge (tally->forest, number);
  const double *shares = &tally->shares[(size_t) number * tally->n_steps];
  int path[TUTTI_MAX_GRAPH_HOPS];
  double latency = 0;

  tutti_forest_path (edge, cluster, path);
  for (int i = 0; i <= edge->n_via; i++) {
    const TuttiEdge *hop = &graph->edges[path[i]];
    latency += hop->latency;
    for (int step = 0; step < tally->n_steps && hop->link.id != 0; step++)
      seconds[(size_t) path[i] * tally->n_steps + step] += shares[step] / hop->link.bandwidth;
  }
  for (int step = 0; step < tally->n_steps; step++) {
    tally->devices[edge->from].n_messages += shares[step] > 0;
    tally->devices[edge->to].n_messages += shares[step] > 0;
  }
  tally->devices[edge->from].n_peers++;
  return latency;
}

/* The first loops have only the first steps, and the last loops only the others. If all links had
 * the same mix of steps, each such pair of loops would take as long as one full loop. */
static void
find_ramp (TuttiForestLoad *load, const double *seconds, int n_links)
{
  g_autofree double *filling = g_new0 (double, load->n_steps);
  g_autofree double *draining = g_new0 (double, load->n_steps);

  for (const double *link = seconds; link < seconds + (size_t) n_links * load->n_steps;
       link += load->n_steps) {
    double all = 0, early = 0;
    for (int step = 0; step < load->n_steps; step++)
      all += link[step];
    for (int step = 0; step < load->n_steps; step++) {
      early += link[step];
      filling[step] = fmax (filling[step], early);
      draining[step] = fmax (draining[step], all - early);
    }
    load->seconds = fmax (load->seconds, all);
  }
  for (int step = 0; step < load->n_steps && load->seconds > 0; step++)
    load->ramp += fmax ((filling[step] + draining[step]) / load->seconds - 1, 0);
}

static TuttiForestLoad
add_up (const TuttiForest *forest, const TuttiCluster *cluster)
{
  const int n_links = tutti_cluster_graph (cluster)->n_edges;
  TuttiForestLoad load = { .n_steps = MAX (forest->in_depth + forest->out_depth, 1) };
  g_autofree double *shares = g_new0 (double, (size_t) forest->edges->len *load.n_steps + 1);
  g_autofree double *seconds = g_new0 (double, (size_t) n_links *load.n_steps + 1);
  g_autofree DeviceLoad *devices = g_new0 (DeviceLoad, forest->n_devices);
  g_autofree int *depths = g_new0 (int, forest->n_devices);
  const Tally tally = { forest, load.n_steps, shares, devices, depths };

  for (guint i = 0; i < forest->trees->len; i++) {
    add_list (&tally, tutti_forest_tree (forest, i), TRUE);
    add_list (&tally, tutti_forest_tree (forest, i), FALSE);
  }
  for (int i = 0; i < (int) forest->edges->len; i++) {
    load.latency = fmax (load.latency, add_edge (&tally, cluster, i, seconds));
    load.shares_links |= tutti_forest_edge (forest, i)->n_via > 0;
  }
  find_ramp (&load, seconds, n_links);
  load.is_symmetric = cluster->graph != NULL && forest->n_shifts > 1 &&
                      tutti_forest_keeps_symmetry (forest, cluster);
  for (const DeviceLoad *device = devices; device < devices + forest->n_devices; device++) {
    load.n_messages = fmax (load.n_messages, device->n_messages);
    load.n_peers = fmax (load.n_peers, device->n_peers);
    load.reduced = fmax (load.reduced, device->reduced);
  }
  return load;
}

TuttiForestLoad
tutti_forest_load (const TuttiForest *forest, const TuttiCluster *cluster)
{
  static GMutex lock;
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  g_autofree char *key = g_strdup_printf ("load of %p", (const void *) forest);

  if (g_datalist_get_data (cluster->attached, key) == NULL) {
    const TuttiForestLoad load = add_up (forest, cluster);
    g_datalist_set_data_full (cluster->attached, key, g_memdup2 (&load, sizeof load), g_free);
  }
  return *(const TuttiForestLoad *) g_datalist_get_data (cluster->attached, key);
}
