#include "sim/core/network.h"

#include "base/core/error.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

G_STATIC_ASSERT (TUTTI_MAX_ROUTE < TUTTI_MAX_HOPS);

typedef struct {
  TuttiEntry entry;
  TuttiResource resource;
} Link;

typedef struct {
  TuttiFlow flow;
  TuttiSimConnection *connection;
} Way;

struct TuttiSimConnection {
  TuttiEntry entry;
  TuttiNetwork *network;
  TuttiDelay delay;
  TuttiMessage *first, *last; /* the first is passing */
  double top_rate;
  int n_ways, n_passing;
  Way ways[]; /* each carries an equal share of a message */
};

static void
pass_first (TuttiSimConnection *connection)
{
  TuttiMessage *message = connection->first;
  const double share = 1.0 / connection->n_ways;

  message->departure = connection->network->flows->events->now - message->latency;
  connection->n_passing = connection->n_ways;
  for (Way *way = connection->ways; way < connection->ways + connection->n_ways; way++) {
    for (int i = 0; i < way->flow.n_hops; i++) {
      way->flow.hops[i].resource->carried += share * message->work;
      way->flow.hops[i].resource->bytes += share * message->bytes;
    }
    tutti_flow_start (&way->flow, share * message->work);
  }
}

static void
on_passed (TuttiFlow *flow)
{
  TuttiSimConnection *connection = TUTTI_OWNER (Way, flow, flow)->connection;
  TuttiMessage *message = connection->first;

  if (--connection->n_passing > 0)
    return;
  connection->first = message->next;
  if (connection->first != NULL)
    pass_first (connection);
  connection->network->arrived (message);
}

double
tutti_message_uncontended_seconds (const TuttiMessage *message)
{
  return message->work / message->connection->top_rate;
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

  if ((tutti_fabric_is_torus (network->cluster) || network->cluster->graph != NULL) &&
      network->n_hops > TUTTI_MAX_HELD_HOPS)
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

  return (TuttiIndexKey){ channel << 41 | (uint64_t) path.overtakes << 40 |
                              (uint64_t) path.from << 20 | path.to,
                          (uint64_t) limit.bits << 32 | path.lane };
}

/* @limit, unless it is NULL, is one more resource on the way. */
static gboolean
add_way (TuttiSimConnection *connection, TuttiMessagePath path, int number, TuttiResource *limit)
{
  TuttiNetwork *network = connection->network;
  TuttiRoute route;

  if (network->router != NULL)
    tutti_fold_route (network->router, path.from, path.to, path.lane, &route);
  else
    tutti_route_way (network->cluster, path.from, path.to, path.lane, number, &route);
  if (*network->fault != NULL || !check_route (network, path.from, path.to, &route, network->fault))
    return FALSE;
  network->n_hops += route.n_links;

  const int n_hops = route.n_links + (limit != NULL);
  TuttiHop *hops = tutti_arena_alloc (network->arena, n_hops * sizeof *hops);
  for (int i = 0; i < n_hops; i++)
    hops[i].resource = i < route.n_links ? resource_of (network, &route.links[i]) : limit;
  connection->delay = (TuttiDelay){ MAX (connection->delay.latency, route.latency), route.ramp };
  connection->ways[number].connection = connection;
  tutti_flow_init (&connection->ways[number].flow, network->flows, hops, n_hops, on_passed);
  connection->ways[number].flow.weight = tutti_lane_streams (path.lane);
  return TRUE;
}

/* Returns: the rate of a message alone, whose ways may share resources. */
static double
rate_alone (const TuttiSimConnection *connection)
{
  const Way *end = connection->ways + connection->n_ways;
  double rate = G_MAXDOUBLE;

  if (connection->n_ways == 1)
    return connection->ways->flow.top_rate;

  g_autoptr (GHashTable) counts = g_hash_table_new (NULL, NULL);
  for (const Way *way = connection->ways; way < end; way++) {
    for (int i = 0; i < way->flow.n_hops; i++) {
      TuttiResource *resource = way->flow.hops[i].resource;
      const int count = GPOINTER_TO_INT (g_hash_table_lookup (counts, resource)) + 1;
      g_hash_table_insert (counts, resource, GINT_TO_POINTER (count));
      rate = MIN (rate, resource->capacity * connection->n_ways / count);
    }
  }
  return rate;
}

/* @top_rate is 0 if only the links limit it.
 * Returns: NULL, with the network's fault set, if there can be none. */
static TuttiSimConnection *
connection_of (TuttiNetwork *network, TuttiMessagePath path, double top_rate)
{
  const TuttiIndexKey key = key_of (path, top_rate);
  TuttiSimConnection *connection =
      (TuttiSimConnection *) tutti_index_find (&network->connections, key);
  TuttiResource *limit = NULL;

  if (connection != NULL)
    return connection;
  if (top_rate > 0)
    limit = tutti_arena_copy (network->arena, &(TuttiResource){ .capacity = top_rate },
                              sizeof (TuttiResource));

  /* One flow stands for all streams of a lane. */
  const int n_ways = tutti_route_ways (network->cluster, path.from, path.to, path.lane) /
                     tutti_lane_streams (path.lane);
  connection = tutti_arena_alloc (network->arena, sizeof *connection + n_ways * sizeof (Way));
  *connection = (TuttiSimConnection){ .network = network, .n_ways = n_ways };
  for (int way = 0; way < n_ways; way++)
    if (!add_way (connection, path, way, limit))
      return NULL;
  connection->top_rate = rate_alone (connection);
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

  message->connection = connection_of (
      network, path, tutti_transfer_rate (extra, message->bytes) * (1 + extra->overhead));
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
