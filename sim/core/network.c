#include "sim/core/network.h"

#include "base/core/error.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

G_STATIC_ASSERT (TUTTI_MAX_ROUTE < TUTTI_MAX_HOPS);

typedef struct {
  TuttiEntry entry;
  TuttiResource resource;
} Link;

struct TuttiSimConnection {
  TuttiEntry entry;
  TuttiNetwork *network;
  TuttiDelay delay;
  TuttiMessage *first, *last; /* the first is passing */
  TuttiFlow flow;
  TuttiHop hops[];
};

static void
pass_first (TuttiSimConnection *connection)
{
  connection->first->departure =
      connection->network->flows->events->now - connection->first->latency;
  for (int i = 0; i < connection->flow.n_hops; i++) {
    connection->hops[i].resource->carried += connection->first->work;
    connection->hops[i].resource->bytes += connection->first->bytes;
  }
  tutti_flow_start (&connection->flow, connection->first->work);
}

static void
on_passed (TuttiFlow *flow)
{
  TuttiSimConnection *connection = TUTTI_OWNER (TuttiSimConnection, flow, flow);
  TuttiMessage *message = connection->first;

  connection->first = message->next;
  if (connection->first != NULL)
    pass_first (connection);
  connection->network->arrived (message);
}

double
tutti_message_uncontended_seconds (const TuttiMessage *message)
{
  return message->work / message->connection->flow.top_rate;
}

static void
on_latency_spent (TuttiEvent *event)
{
  TuttiMessage *message = TUTTI_OWNER (TuttiMessage, latency_spent, event);
  TuttiSimConnection *connection = message->connection;

  if (connection->first != NULL) {
    connection->last = connection->last->next = message;
  } else {
    connection->first = connection->last = message;
    pass_first (connection);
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

  if (tutti_fabric_is_torus (network->cluster) && network->n_hops > TUTTI_MAX_HELD_HOPS)
    return tutti_refuse (error,
                         "this job is too large to simulate: its routes cross more than %d "
                         "million links in all; use fewer ranks, or an algorithm with fewer peers",
                         TUTTI_MAX_HELD_HOPS / 1000000);
  if (failed == NULL)
    return TRUE;

  g_autofree char *name = tutti_link_describe (network->cluster, failed->id);
  return tutti_refuse (error,
                       "device %d cannot reach device %d: there is no way round a failed link (%s)",
                       from, to, name);
}

static TuttiIndexKey
key_of (TuttiMessagePath path, double top_rate)
{
  const union {
    float rate;
    uint32_t bits;
  } limit = { (float) top_rate };
  const uint64_t channel = top_rate > 0 ? path.channel : 0;

  return (TuttiIndexKey){ channel << 40 | (uint64_t) path.overtakes << 39 |
                              (uint64_t) path.lane << 32 | path.from,
                          (uint64_t) limit.bits << 32 | path.to };
}

/* @top_rate is 0 if only the links limit it.
 * Returns: NULL, with the network's fault set, if there can be none. */
static TuttiSimConnection *
connection_of (TuttiNetwork *network, TuttiMessagePath path, double top_rate)
{
  const TuttiIndexKey key = key_of (path, top_rate);
  TuttiSimConnection *connection =
      (TuttiSimConnection *) tutti_index_find (&network->connections, key);
  TuttiRoute route;

  if (connection != NULL)
    return connection;
  if (network->router != NULL)
    tutti_fold_route (network->router, path.from, path.to, path.lane, &route);
  else
    tutti_route (network->cluster, path.from, path.to, path.lane, &route);
  if (*network->fault != NULL || !check_route (network, path.from, path.to, &route, network->fault))
    return NULL;
  network->n_hops += route.n_links;

  const int n_hops = route.n_links + (top_rate > 0);
  connection = tutti_arena_alloc (network->arena, sizeof *connection + n_hops * sizeof (TuttiHop));
  *connection = (TuttiSimConnection){ .network = network, .delay = { route.latency, route.ramp } };
  for (int i = 0; i < route.n_links; i++)
    connection->hops[i].resource = resource_of (network, &route.links[i]);
  if (top_rate > 0)
    connection->hops[route.n_links].resource = tutti_arena_copy (
        network->arena, &(TuttiResource){ .capacity = top_rate }, sizeof (TuttiResource));
  tutti_flow_init (&connection->flow, network->flows, connection->hops, n_hops, on_passed);
  tutti_index_add (&network->connections, &connection->entry, key);
  return connection;
}

void
tutti_network_use (const TuttiNetwork *network, double seconds, double *uses,
                   TuttiExplainer *explainer)
{
  for (size_t i = 0; i < network->links.n_buckets; i++) {
    for (const TuttiEntry *entry = network->links.buckets[i]; entry != NULL; entry = entry->next) {
      const TuttiResource *link = &((const Link *) entry)->resource;
      const TuttiLinkClass class = tutti_link_place (entry->key.high).class;
      const TuttiLinkUse use = { { entry->key.high, class, .bandwidth = link->capacity },
                                 link->bytes,
                                 link->carried / link->capacity / seconds };
      uses[class] = MAX (uses[class], use.busy);
      if (explainer != NULL && use.bytes > 0)
        tutti_explainer_add_link (explainer, use);
    }
  }
}

void
tutti_network_clear (TuttiNetwork *network)
{
  g_clear_pointer (&network->router, tutti_fold_router_free);
  tutti_index_clear (&network->links);
  tutti_index_clear (&network->connections);
}

void
tutti_network_send (TuttiNetwork *network, TuttiMessage *message, TuttiMessagePath path)
{
  TuttiEventQueue *events = network->flows->events;
  const TuttiTransferOverhead *extra = tutti_shares_domain (network->cluster, path.from, path.to)
                                           ? &path.costs->inside
                                           : &path.costs->between;

  const int n_sharing = extra == &path.costs->inside ? MAX (path.n_sharing, 1) : 1;

  message->connection =
      connection_of (network, path, extra->rate * (1 + extra->overhead) / n_sharing);
  if (message->connection == NULL)
    return;
  message->latency_spent.fire = on_latency_spent;
  message->latency =
      tutti_transfer_latency (path.costs, extra, message->connection->delay, message->bytes) *
      message->steps;
  message->work = message->bytes * message->steps * (1 + extra->overhead);
  if (message->latency > 0)
    tutti_events_set (events, &message->latency_spent, events->now + message->latency);
  else
    on_latency_spent (&message->latency_spent);
}
