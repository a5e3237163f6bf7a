/* Which NICs the traffic to each peer takes, and in which class. */
#include "base/core/error.h"
#include "exec/engine/private.h"
#include "exec/os/clock.h"
#include "exec/os/interface.h"
#include "exec/transport/verbs/rdma.h"

/* How often a rank that waits for a connection to move looks whether it has. */
#define LOOK_SECONDS 0.001

/* TCP takes the first standby NIC that is not named as an RDMA device. */
static gboolean
find_standby (int rank, TuttiAddress *address, GError **error)
{
  g_auto (GStrv) names = tutti_nics_named (TUTTI_STANDBY_VARIABLE, rank);
  char **name = names;

  while (name != NULL && *name != NULL && tutti_rdma_is_device (*name))
    name++;
  if (address->length > 0 || name == NULL || *name == NULL)
    return TRUE;
  if (g_hostname_is_ip_address (*name))
    return tutti_address_resolve (*name, 0, address, error);
  return tutti_interface_address (*name, address) ||
         tutti_refuse (error, "%s: \"%s\" is no RDMA device, address, or interface with an address",
                       TUTTI_STANDBY_VARIABLE, *name);
}

static gboolean
open_rdma (TuttiEngine *engine, TuttiRendezvous *rendezvous, GError **error)
{
  const gboolean required = engine->transport == &tutti_verbs_transport;

  rendezvous->rdma = 0;
  return (engine->transport != NULL && !required) ||
         tutti_rdma_open (rendezvous, required, &engine->rdma, error);
}

static gboolean
listen_on_standby (TuttiEngine *engine, TuttiAddress *address, GError **error)
{
  if (!find_standby (engine->rank, address, error))
    return FALSE;
  if (address->length == 0)
    return TRUE;
  tutti_address_set_port (address, 0);
  engine->standby_listen_fd = tutti_socket_listen (address, error);
  if (engine->standby_listen_fd < 0)
    return tutti_fail_at (error, "the standby NIC: ");
  *address = tutti_socket_address (engine->standby_listen_fd);
  return TRUE;
}

gboolean
tutti_paths_join (TuttiEngine *engine, TuttiRendezvous rendezvous, GError **error)
{
  TuttiPath path;

  engine->membership =
      (TuttiMembership){ .control = -1, .local_listen_fd = -1, .network_listen_fd = -1 };
  engine->standby_listen_fd = -1;
  if (!tutti_path_read (&path, error) || !listen_on_standby (engine, &rendezvous.standby, error) ||
      !open_rdma (engine, &rendezvous, error) ||
      !tutti_join (&rendezvous, &engine->membership, error))
    return FALSE;
  engine->paths = g_new (TuttiPath, engine->size);
  for (int rank = 0; rank < engine->size; rank++)
    engine->paths[rank] = path;
  return TRUE;
}

gboolean
tutti_paths_settle (TuttiEngine *engine, GError **error)
{
  const TuttiCard *cards = engine->membership.cards;
  gboolean uses_verbs = FALSE;

  for (int rank = 0; rank < engine->size; rank++) {
    const TuttiTransport *transport =
        tutti_transport_between (engine->transport, &cards[engine->rank], &cards[rank]);
    if (transport == NULL)
      return tutti_refuse (error, "the %s transport cannot join rank %d to rank %d, %s",
                           engine->transport->name, engine->rank, rank,
                           engine->transport->local ? "on another host"
                                                    : "since one has InfiniBand and one RoCE");
    uses_verbs |= transport == &tutti_verbs_transport;
  }
  if (!uses_verbs)
    g_clear_pointer (&engine->rdma, tutti_rdma_free);
  return !uses_verbs ||
         tutti_rdma_settle (engine->rdma, cards, engine->size, engine->poller, error);
}

GError *
tutti_paths_fault (const TuttiComm *comm)
{
  for (int i = 0; i < comm->size; i++)
    TUTTI_FOREACH_LANE (connection, comm->engine, comm->members[i])
      if (connection->has_broken && connection->error != NULL)
        return g_error_copy (connection->error);
  return NULL;
}

static void
change_path (TuttiEngine *engine, int rank, TuttiPath path)
{
  engine->paths[rank] = path;
  TUTTI_FOREACH_LANE (connection, engine, rank) {
    if (connection->transport->reroute != NULL && connection->endpoint != NULL)
      connection->transport->reroute (connection->endpoint);
    if (connection->transport->reroute != NULL && connection->bulk.out != NULL)
      connection->transport->reroute (connection->bulk.out);
  }
}

