#include "cli/output/graph-drawing.h"

#include "topologies/network/graph.h"

#include <math.h>

enum { SHOWN_ON_CIRCLE = 64, SHOWN_IN_ROW = 32, GRAPH_ROWS = 8, ROW = 70 };

/* Returns: the row of each vertex, by its hops from the nearest rank. Those come lowest. */
static int *
rows_of_vertices (const TuttiGraph *graph)
{
  int *rows = g_new0 (int, graph->n_vertices);

  for (int vertex = graph->n_devices; vertex < graph->n_vertices; vertex++)
    rows[vertex] = GRAPH_ROWS - 1;
  for (int row = 0; row < GRAPH_ROWS - 2; row++) {
    for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++) {
      if (MIN (rows[edge->from], rows[edge->to]) != row)
        continue;
      rows[edge->from] = MIN (rows[edge->from], row + 1);
      rows[edge->to] = MIN (rows[edge->to], row + 1);
    }
  }
  return rows;
}

typedef struct {
  double x, y, width; /* the last is 0 if the vertex is left out */
} Spot;

/* Returns: how many vertices have a spot. */
static int
place_on_circle (TuttiPicture *picture, const TuttiGraph *graph, Spot *spots)
{
  const int n = MIN (graph->n_vertices, SHOWN_ON_CIRCLE);
  const double radius = MAX (n * 6.8, MIN (n * 16, 200));

  for (int i = 0; i < n; i++)
    spots[i] = (Spot){ TUTTI_PICTURE_WIDTH / 2.0 + radius * sin (2 * G_PI * i / n),
                       picture->y + radius * (1 - cos (2 * G_PI * i / n)), 34 };
  picture->y += 2 * radius + 2 * TUTTI_PICTURE_BOX;
  return n;
}

/* The first ranks, and above them the switches that lead to those. */
static int
place_in_rows (TuttiPicture *picture, const TuttiGraph *graph, Spot *spots)
{
  g_autofree int *rows = rows_of_vertices (graph);
  g_autofree gboolean *is_wanted = g_new0 (gboolean, graph->n_vertices);
  int n_placed = 0, top = 0;

  for (int vertex = 0; vertex < graph->n_vertices; vertex++) {
    is_wanted[vertex] = rows[vertex] == 0;
    top = MAX (top, rows[vertex] < GRAPH_ROWS - 1 ? rows[vertex] : 0);
  }
  for (int level = 0; level <= top; level++) {
    int shown[SHOWN_IN_ROW], n = 0;
    for (int vertex = 0; vertex < graph->n_vertices && n < SHOWN_IN_ROW; vertex++)
      if (rows[vertex] == level && is_wanted[vertex])
        shown[n++] = vertex;

    const double pitch = (TUTTI_PICTURE_WIDTH - 2.0 * TUTTI_PICTURE_MARGIN) / MAX (n, 1);
    for (int i = 0; i < n; i++)
      spots[shown[i]] =
          (Spot){ TUTTI_PICTURE_MARGIN + (i + 0.5) * pitch,
                  picture->y + (top - level) * 2 * ROW + ROW / 2.0, MIN (pitch - 2, 44) };
    for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++) {
      is_wanted[edge->to] |= spots[edge->from].width > 0;
      is_wanted[edge->from] |= spots[edge->to].width > 0;
    }
    n_placed += n;
  }
  picture->y += (top + 1) * 2 * ROW;
  return n_placed;
}

/* An edge within a row bends, to pass the boxes between its ends. */
static void
put_edge (TuttiPicture *picture, Spot a, Spot b, gboolean bends, gboolean is_one_way, double share)
{
  const double bend = bends ? MIN (fabs (a.x - b.x) / 2 + TUTTI_PICTURE_BOX, ROW * 1.5) : 0;
  const double x = (a.x + b.x) / 2, y = (a.y + b.y) / 2 + bend / 2;

  g_string_append_printf (picture->links,
                          "<path style='stroke-width:%.1f' d='M%.1f %.1fQ%.1f %.1f %.1f %.1f'/>\n",
                          0.6 + 2.4 * share, a.x, a.y, x, y + bend / 2, b.x, b.y);
  if (is_one_way)
    g_string_append_printf (picture->links,
                            "<path d='M-5 -5L3 0L-5 5' transform='translate(%.1f %.1f) "
                            "rotate(%.0f)'/>\n",
                            x, y, atan2 (b.y - a.y, b.x - a.x) * 180 / G_PI);
}

void
tutti_draw_graph (TuttiPicture *picture)
{
  const TuttiGraph *graph = picture->cluster->graph;
  const gboolean has_switches = tutti_graph_find_vertex (graph, "s0") >= 0;
  g_autofree Spot *spots = g_new0 (Spot, graph->n_vertices);
  const int n_shown = (has_switches ? place_in_rows : place_on_circle) (picture, graph, spots);
  double least = G_MAXDOUBLE, most = 0;

  for (int i = 0; i < graph->n_edges; i++) {
    least = MIN (least, graph->edges[i].link.bandwidth);
    most = MAX (most, graph->edges[i].link.bandwidth);
  }
  for (int i = 0; i < graph->n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    const Spot a = spots[edge->from], b = spots[edge->to];
    const gboolean is_one_way = tutti_graph_find_edge (graph, edge->to, edge->from) < 0;
    if (a.width > 0 && b.width > 0 && (is_one_way || edge->from < edge->to))
      put_edge (picture, a, b, has_switches && a.y == b.y, is_one_way, edge->link.bandwidth / most);
  }
  for (int vertex = 0; vertex < graph->n_vertices; vertex++) {
    const char *name = tutti_vertex_name (graph, vertex);
    if (spots[vertex].width > 0)
      tutti_put_box (picture,
                     vertex < graph->n_devices ? "device"
                     : *name == 's'            ? "switch"
                                               : "node",
                     spots[vertex].x, spots[vertex].y, spots[vertex].width, name, -1);
  }
  tutti_put_text (
      picture, "dim", TUTTI_PICTURE_MARGIN, 52,
      "%d ranks, and %d of %d vertices shown. Links have %g to %g GB/s, and the wider are "
      "drawn thicker. Failed ones are left out.",
      graph->n_devices, n_shown, graph->n_vertices, MIN (least, most) / 1e9, most / 1e9);
}
