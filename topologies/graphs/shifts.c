/* A shift says where the devices go. The switches follow by colour refinement: each is coloured by
 * its neighbours' colours, once from the devices' numbers and once from their shifted numbers, and
 * switches of one colour are paired in order. Shifts so made commute, which a general search for
 * automorphisms would not ensure. */
#include "topologies/graphs/shifts.h"

#include "base/core/arith.h"

#include <stdlib.h>
#include <string.h>

/* A switch that is further from all devices is paired by its number alone. */
enum { REFINEMENTS = 6 };

typedef struct {
  uint64_t colour;
  int vertex;
} ColouredVertex;

static int
shift_device (TuttiShiftDigit digit, int device)
{
  const gboolean wraps = device / digit.stride % digit.radix == digit.radix - 1;

  return device + digit.stride * (wraps ? 1 - digit.radix : 1);
}

static int
compare_colours (const void *first, const void *second)
{
  const ColouredVertex *a = first, *b = second;

  return a->colour != b->colour ? TUTTI_COMPARE (a->colour, b->colour)
                                : TUTTI_COMPARE (a->vertex, b->vertex);
}

/* Returns: (transfer full): the devices, and then the switches in the order of their colours. */
static ColouredVertex *
sort_switches (const TuttiGraph *graph, TuttiShiftDigit digit)
{
  ColouredVertex *vertices = g_new0 (ColouredVertex, graph->n_vertices);
  g_autofree uint64_t *sums = g_new0 (uint64_t, graph->n_vertices);

  for (int i = 0; i < graph->n_vertices; i++)
    vertices[i] = (ColouredVertex){ i < graph->n_devices ? 1 + shift_device (digit, i) : 0, i };
  for (int round = 0; round < REFINEMENTS; round++) {
    for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++) {
      const uint64_t rate = tutti_mix (0, (uint64_t) edge->link.bandwidth);
      sums[edge->to] += tutti_mix (rate, vertices[edge->from].colour);
      sums[edge->from] += tutti_mix (~rate, vertices[edge->to].colour);
    }
    for (int i = graph->n_devices; i < graph->n_vertices; i++)
      vertices[i].colour = sums[i];
  }
  qsort (vertices + graph->n_devices, graph->n_vertices - graph->n_devices, sizeof *vertices,
         compare_colours);
  return vertices;
}

static gboolean
edges_are_alike (const TuttiEdge *a, const TuttiEdge *b)
{
  return a->link.bandwidth == b->link.bandwidth && a->latency == b->latency &&
         a->link.class == b->link.class && (a->link.id == 0) == (b->link.id == 0);
}

/* Gives the @images of all vertices when 1 is added to @digit.
 * Returns: whether that keeps all links. */
static gboolean
shift_once (const TuttiGraph *graph, TuttiShiftDigit digit, int *images)
{
  g_autofree ColouredVertex *before = sort_switches (graph, digit);
  g_autofree ColouredVertex *after = sort_switches (graph, (TuttiShiftDigit){ 1, 1 });

  for (int i = 0; i < graph->n_vertices; i++) {
    if (i >= graph->n_devices && before[i].colour != after[i].colour)
      return FALSE;
    images[before[i].vertex] = i < graph->n_devices ? shift_device (digit, i) : after[i].vertex;
  }
  for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++) {
    const int image = tutti_graph_find_edge (graph, images[edge->from], images[edge->to]);
    if (image < 0 || !edges_are_alike (edge, &graph->edges[image]))
      return FALSE;
  }
  return TRUE;
}

TuttiShiftDigits
tutti_shift_digits_find (const TuttiGraph *graph)
{
  const int n = graph->n_devices;
  g_autofree int *images = g_new0 (int, graph->n_vertices);
  TuttiShiftDigits digits = { 0 };

  for (int stride = 1, span = 1; stride < n && digits.length < TUTTI_MAX_SHIFT_DIGITS;) {
    int radix = n % stride == 0 ? n / stride : 1;
    while (radix > 1 && (n % (stride * radix) != 0 ||
                         !shift_once (graph, (TuttiShiftDigit){ stride, radix }, images)))
      radix--;
    if (radix > 1) {
      digits.items[digits.length++] = (TuttiShiftDigit){ stride, radix };
      stride = span = stride * radix;
    } else {
      stride += span;
    }
  }
  return digits;
}

