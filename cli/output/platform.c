#include "cli/output/platform.h"

#include "base/core/error.h"
#include "topologies/network/cluster-graph.h"

#define DEFAULT_FLOPS 1e9

static void
put_number (GString *xml, const char *key, double value, const char *unit)
{
  char digits[G_ASCII_DTOSTR_BUF_SIZE];

  g_string_append_printf (xml, " %s=\"%s%s\"", key,
                          g_ascii_formatd (digits, sizeof digits, "%.12g", value), unit);
}

static void
put_vertex (GString *xml, const TuttiCluster *cluster, const TuttiGraph *graph, int vertex)
{
  const double flops = cluster->device.flops * cluster->device.efficiency;

  g_string_append_printf (xml, "    <%s id=\"%s\"", vertex < graph->n_devices ? "host" : "router",
                          tutti_vertex_name (graph, vertex));
  if (vertex < graph->n_devices)
    put_number (
        xml, "speed",
        MAX ((flops > 0 ? flops : DEFAULT_FLOPS) * tutti_device_speeds (cluster, vertex).compute,
             1),
        "f");
  g_string_append (xml, "/>\n");
}

/* Each direction is a link of its own, so that one-way and uneven links need nothing special. */
char *
tutti_cluster_platform (const TuttiCluster *cluster, GError **error)
{
  if (tutti_cluster_size (cluster) > TUTTI_MAX_GRAPH_DEVICES)
    return tutti_refuse_null (error, "a platform lists every link, so it has at most %d devices",
                              TUTTI_MAX_GRAPH_DEVICES);

  const TuttiGraph *graph = tutti_cluster_graph (cluster);
  GString *xml = g_string_new ("<?xml version=\"1.0\"?>\n"
                               "<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">\n"
                               "<platform version=\"4.1\">\n"
                               "  <zone id=\"cluster\" routing=\"Floyd\">\n");
  for (int vertex = 0; vertex < graph->n_vertices; vertex++)
    put_vertex (xml, cluster, graph, vertex);
  for (int i = 0; i < graph->n_edges; i++) {
    g_string_append_printf (xml, "    <link id=\"l%d\"", i);
    put_number (xml, "bandwidth", graph->edges[i].link.bandwidth, "Bps");
    put_number (xml, "latency", graph->edges[i].latency, "s");
    g_string_append (xml, "/>\n");
  }
  for (int i = 0; i < graph->n_edges; i++)
    g_string_append_printf (xml,
                            "    <route src=\"%s\" dst=\"%s\" symmetrical=\"NO\">"
                            "<link_ctn id=\"l%d\"/></route>\n",
                            tutti_vertex_name (graph, graph->edges[i].from),
                            tutti_vertex_name (graph, graph->edges[i].to), i);
  g_string_append (xml, "  </zone>\n</platform>\n");
  return g_string_free (xml, FALSE);
}
