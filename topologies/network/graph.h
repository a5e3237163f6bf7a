/* A network as vertices and directed edges. Any cluster has one: see cluster-graph.h. */
#pragma once

#include "topologies/network/link.h"

/* Of a cluster file's `graph`. */
#define TUTTI_MAX_GRAPH_DEVICES 4096
#define TUTTI_MAX_GRAPH_SWITCHES 4096
#define TUTTI_MAX_GRAPH_LINKS 65536
#define TUTTI_MAX_GRAPH_HOPS TUTTI_MAX_TORUS_HOPS

typedef struct {
  int from, to;
  /* As in routes, with any fault's factor. The id is 0 if the edge only leads to or from a shared
   * link: it then has that link's bandwidth, and limits nothing by itself. */
  TuttiLink link;
  double latency;
} TuttiEdge;

/* Vertex k is rank k, up to @n_devices. The others pass data on, and neither copy nor reduce. A
 * path may lead through any vertex. No two edges have the same ends, and none has failed. */
typedef struct TuttiGraph {
  int n_devices, n_vertices, n_edges;
  TuttiEdge *edges; /* in the order of their senders, and then of their receivers */
  int *first_out;   /* the edges out of v are first_out[v] to first_out[v + 1] - 1 */
  int *in_edges;    /* the edges' numbers, in the order of their receivers */
  int *first_in;    /* as first_out, into in_edges */
  GPtrArray *names; /* of the vertices, such as "d3" or "s0" */
  GHashTable *by_name;
  size_t edge_capacity;
} TuttiGraph;

/* To make a graph, add its devices, its other vertices and its edges, and then index it. */
TuttiGraph *tutti_graph_new (int n_devices);
void tutti_graph_free (TuttiGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiGraph, tutti_graph_free)

/* Returns: the vertex of that name, which is added if there is none. */
int tutti_graph_vertex (TuttiGraph *graph, const char *format, ...) G_GNUC_PRINTF (2, 3);
void tutti_graph_add_edge (TuttiGraph *graph, TuttiEdge edge);

/* Drops failed edges. Edges with the same ends become one, with the sum of their bandwidths and the
 * longest of their latencies. */
void tutti_graph_index (TuttiGraph *graph);

static inline const char *
tutti_vertex_name (const TuttiGraph *graph, int vertex)
{
  return graph->names->pdata[vertex];
}

/* These two return -1 if there is none. @name may be in any letter case, with spaces round it. */
int tutti_graph_find_vertex (const TuttiGraph *graph, const char *name);
int tutti_graph_find_edge (const TuttiGraph *graph, int from, int to);

/* Gives each vertex's @hops from @start, or to it if @is_reversed, and -1 if there is no path.
 * Returns: how many vertices have one. @order lists those, the nearest first. */
int tutti_graph_hops (const TuttiGraph *graph, int start, gboolean is_reversed, int *hops,
                      int *order);

/* Returns: the most hops between two devices, or the first count found that is above @limit. */
int tutti_graph_diameter (const TuttiGraph *graph, int limit);