/* Returns: the count of their shifts, or 0 if they are no digits of @n_devices numbers. */
static int
count_shifts (const TuttiShiftDigits *digits, int n_devices)
{
  int64_t span = 1, count = 1;

  for (const TuttiShiftDigit *digit = digits->items; digit < digits->items + digits->length;
       digit++) {
    if (digit->stride % span != 0)
      return 0;
    span = (int64_t) digit->stride * digit->radix;
    if (n_devices % span != 0)
      return 0;
    count *= digit->radix;
  }
  return (int) count;
}

static gboolean
list_images (TuttiShifts *shifts, const TuttiShiftDigits *digits)
{
  const size_t n = shifts->graph->n_vertices;
  g_autofree int *once = g_new0 (int, n);
  size_t n_listed = n;

  for (size_t i = 0; i < n; i++)
    shifts->images[i] = (int) i;
  for (int digit = 0; digit < digits->length; digit++) {
    const size_t n_before = n_listed;
    if (!shift_once (shifts->graph, digits->items[digit], once))
      return FALSE;
    for (; n_listed < n_before * digits->items[digit].radix; n_listed++)
      shifts->images[n_listed] = once[shifts->images[n_listed - n_before]];
  }
  return TRUE;
}

static void
locate_devices (TuttiShifts *shifts, const TuttiShiftDigits *digits)
{
  for (int device = 0; device < shifts->graph->n_devices; device++) {
    for (int i = digits->length; i-- > 0;) {
      const int radix = digits->items[i].radix, value = device / digits->items[i].stride % radix;
      shifts->onward[device] = shifts->onward[device] * radix + value;
      shifts->back[device] = shifts->back[device] * radix + (radix - value) % radix;
    }
  }
}

static void
find_orbits (TuttiShifts *shifts)
{
  memset (shifts->orbits, -1, shifts->graph->n_edges * sizeof *shifts->orbits);
  for (int first = 0; first < shifts->graph->n_edges; first++) {
    const gboolean is_new = shifts->orbits[first] < 0;
    int n_images = 0;
    for (int shift = 0; is_new && shift < shifts->n_shifts; shift++) {
      const int image = tutti_shift_edge (shifts, shift, first);
      n_images += shifts->orbits[image] < 0;
      shifts->orbits[image] = first;
    }
    shifts->orbit_shares[first] = (double) n_images / shifts->n_shifts;
  }
}

TuttiShifts *
tutti_shifts_new (const TuttiGraph *graph, const TuttiShiftDigits *digits)
{
  const int n_shifts = count_shifts (digits, graph->n_devices);

  if (n_shifts == 0)
    return NULL;

  g_autoptr (TuttiShifts) shifts = g_new (TuttiShifts, 1);
  *shifts = (TuttiShifts){
    graph,
    n_shifts,
    .images = g_new0 (int, (size_t) n_shifts * graph->n_vertices),
    .onward = g_new0 (int, graph->n_devices),
    .back = g_new0 (int, graph->n_devices),
    .orbits = g_new (int, graph->n_edges + 1),
    .orbit_shares = g_new (double, graph->n_edges),
  };
  if (!list_images (shifts, digits))
    return NULL;
  locate_devices (shifts, digits);
  find_orbits (shifts);
  return g_steal_pointer (&shifts);
}

void
tutti_shifts_free (TuttiShifts *shifts)
{
  g_free (shifts->images);
  g_free (shifts->onward);
  g_free (shifts->back);
  g_free (shifts->orbits);
  g_free (shifts->orbit_shares);
  g_free (shifts);
}

int
tutti_shift_edge (const TuttiShifts *shifts, int shift, int edge)
{
  const TuttiEdge *moved = &shifts->graph->edges[edge];

  return tutti_graph_find_edge (shifts->graph, tutti_shift_vertex (shifts, shift, moved->from),
                                tutti_shift_vertex (shifts, shift, moved->to));
}
