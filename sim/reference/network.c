#include "sim/reference/network.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/flows/event-queue.h"
#include "sim/reference/engine.h"
#include "sim/reference/order.h"
#include "topologies/network/route.h"
#include "topologies/network/tiers.h"

#include <simgrid/engine.h>
#include <simgrid/semaphore.h>

#define MAX_WAYS 200000

typedef struct {
  int from, to, lane, channel;
  gboolean overtakes;
  double top_rate; /* 0 if only the links limit it */
} ConnectionKey;

typedef struct {
  ConnectionKey key;
  TuttiDelay delay;
  double carried_latency; /* the part that SimGrid's model takes care of */
  GQueue queue;
  int n_ways, weight;
  sg_host_t ways[];
} Connection;

typedef struct {
  guint64 number; /* of its passing */
  sg_sem_t called;
  TuttiOpId send;
  double ready;
  gboolean is_passing;
} QueuedMessage;

static guint
hash_key (const void *data)
{
  const ConnectionKey *key = data;

  return tutti_mix (tutti_mix (key->from, key->to), tutti_mix (key->lane, key->channel));
}

static gboolean
keys_equal (const void *first, const void *second)
{
  const ConnectionKey *a = first, *b = second;

  return a->from == b->from && a->to == b->to && a->lane == b->lane && a->channel == b->channel &&
         a->overtakes == b->overtakes && a->top_rate == b->top_rate;
}

TuttiReferenceNetwork
tutti_reference_network (const TuttiCluster *cluster, TuttiNetworkModel model)
{
  return (TuttiReferenceNetwork){ cluster, model, g_hash_table_new (NULL, NULL),
                                  g_hash_table_new (hash_key, keys_equal), 0 };
}

static const TuttiTransferOverhead *
overhead_of (const TuttiReferenceNetwork *network, const TuttiReferenceMessage *message)
{
  return tutti_shares_domain (network->cluster, message->from, message->to)
             ? &message->costs->inside
             : &message->costs->between;
}

static ConnectionKey
key_of (const TuttiReferenceNetwork *network, const TuttiReferenceMessage *message)
{
  const TuttiTransferOverhead *extra = overhead_of (network, message);
  const double top_rate = tutti_transfer_rate (extra, message->bytes) * (1 + extra->overhead);
  const int channel = top_rate > 0 ? (int) (message->send->tag >> TUTTI_CHANNEL_SHIFT) : 0;

  return (ConnectionKey){ message->from, message->to,        message->send->lane,
                          channel,       message->overtakes, top_rate };
}

static GPtrArray *
list_links (const TuttiReferenceNetwork *network, const TuttiRoute *route)
{
  GPtrArray *links = g_ptr_array_new ();

  for (int i = 0; i < route->n_links; i++) {
    void *id = GSIZE_TO_POINTER (route->links[i].id);
    if (!g_hash_table_contains (network->links, id))
      g_hash_table_insert (network->links, id, tutti_simgrid_add_link (route->links[i].bandwidth));
    g_ptr_array_add (links, g_hash_table_lookup (network->links, id));
  }
  return links;
}

static GPtrArray *
list_links_back (const TuttiReferenceNetwork *network, ConnectionKey key)
{
  TuttiRoute route;

  tutti_route (network->cluster, key.to, key.from, TUTTI_LANE_NEAREST, &route);
  return tutti_route_failure (&route) == NULL ? list_links (network, &route) : g_ptr_array_new ();
}

static gboolean
find_delay (const TuttiReferenceNetwork *network, Connection *connection, GError **error)
{
  const ConnectionKey key = connection->key;
  TuttiRoute route;

  for (int way = 0; way < connection->n_ways; way++) {
    tutti_route_way (network->cluster, key.from, key.to, key.lane, way, &route);
    if (tutti_route_failure (&route) != NULL) {
      g_autofree char *name =
          tutti_link_describe (network->cluster, tutti_route_failure (&route)->id);
      return tutti_refuse (error, "device %d cannot reach device %d, since %s has failed", key.from,
                           key.to, name);
    }
    connection->delay = (TuttiDelay){ MAX (connection->delay.latency, route.latency), route.ramp };
  }
  return TRUE;
}

