#include "topologies/graphs/max-flow.h"

#include "base/core/error.h"

#include <igraph.h>
#include <math.h>
#include <setjmp.h>

/* Capacities are whole numbers, of which all supplies make this many, so no sum is rounded. */
#define ALL_SUPPLIES 0x1p36
#define TOLERANCE 1e-6

struct TuttiFlowNetwork {
  const TuttiGraph *graph;
  gboolean is_reversed;
  igraph_t arcs;      /* the graph's edges, and then one from the source to each device */
  double *capacities; /* of those */
  int sink, start;
  int *inbound;
  double value;
  gboolean *blocked;
};

/* Debian builds igraph without thread safety, and its handlers belong to the whole process. */
static GMutex lock;
static jmp_buf on_fatal;
static char reason[160];

static void
note_error (const char *why, G_GNUC_UNUSED const char *file, G_GNUC_UNUSED int line,
            igraph_error_t code)
{
  if (*reason == '\0')
    g_snprintf (reason, sizeof reason, "%s (%s)", why, igraph_strerror (code));
  IGRAPH_FINALLY_FREE ();
}

static void
leave_on_fatal (const char *why, G_GNUC_UNUSED const char *file, G_GNUC_UNUSED int line)
{
  g_strlcpy (reason, why, sizeof reason);
  /* What igraph would clean up lies in frames that are about to go. */
  IGRAPH_FINALLY_CLEAN (IGRAPH_FINALLY_STACK_SIZE ());
  longjmp (on_fatal, 1);
}

typedef igraph_error_t (*IgraphCall) (TuttiFlowNetwork *network);

static gboolean
call_or_return (IgraphCall call, TuttiFlowNetwork *network)
{
  if (setjmp (on_fatal) != 0)
    return FALSE;
  return call (network) == IGRAPH_SUCCESS;
}

/* By default igraph aborts on any error, and prints its warnings. */
static gboolean
call_igraph (IgraphCall call, TuttiFlowNetwork *network, GError **error)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  igraph_error_handler_t *error_handler = igraph_set_error_handler (note_error);
  igraph_fatal_handler_t *fatal_handler = igraph_set_fatal_handler (leave_on_fatal);
  igraph_warning_handler_t *warning_handler =
      igraph_set_warning_handler (igraph_warning_handler_ignore);

  *reason = '\0';
  const gboolean works = call_or_return (call, network);
  igraph_set_error_handler (error_handler);
  igraph_set_fatal_handler (fatal_handler);
  igraph_set_warning_handler (warning_handler);
  return works || tutti_fail (error, TUTTI_ERROR_SYSTEM, "igraph failed: %s", reason);
}

static igraph_error_t
create_arcs (TuttiFlowNetwork *network)
{
  const TuttiGraph *graph = network->graph;
  const igraph_integer_t n_ends = 2 * (igraph_integer_t) (graph->n_edges + graph->n_devices);
  g_autofree igraph_integer_t *ends = g_new (igraph_integer_t, n_ends);
  igraph_integer_t *end = ends;
  igraph_vector_int_t view;

  for (int i = 0; i < graph->n_edges; i++) {
    *end++ = network->is_reversed ? graph->edges[i].to : graph->edges[i].from;
    *end++ = network->is_reversed ? graph->edges[i].from : graph->edges[i].to;
  }
  for (int device = 0; device < graph->n_devices; device++) {
    *end++ = graph->n_vertices;
    *end++ = device;
  }
  return igraph_create (&network->arcs, igraph_vector_int_view (&view, ends, n_ends),
                        graph->n_vertices + 1, IGRAPH_DIRECTED);
}

TuttiFlowNetwork *
tutti_flow_network_new (const TuttiGraph *graph, gboolean is_reversed, GError **error)
{
  g_autofree TuttiFlowNetwork *network = g_new0 (TuttiFlowNetwork, 1);

  network->graph = graph;
  network->is_reversed = is_reversed;
  if (!call_igraph (create_arcs, network, error))
    return NULL;
  network->capacities = g_new (double, graph->n_edges + graph->n_devices);
  return g_steal_pointer (&network);
}

void
tutti_flow_network_free (TuttiFlowNetwork *network)
{
  igraph_destroy (&network->arcs);
  g_free (network->capacities);
  g_free (network);
}

static igraph_error_t
find_min_cut (TuttiFlowNetwork *network)
{
  const int source = network->graph->n_vertices;
  igraph_vector_t view;
  igraph_vector_int_t side;

  IGRAPH_CHECK (igraph_vector_int_init (&side, 0));
  igraph_vector_view (&view, network->capacities, igraph_ecount (&network->arcs));

  const igraph_error_t status = igraph_maxflow (&network->arcs, &network->value, NULL, NULL, &side,
                                                NULL, source, network->sink, &view, NULL);
  for (int vertex = 0; vertex < source; vertex++)
    network->blocked[vertex] = FALSE;
  for (igraph_integer_t i = 0; i < igraph_vector_int_size (&side); i++)
    if (VECTOR (side)[i] != source)
      network->blocked[VECTOR (side)[i]] = TRUE;
  igraph_vector_int_destroy (&side);
  return status;
}

gboolean
tutti_flow_fits (TuttiFlowNetwork *network, const double *supplies, int sink, double seconds,
                 gboolean *fit, gboolean *blocked, GError **error)
{
  const TuttiGraph *graph = network->graph;
  double bytes = 0, wanted = 0;

  for (int device = 0; device < graph->n_devices; device++)
    bytes += supplies[device];
  *fit = TRUE;
  if (bytes == 0)
    return TRUE;

  const double scale = ALL_SUPPLIES / bytes;
  for (int i = 0; i < graph->n_edges; i++)
    network->capacities[i] = fmin (
        ceil (graph->edges[i].link.bandwidth * seconds * (1 + TOLERANCE) * scale), ALL_SUPPLIES);
  for (int device = 0; device < graph->n_devices; device++)
    wanted += network->capacities[graph->n_edges + device] = floor (supplies[device] * scale);
  network->sink = sink;
  network->blocked = blocked;
  if (!call_igraph (find_min_cut, network, error))
    return FALSE;
  *fit = network->value >= wanted;
  return TRUE;
}

static igraph_error_t
find_shortest_tree (TuttiFlowNetwork *network)
{
  igraph_vector_t view;
  igraph_vector_int_t inbound;

  IGRAPH_CHECK (igraph_vector_int_init (&inbound, 0));
  igraph_vector_view (&view, network->capacities, igraph_ecount (&network->arcs));

  const igraph_error_t status =
      igraph_get_shortest_paths_dijkstra (&network->arcs, NULL, NULL, network->start,
                                          igraph_vss_all (), &view, IGRAPH_OUT, NULL, &inbound);
  for (int vertex = 0; status == IGRAPH_SUCCESS && vertex < network->graph->n_vertices; vertex++)
    network->inbound[vertex] = (int) VECTOR (inbound)[vertex];
  igraph_vector_int_destroy (&inbound);
  return status;
}

gboolean
tutti_shortest_tree (TuttiFlowNetwork *network, const double *lengths, int start, int *inbound,
                     GError **error)
{
  const TuttiGraph *graph = network->graph;

  for (int i = 0; i < graph->n_edges + graph->n_devices; i++)
    network->capacities[i] = i < graph->n_edges ? lengths[i] : 0;
  network->start = start;
  network->inbound = inbound;
  return call_igraph (find_shortest_tree, network, error);
}