gboolean
tutti_comm_set_class (TuttiComm *comm, gint64 traffic_class, gint64 service_level, GError **error)
{
  for (int i = 0; i < comm->size; i++) {
    TuttiPath path = comm->engine->paths[comm->members[i]];
    if (!tutti_path_set_class (&path, traffic_class, service_level, error))
      return FALSE;
    if (memcmp (&comm->engine->paths[comm->members[i]], &path, sizeof path) != 0)
      change_path (comm->engine, comm->members[i], path);
  }
  return TRUE;
}

/* Returns: what joins two ranks of @comm through NICs, or NULL. */
static const TuttiTransport *
network_between (const TuttiComm *comm, int a, int b)
{
  const TuttiCard *cards = comm->engine->membership.cards;
  const TuttiTransport *transport = tutti_transport_between (
      comm->engine->transport, &cards[comm->members[a]], &cards[comm->members[b]]);

  return a != b && !transport->local ? transport : NULL;
}

gboolean
tutti_comm_has_standby (const TuttiComm *comm, int rank)
{
  const TuttiCard *card = &comm->engine->membership.cards[comm->members[rank]];

  for (int other = 0; other < comm->size; other++) {
    const TuttiTransport *transport = network_between (comm, rank, other);
    if (transport != NULL && transport->has_standby (card))
      return TRUE;
  }
  return FALSE;
}

/* All members come to the same verdict. */
static gboolean
check_requests (const TuttiComm *comm, const TuttiNicRequest *requests, GError **error)
{
  for (int a = 0; a < comm->size; a++)
    for (int b = 0; requests[a] == TUTTI_NIC_STANDBY && b < comm->size; b++)
      if (requests[b] == TUTTI_NIC_PRIMARY && network_between (comm, a, b) != NULL)
        return tutti_refuse (error,
                             "rank %d is sent to its standby NIC and rank %d to its primary one, "
                             "but the two ends of a link move together",
                             a, b);
  return TRUE;
}

static gboolean
is_moving (const TuttiConnection *connection)
{
  return connection->error == NULL &&
         (connection->endpoint == NULL || connection->transport->is_moving (connection->endpoint));
}

static gboolean
await_move (TuttiComm *comm, const TuttiConnection *connection, double deadline, GError **error)
{
  while (is_moving (connection)) {
    if (!tutti_comm_check (comm, error))
      return FALSE;
    if (tutti_now () > deadline)
      return tutti_fail (error, TUTTI_ERROR_TIMEOUT, "rank %d does not follow to the other NIC",
                         connection->rank);
    tutti_engine_await (comm->engine, LOOK_SECONDS);
  }
  return TRUE;
}

/* Only the rank that has dialled a socket can replace it. */
static gboolean
switch_link (TuttiComm *comm, int rank, gboolean standby, double deadline, GError **error)
{
  TuttiEngine *engine = comm->engine;
  const TuttiPath before = engine->paths[rank];
  TuttiPath path = before;

  /* Even if the path is the same, since the traffic may have left it after a failure. */
  path.standby = standby;
  change_path (engine, rank, path);
  if (before.standby == standby || rank < engine->rank)
    return TRUE;
  TUTTI_FOREACH_LANE (connection, engine, rank) {
    if (connection->transport->move == NULL)
      continue;
    if (!await_move (comm, connection, deadline, error) ||
        (connection->error == NULL && !tutti_connection_redial (connection, deadline, error))) {
      engine->paths[rank] = before;
      return FALSE;
    }
    if (!await_move (comm, connection, deadline, error))
      return FALSE;
  }
  return TRUE;
}

gboolean
tutti_comm_switch_nics (TuttiComm *comm, const TuttiNicRequest *requests, GError **error)
{
  const double deadline = tutti_now () + comm->timeout;

  if (!check_requests (comm, requests, error))
    return FALSE;
  for (int peer = 0; peer < comm->size; peer++) {
    const TuttiNicRequest request = MAX (requests[comm->rank], requests[peer]);
    GError *failure = NULL;

    if (request == TUTTI_NIC_AS_IT_IS || network_between (comm, comm->rank, peer) == NULL ||
        switch_link (comm, comm->members[peer], request == TUTTI_NIC_STANDBY, deadline, &failure))
      continue;
    tutti_comm_abort (comm, failure);
    return tutti_propagate (error, failure);
  }
  return TRUE;
}
