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
  struct SideFlow *side_flows; /* of the followers among them, only the first is running */
} Way;

/* A flow along one way of a connection, beside its queue. */
typedef struct SideFlow {
  TuttiFlow flow;
  Way *way;
  struct SideFlow *next;
  double work;
  int channel;                /* whose next message waits for it */
  gboolean is_backlog;        /* and so do the others' */
  void (*ended) (void *data); /* or NULL */
  void *data;
  TuttiHop hops[];
} SideFlow;

enum { NO_CHANNEL = -1 };

struct TuttiSimConnection {
  TuttiEntry entry;
  TuttiNetwork *network;
  TuttiDelay delay;
  TuttiMessage *first, *last; /* the first is passing, or waits for its channel's followers */
  double top_rate;
  int n_ways, n_passing;
  int n_messages; /* from their routing to their arrival */
  gboolean is_kept;
  Way ways[]; /* each carries an equal share of a message */
};

/* Counts @times the share of @message that @way takes. Returns: its work. */
static double
carry (const Way *way, const TuttiMessage *message, double times)
{
  const double share = times / message->connection->n_ways;

  for (int i = 0; i < way->flow.n_hops; i++) {
    way->flow.hops[i].resource->carried += share * message->work;
    way->flow.hops[i].resource->bytes += share * message->bytes * message->steps;
  }
  return share * message->work;
}

/* Followers come one by one, and so hold up only their own channel. But if their head has met the
 * followers before, they come faster than they can pass, and are a backlog that holds up all. */
static gboolean
meets_followers (const TuttiMessage *message, gboolean or_backlog)
{
  const TuttiSimConnection *connection = message->connection;

  for (const Way *way = connection->ways; way < connection->ways + connection->n_ways; way++)
    for (const SideFlow *side = way->side_flows; side != NULL; side = side->next)
      if (side->channel == message->channel || (or_backlog && side->is_backlog))
        return TRUE;
  return FALSE;
}

static void
pass_first (TuttiSimConnection *connection)
{
  TuttiMessage *message = connection->first;
  Way *end = connection->ways + connection->n_ways;

  if (message == NULL || connection->n_passing > 0 || meets_followers (message, TRUE))
    return;
  message->departure = connection->network->flows->events->now - message->latency;
  connection->n_passing = connection->n_ways;
  for (Way *way = connection->ways; way < end; way++)
    tutti_flow_start (&way->flow, carry (way, message, 1));
}

static SideFlow *
first_followers (const Way *way)
{
  SideFlow *side = way->side_flows;

  while (side != NULL && side->channel == NO_CHANNEL)
    side = side->next;
  return side;
}

static void
on_side_flow_ended (TuttiFlow *flow)
{
  g_autofree SideFlow *side = TUTTI_OWNER (SideFlow, flow, flow);
  SideFlow **place = &side->way->side_flows;

  while (*place != side)
    place = &(*place)->next;
  *place = side->next;
  if (side->channel == NO_CHANNEL) {
    side->ended (side->data);
    return;
  }

  SideFlow *next = first_followers (side->way);
  if (next != NULL)
    tutti_flow_start (&next->flow, next->work);
  pass_first (side->way->connection);
}

/* Passes @message @times over, in no less than @seconds, on flows like @model. */
static void
pass_beside (const TuttiMessage *message, double times, double seconds, const SideFlow *model)
{
  TuttiSimConnection *connection = message->connection;

  connection->is_kept = TRUE;
  for (Way *way = connection->ways; way < connection->ways + connection->n_ways; way++) {
    const int n_hops = way->flow.n_hops;
    SideFlow *side = g_malloc (sizeof *side + n_hops * sizeof (TuttiHop)), **end = &way->side_flows;

    *side = *model;
    side->way = way;
    side->work = carry (way, message, times);
    while (*end != NULL)
      end = &(*end)->next;
    *end = side;
    for (int i = 0; i < n_hops; i++)
      side->hops[i].resource = way->flow.hops[i].resource;
    tutti_flow_init (&side->flow, way->flow.flows, side->hops, n_hops, on_side_flow_ended);
    side->flow.weight = way->flow.weight;
    if (seconds > 0)
      side->flow.top_rate = MIN (side->flow.top_rate, side->work / seconds);
    if (side->channel == NO_CHANNEL || side == first_followers (way))
      tutti_flow_start (&side->flow, side->work);
  }
}

static void
free_connection (TuttiSimConnection *connection)
{
  for (Way *way = connection->ways; way < connection->ways + connection->n_ways; way++) {
    for (SideFlow *side = way->side_flows, *next; side != NULL; side = next) {
      next = side->next;
      g_free (side);
    }
    connection->network->n_hops -= way->flow.n_hops;
    g_free (way->flow.hops);
  }
  g_free (connection);
}

