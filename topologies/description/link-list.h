/* Writes the `graph` of a cluster file. Vertices are numbered devices first, and then switches. */
#pragma once

#include "base/text/units.h"
#include "topologies/network/graph.h"

/* Zero-initialise it. */
typedef struct {
  int n_devices, n_switches;
  int64_t n_links;
  cJSON *links;
} TuttiLinkList;

/* Refuses counts past the limits of a graph. They are doubles so that no product overflows. */
gboolean tutti_link_list_start (TuttiLinkList *list, double n_devices, double n_switches,
                                GError **error);

/* Past the limit, links are only counted, and the check fails. */
void tutti_link_list_add (TuttiLinkList *list, int a, int b, double bandwidth, double latency);
void tutti_link_list_add_graph (TuttiLinkList *list, const TuttiGraph *graph);
gboolean tutti_link_list_check (const TuttiLinkList *list, GError **error);

/* Call it in any case. Returns: (transfer full): the value of `graph`. */
cJSON *tutti_link_list_finish (TuttiLinkList *list, int devices_per_node);

/* Returns: (transfer full): @value in twelve digits, which hide the rounding of arithmetic. */
char *tutti_quantity_format_rounded (double value, TuttiUnit unit);
