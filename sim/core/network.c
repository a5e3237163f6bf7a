#include "sim/core/network.h"

#include "base/core/error.h"
#include "topologies/network/tiers.h"

/* Some 2 GB of them. Only the long routes of a torus come near it. */
#define MAX_HOPS_HELD 50000000

G_STATIC_ASSERT (TUTTI_MAX_ROUTE < TUTTI_MAX_HOPS);

typedef struct {
  TuttiEntry entry;
  TuttiResource resource;
} Link;

struct TuttiWire {
  TuttiEntry entry;
  TuttiNetwork *network;
  TuttiDelay delay;
  TuttiMessage *first, *last; /* the first is passing */
  TuttiFlow flow;
  TuttiHop hops[];
};

static void
pass_first (TuttiWire *wire)
{
  wire->first->departure = wire->network->flows->clock->now - wire->first->latency;
  for (int i = 0; i < wire->flow.n_hops; i++)
    wire->hops[i].resource->carried += wire->first->work;
  tutti_flow_start (&wire->flow, wire->first->work);
}

static void
on_passed (TuttiFlow *flow)
{
  TuttiWire *wire = TUTTI_OWNER (TuttiWire, flow, flow);
  TuttiMessage *message = wire->first;

  wire->first = message->next;
  if (wire->first != NULL)
    pass_first (wire);
  wire->network->arrived (message);
}

TuttiFare
tutti_message_fare (const TuttiMessage *message)
{
  const double work = message->work;

  return (TuttiFare){ message->latency, work, work / message->wire->flow.top_rate };
}

static void
on_latency_spent (TuttiEvent *event)
{
  TuttiMessage *message = TUTTI_OWNER (TuttiMessage, latency_spent, event);
  TuttiWire *wire = message->wire;

  if (wire->first != NULL) {
    wire->last = wire->last->next = message;
  } else {
    wire->first = wire->last = message;
    pass_first (wire);
  }
}

/* The one place where a link of the cluster becomes a resource of the simulation. */
static TuttiResource *
resource_of (TuttiNetwork *network, const TuttiLink *described)
{
  const TuttiIndexKey key = { described->id, 0 };
  Link *link = (Link *) tutti_index_find (&network->links, key);

  if (link == NULL) {
    link = tutti_arena_alloc (network->arena, sizeof *link);
    link->resource = (TuttiResource){ .capacity = described->bandwidth };
    tutti_index_add (&network->links, &link->entry, key);
  }
  return &link->resource;
}

static gboolean
check_route (const TuttiNetwork *network, int from, int to, const TuttiRoute *route, GError **error)
{
  const TuttiLink *failed = tutti_route_failure (route);

  if (tutti_fabric_is_torus (network->cluster) && network->n_hops > MAX_HOPS_HELD)
    return tutti_refuse (error,
                         "this job is too large to simulate: its routes cross more than %d "
                         "million links in all; use fewer ranks, or an algorithm with fewer peers",
                         MAX_HOPS_HELD / 1000000);
  if (failed == NULL)
    return TRUE;

  g_autofree char *name = tutti_link_describe (network->cluster, failed->id);
  return tutti_refuse (error,
                       "device %d cannot reach device %d: there is no way round a failed link (%s)",
                       from, to, name);
}

static TuttiIndexKey
key_of (TuttiWay way, double top_rate)
{
  const union {
    float rate;
    uint32_t bits;
  } limit = { (float) top_rate };
  const uint64_t channel = top_rate > 0 ? way.channel : 0;

  return (TuttiIndexKey){ channel << 40 | (uint64_t) way.overtakes << 39 |
                              (uint64_t) way.lane << 32 | way.from,
                          (uint64_t) limit.bits << 32 | way.to };
}

/* @top_rate is 0 if only the links limit it.
 * Returns: NULL, with the network's fault set, if there can be none. */
static TuttiWire *
wire_of (TuttiNetwork *network, TuttiWay way, double top_rate)
{
  const TuttiIndexKey key = key_of (way, top_rate);
  TuttiWire *wire = (TuttiWire *) tutti_index_find (&network->wires, key);
  TuttiRoute route;

  if (wire != NULL)
    return wire;
  if (network->router != NULL)
    tutti_fold_route (network->router, way.from, way.to, way.lane, &route);
  else
    tutti_route (network->cluster, way.from, way.to, way.lane, &route);
  if (*network->fault != NULL || !check_route (network, way.from, way.to, &route, network->fault))
    return NULL;
  network->n_hops += route.n_links;

  const int n_hops = route.n_links + (top_rate > 0);
  wire = tutti_arena_alloc (network->arena, sizeof *wire + n_hops * sizeof (TuttiHop));
  *wire = (TuttiWire){ .network = network, .delay = { route.latency, route.ramp } };
  for (int i = 0; i < route.n_links; i++)
    wire->hops[i].resource = resource_of (network, &route.links[i]);
  if (top_rate > 0)
    wire->hops[route.n_links].resource = tutti_arena_copy (
        network->arena, &(TuttiResource){ .capacity = top_rate }, sizeof (TuttiResource));
  tutti_flow_init (&wire->flow, network->flows, wire->hops, n_hops, on_passed);
  tutti_index_add (&network->wires, &wire->entry, key);
  return wire;
}

void
tutti_network_use (const TuttiNetwork *network, double seconds, double *uses)
{
  for (size_t i = 0; i < network->links.n_buckets; i++) {
    for (const TuttiEntry *entry = network->links.buckets[i]; entry != NULL; entry = entry->next) {
      const TuttiResource *link = &((const Link *) entry)->resource;
      double *use = &uses[tutti_link_place (entry->key.high).class];
      *use = MAX (*use, link->carried / link->capacity / seconds);
    }
  }
}

void
tutti_network_clear (TuttiNetwork *network)
{
  g_clear_pointer (&network->router, tutti_fold_router_free);
  tutti_index_clear (&network->links);
  tutti_index_clear (&network->wires);
}

void
tutti_network_send (TuttiNetwork *network, TuttiMessage *message, TuttiWay way)
{
  TuttiClock *clock = network->flows->clock;
  const TuttiTransferOverhead *extra =
      tutti_cluster_shares_node (network->cluster, way.from, way.to) ? &way.costs->inside
                                                                     : &way.costs->between;

  message->wire = wire_of (network, way, extra->rate * (1 + extra->overhead));
  if (message->wire == NULL)
    return;
  message->latency_spent.fire = on_latency_spent;
  message->latency =
      tutti_transfer_latency (way.costs, extra, message->wire->delay, message->bytes) *
      message->steps;
  message->work = message->bytes * message->steps * (1 + extra->overhead);
  if (message->latency > 0)
    tutti_clock_set (clock, &message->latency_spent, clock->now + message->latency);
  else
    on_latency_spent (&message->latency_spent);
}