static void
on_passed (TuttiFlow *flow)
{
  TuttiSimConnection *connection = TUTTI_OWNER (Way, flow, flow)->connection;
  TuttiMessage *message = connection->first;

  if (--connection->n_passing > 0)
    return;
  connection->first = message->next;
  if (message->followers > 0)
    pass_beside (message, message->followers, 0,
                 &(SideFlow){ .channel = message->channel, .is_backlog = message->has_waited });
  pass_first (connection);
  connection->network->arrived (message);
  if (--connection->n_messages == 0 && !connection->is_kept) {
    tutti_index_take (&connection->network->connections, connection->entry.key);
    free_connection (connection);
  }
}

int
tutti_network_spread (TuttiMessage *message, double seconds, void (*ended) (void *data), void *data)
{
  const double beyond_bytes = seconds - tutti_message_uncontended_seconds (message);

  message->departure = message->connection->network->flows->events->now;
  message->latency = CLAMP (beyond_bytes, 0, message->latency);
  pass_beside (message, 1, seconds,
               &(SideFlow){ .channel = NO_CHANNEL, .ended = ended, .data = data });
  return message->connection->n_ways;
}

double
tutti_message_uncontended_seconds (const TuttiMessage *message)
{
  return message->work / message->connection->top_rate;
}

/* Which of two messages that can start together goes first must not depend on the order of events,
 * or ranks that do alike would not stay alike. */
static gboolean
goes_before (const TuttiMessage *message, const TuttiMessage *queued)
{
  return message->number < queued->number && tutti_times_tie (queued->ready, message->ready);
}

/* The first message has only just started, so @message can take over its flows. */
static void
replace_first (TuttiSimConnection *connection, TuttiMessage *message)
{
  message->departure = message->ready - message->latency;
  for (Way *way = connection->ways; way < connection->ways + connection->n_ways; way++) {
    carry (way, connection->first, -1);
    tutti_flow_set_work (&way->flow, carry (way, message, 1));
  }
}

static void
insert_before_ties (TuttiSimConnection *connection, TuttiMessage *message)
{
  TuttiMessage **place = &connection->first;

  if (connection->n_passing > 0 &&
      (connection->n_passing < connection->n_ways || message->has_waited))
    place = &connection->first->next;
  while (*place != NULL && !goes_before (message, *place))
    place = &(*place)->next;
  if (place == &connection->first && connection->n_passing > 0)
    replace_first (connection, message);
  if (*place == NULL)
    connection->last = message;
  message->next = *place;
  *place = message;
}

static void
on_latency_spent (TuttiEvent *event)
{
  TuttiMessage *message = TUTTI_OWNER (TuttiMessage, latency_spent, event);
  TuttiSimConnection *connection = message->connection;

  message->has_waited = meets_followers (message, FALSE);
  message->ready = connection->network->flows->events->now;
  if (connection->first == NULL)
    connection->first = connection->last = message;
  else if (goes_before (message, connection->last))
    insert_before_ties (connection, message);
  else
    connection->last = connection->last->next = message;
  pass_first (connection);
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

  const int n_hops = route.n_links + (limit != NULL);
  TuttiHop *hops = g_new (TuttiHop, n_hops);
  network->n_hops += n_hops;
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
  connection = g_malloc0 (sizeof *connection + n_ways * sizeof (Way));
  *connection = (TuttiSimConnection){ .network = network, .n_ways = n_ways };
  for (int way = 0; way < n_ways; way++) {
    if (!add_way (connection, path, way, limit)) {
      free_connection (connection);
      return NULL;
    }
  }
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
  tutti_index_clear (&network->links, NULL);
  tutti_index_clear (&network->connections, (GDestroyNotify) free_connection);
}

gboolean
tutti_network_route (TuttiNetwork *network, TuttiMessage *message, TuttiMessagePath path)
{
  const TuttiTransferOverhead *extra = tutti_shares_domain (network->cluster, path.from, path.to)
                                           ? &path.costs->inside
                                           : &path.costs->between;

  message->connection = connection_of (
      network, path, tutti_transfer_rate (extra, message->bytes) * (1 + extra->overhead));
  if (message->connection == NULL)
    return FALSE;
  message->channel = path.channel;
  message->connection->n_messages++;
  message->connection->is_kept |= !path.is_likely_only;
  message->latency =
      tutti_transfer_latency (path.costs, extra, message->connection->delay, message->bytes) *
      message->steps;
  message->work = message->bytes * message->steps * (1 + extra->overhead);
  return TRUE;
}

void
tutti_network_send (TuttiMessage *message)
{
  TuttiEventQueue *events = message->connection->network->flows->events;

  message->latency_spent.fire = on_latency_spent;
  if (message->latency > 0)
    tutti_events_set (events, &message->latency_spent, events->now + message->latency);
  else
    on_latency_spent (&message->latency_spent);
}