static void
add_ways (const TuttiReferenceNetwork *network, Connection *connection)
{
  const ConnectionKey key = connection->key;
  sg_link_t limit = key.top_rate > 0 ? tutti_simgrid_add_link (key.top_rate) : NULL;
  g_autoptr (GPtrArray) back = list_links_back (network, key);
  TuttiRoute route;

  for (int way = 0; way < connection->n_ways; way++) {
    tutti_route_way (network->cluster, key.from, key.to, key.lane, way, &route);

    g_autoptr (GPtrArray) forth = list_links (network, &route);
    if (limit != NULL)
      g_ptr_array_add (forth, limit);
    connection->ways[way] = tutti_simgrid_add_way (forth, back, connection->carried_latency);
  }
}

gboolean
tutti_reference_network_declare (TuttiReferenceNetwork *network,
                                 const TuttiReferenceMessage *message, GError **error)
{
  const ConnectionKey key = key_of (network, message);

  if (g_hash_table_contains (network->connections, &key))
    return TRUE;

  /* A transfer for each of up to 64 streams would take SimGrid hours. */
  const int weight = network->model == TUTTI_MODEL_FLUID ? tutti_lane_streams (key.lane) : 1;
  const int n_ways = tutti_route_ways (network->cluster, key.from, key.to, key.lane) / weight;
  if ((network->n_ways += n_ways) > MAX_WAYS)
    return tutti_refuse (error,
                         "this job is too large for a reference run: it has over %d routes; "
                         "use fewer ranks, or an algorithm with fewer peers",
                         MAX_WAYS);

  Connection *connection = g_malloc (sizeof *connection + n_ways * sizeof (sg_host_t));
  *connection = (Connection){ key, .n_ways = n_ways, .weight = weight };
  g_hash_table_add (network->connections, connection);
  if (!find_delay (network, connection, error))
    return FALSE;
  if (network->model != TUTTI_MODEL_FLUID)
    connection->carried_latency = connection->delay.latency * (1 - message->costs->hidden);
  add_ways (network, connection);
  return TRUE;
}

static void
enqueue (Connection *connection, QueuedMessage *message)
{
  GList *before = connection->queue.tail;

  for (; before != NULL; before = before->prev) {
    const QueuedMessage *queued = before->data;
    if (queued->is_passing || queued->send < message->send ||
        !tutti_times_tie (queued->ready, message->ready))
      break;
  }
  g_queue_insert_after (&connection->queue, before, message);
}

/* Others may become ready at this very time, so the first is known only when all have had control.
 */
static void
await_connection (Connection *connection, QueuedMessage *own)
{
  sg_sem_acquire (own->called);
  while (!own->is_passing) {
    tutti_order_acquire (G_MAXUINT64);

    QueuedMessage *first = g_queue_peek_head (&connection->queue);
    first->is_passing = TRUE;
    first->number = own->number;
    sg_sem_release (first->called);
    tutti_order_release ();
    sg_sem_acquire (own->called);
  }
}

static void
pass_in_order (Connection *connection, TuttiOpId send, double share)
{
  QueuedMessage own = { tutti_order_next (), sg_sem_init (g_queue_is_empty (&connection->queue)),
                        send, .ready = simgrid_get_clock () };

  enqueue (connection, &own);
  tutti_order_release ();
  await_connection (connection, &own);
  sg_sem_destroy (own.called);
  if (share > 0)
    tutti_simgrid_carry (connection->ways, connection->n_ways, connection->weight, share);
  tutti_order_acquire (own.number);
  g_queue_pop_head (&connection->queue);

  QueuedMessage *next = g_queue_peek_head (&connection->queue);
  if (next != NULL) {
    next->number = tutti_order_next ();
    sg_sem_release (next->called);
  }
}

void
tutti_reference_network_send (const TuttiReferenceNetwork *network,
                              const TuttiReferenceMessage *message, guint64 number)
{
  const ConnectionKey key = key_of (network, message);
  Connection *connection = g_hash_table_lookup (network->connections, &key);
  const TuttiTransferOverhead *extra = overhead_of (network, message);
  const double steps = tutti_op_steps (message->send);
  const double latency =
      steps * tutti_transfer_latency (message->costs, extra, connection->delay, message->bytes);
  const double share = steps * message->bytes * (1 + extra->overhead) / connection->n_ways;

  tutti_simgrid_sleep (MAX (latency - connection->carried_latency, 0));
  if (network->model != TUTTI_MODEL_FLUID)
    tutti_simgrid_carry (connection->ways, connection->n_ways, connection->weight, share);
  tutti_order_acquire (number);
  if (network->model == TUTTI_MODEL_FLUID)
    pass_in_order (connection, message->send->id, share);
}
