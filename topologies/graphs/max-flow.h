/* Maximum flows and shortest paths in a graph, by igraph. The run-time libraries must not call
 * this. */
#pragma once

#include "topologies/network/graph.h"

typedef struct TuttiFlowNetwork TuttiFlowNetwork;

/* The edges of @graph, turned round if @is_reversed, and a source that feeds every device. Borrows
 * @graph. */
TuttiFlowNetwork *tutti_flow_network_new (const TuttiGraph *graph, gboolean is_reversed,
                                          GError **error);
void tutti_flow_network_free (TuttiFlowNetwork *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiFlowNetwork, tutti_flow_network_free)

/* Tells whether each device's bytes in @supplies can all reach @sink within @seconds, to within a
 * millionth. If they do not @fit, the vertices that are @blocked hold more bytes than can leave
 * them in that time. Safe from many threads, each with its own @network. */
gboolean tutti_flow_fits (TuttiFlowNetwork *network, const double *supplies, int sink,
                          double seconds, gboolean *fit, gboolean *blocked, GError **error);

/* Gives each vertex the @inbound edge of its shortest path from @start, or -1. */
gboolean tutti_shortest_tree (TuttiFlowNetwork *network, const double *lengths, int start,
                              int *inbound, GError **error);
