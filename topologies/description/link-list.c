#include "topologies/description/link-list.h"

#include "base/core/error.h"

char *
tutti_quantity_format_rounded (double value, TuttiUnit unit)
{
  char digits[G_ASCII_DTOSTR_BUF_SIZE];

  g_ascii_formatd (digits, sizeof digits, "%.12g", value);
  return tutti_quantity_format (g_ascii_strtod (digits, NULL), unit);
}

gboolean
tutti_link_list_start (TuttiLinkList *list, double n_devices, double n_switches, GError **error)
{
  if (n_devices > TUTTI_MAX_GRAPH_DEVICES || n_switches > TUTTI_MAX_GRAPH_SWITCHES)
    return tutti_refuse (error,
                         "%.0f devices and %.0f switches are past a graph's limits of %d and %d",
                         n_devices, n_switches, TUTTI_MAX_GRAPH_DEVICES, TUTTI_MAX_GRAPH_SWITCHES);
  *list = (TuttiLinkList){ (int) n_devices, (int) n_switches, .links = cJSON_CreateArray () };
  return TRUE;
}

static void
put_end (const TuttiLinkList *list, cJSON *link, const char *key, int vertex)
{
  g_autofree char *name = vertex < list->n_devices
                              ? g_strdup_printf ("d%d", vertex)
                              : g_strdup_printf ("s%d", vertex - list->n_devices);

  cJSON_AddStringToObject (link, key, name);
}

static void
add (TuttiLinkList *list, int a, int b, double bandwidth, double latency, gboolean is_one_way)
{
  if (++list->n_links > TUTTI_MAX_GRAPH_LINKS)
    return;

  g_autofree char *rate = tutti_quantity_format_rounded (bandwidth, TUTTI_BYTES_PER_SECOND);
  g_autofree char *time = tutti_quantity_format_rounded (latency, TUTTI_SECONDS);
  cJSON *link = cJSON_CreateObject ();
  put_end (list, link, "from", a);
  put_end (list, link, "to", b);
  cJSON_AddStringToObject (link, "bandwidth", rate);
  cJSON_AddStringToObject (link, "latency", time);
  if (is_one_way)
    cJSON_AddTrueToObject (link, "one_way");
  cJSON_AddItemToArray (list->links, link);
}

void
tutti_link_list_add (TuttiLinkList *list, int a, int b, double bandwidth, double latency)
{
  add (list, a, b, bandwidth, latency, FALSE);
}

void
tutti_link_list_add_graph (TuttiLinkList *list, const TuttiGraph *graph)
{
  for (int i = 0; i < graph->n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    const int back = tutti_graph_find_edge (graph, edge->to, edge->from);
    const gboolean is_one_way = back < 0 || graph->edges[back].latency != edge->latency ||
                                graph->edges[back].link.bandwidth != edge->link.bandwidth;
    if (is_one_way || edge->from < edge->to)
      add (list, edge->from, edge->to, edge->link.bandwidth, edge->latency, is_one_way);
  }
}

gboolean
tutti_link_list_check (const TuttiLinkList *list, GError **error)
{
  return list->n_links <= TUTTI_MAX_GRAPH_LINKS ||
         tutti_refuse (error, "%" G_GINT64_FORMAT " links are past a graph's limit of %d",
                       list->n_links, TUTTI_MAX_GRAPH_LINKS);
}

cJSON *
tutti_link_list_finish (TuttiLinkList *list, int devices_per_node)
{
  cJSON *graph = cJSON_CreateObject ();

  cJSON_AddNumberToObject (graph, "devices", list->n_devices);
  cJSON_AddNumberToObject (graph, "switches", list->n_switches);
  if (devices_per_node > 1)
    cJSON_AddNumberToObject (graph, "devices_per_node", devices_per_node);
  cJSON_AddItemToObject (graph, "links", g_steal_pointer (&list->links));
  return graph;
}
