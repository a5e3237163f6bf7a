/* Either end may start a wire-up, with an OFFER in a new epoch, and the other follows with its own.
 * From the two offers both work out the same queue pairs, tell each other their queue pairs,
 * connect them, and send READY. Messages of an older epoch mean nothing. */
#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/transport/verbs/private.h"

/* After this many in vain, the pairs of NICs that are left are not worth their probes. */
enum { MAX_FIRST_WIRINGS = 4 };

typedef struct {
  uint64_t ring;
  TuttiQueuePairInfo qps[TUTTI_MAX_NICS];
} QueuePairsMessage;

/* Returns: this end's index in a pair of NICs. */
static int
side_of (const TuttiVerbsEndpoint *endpoint)
{
  return !endpoint->base.setup.dialled;
}

static TuttiNic *
nic_at (const TuttiVerbsEndpoint *endpoint, int index)
{
  return endpoint->rdma->nics->pdata[index];
}

static TuttiNicSet
own_end (const TuttiVerbsEndpoint *endpoint)
{
  TuttiNicSet end = { .n_nics = endpoint->rdma->nics->len };

  for (int i = 0; i < end.n_nics; i++) {
    end.up |= nic_at (endpoint, i)->port.is_up << i;
    end.roles[i] = nic_at (endpoint, i)->roles;
  }
  return end;
}

static int
find_pairs (const TuttiVerbsEndpoint *endpoint, TuttiNicSet own, TuttiNicSet peers,
            TuttiNicPair *pairs)
{
  TuttiNicSet ends[2];

  ends[side_of (endpoint)] = own;
  ends[!side_of (endpoint)] = peers;
  return tutti_pair_nics (ends, endpoint->own.standby || endpoint->peers.standby, endpoint->failed,
                          pairs);
}

static gboolean
has_way_to (const TuttiVerbsEndpoint *endpoint, TuttiNicSet peers)
{
  TuttiNicPair pairs[TUTTI_MAX_NICS];

  return find_pairs (endpoint, own_end (endpoint), peers, pairs) > 0;
}

static void
note_trouble (TuttiVerbsEndpoint *endpoint, const char *trouble)
{
  g_strlcpy (endpoint->own.trouble, trouble, sizeof endpoint->own.trouble);
}

static gboolean
may_use_socket (const TuttiVerbsEndpoint *endpoint)
{
  return endpoint->proven == 0 && !endpoint->rdma->is_required;
}

static void
give_up (TuttiVerbsEndpoint *endpoint)
{
  g_autoptr (GString) text = g_string_new (endpoint->own.trouble);
  const TuttiOffer *offers[] = { &endpoint->own, &endpoint->peers };

  if (text->len == 0 && endpoint->peers.trouble[0] != '\0')
    g_string_printf (text, "at rank %d, %s", endpoint->base.setup.peer, endpoint->peers.trouble);
  for (int side = 0; side < 2; side++)
    for (int i = 0; i < offers[side]->end.n_nics; i++)
      if (!offers[side]->ports[i].is_up)
        g_string_append_printf (text, "%s%s of rank %d is down", text->len > 0 ? "; " : "",
                                offers[side]->ports[i].name,
                                side == 0 ? endpoint->rdma->rank : endpoint->base.setup.peer);
  if (!may_use_socket (endpoint)) {
    tutti_verbs_fail (endpoint, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                             "%s; no other pair of NICs is left", text->str));
    return;
  }
  tutti_say ("rank %d uses TCP to rank %d, which its RDMA NICs do not reach (%s); TUTTI_RDMA_NICS "
             "names others, or none",
             endpoint->rdma->rank, endpoint->base.setup.peer, text->str);
  endpoint->own.wants_socket = TRUE;
  tutti_wireup_restart (endpoint);
}

void
tutti_wireup_undo (TuttiVerbsEndpoint *endpoint)
{
  for (int i = 0; i < endpoint->n_qps; i++)
    tutti_qp_stop (&endpoint->qps[i]);
  tutti_stream_collect (endpoint);
  tutti_stream_salvage (endpoint);
  for (int i = 0; i < endpoint->n_qps; i++)
    tutti_qp_close (&endpoint->qps[i]);
  g_clear_pointer (&endpoint->qps, g_free);
  endpoint->n_qps = 0;
  tutti_rkeys_revoke (endpoint);
}

/* The offer goes first, so that the peer does not take the end of the queue pairs for their
 * failure. */
static void
offer (TuttiVerbsEndpoint *endpoint, uint32_t epoch)
{
  endpoint->epoch = epoch;
  endpoint->state = TUTTI_OFFERED;
  tutti_rdma_activate (endpoint);
  endpoint->own.failed = endpoint->failed;
  endpoint->own.end = own_end (endpoint);
  endpoint->own.standby = endpoint->base.setup.path->standby;
  for (int i = 0; i < endpoint->own.end.n_nics; i++)
    endpoint->own.ports[i] = nic_at (endpoint, i)->port;
  tutti_oob_send (endpoint,
                  (TuttiOobMessage){ .kind = TUTTI_OOB_OFFER, .length = sizeof endpoint->own },
                  &endpoint->own);
  tutti_wireup_undo (endpoint);
}

void
tutti_wireup_restart (TuttiVerbsEndpoint *endpoint)
{
  if (endpoint->state < TUTTI_PARTING)
    offer (endpoint, endpoint->epoch + 1);
}

static gboolean
open_qp (TuttiVerbsEndpoint *endpoint, TuttiNicPair pair, GError **error)
{
  TuttiQueuePair *qp = &endpoint->qps[endpoint->n_qps++];

  qp->nic = nic_at (endpoint, pair.nics[side_of (endpoint)]);
  qp->pair = pair;
  qp->peer_port = endpoint->peers.ports[pair.nics[!side_of (endpoint)]];
  if (!tutti_qp_open (qp, endpoint->in, 2 * TUTTI_RING_BYTES, endpoint, error))
    return FALSE;

  /* A record takes two requests at most, and may draw an acknowledgement. */
  const size_t longest = MIN (qp->nic->port.max_message, qp->peer_port.max_message);
  endpoint->window = MIN (endpoint->window, qp->depth / 4);
  endpoint->base.fragment =
      MIN (endpoint->base.fragment, (longest - sizeof (TuttiRecordHead)) / 64 * 64);
  return TRUE;
}

/* An outage ends the connection only once traffic has waited for it, as it does with queue pairs.
 */
static void
wait_or_give_up (TuttiVerbsEndpoint *endpoint)
{
  TuttiNicSet own = endpoint->own.end, peers = endpoint->peers.end;
  TuttiNicPair pairs[TUTTI_MAX_NICS];

  own.up = peers.up = G_MAXUINT8;
  if (endpoint->just_failed == 0 && find_pairs (endpoint, own, peers, pairs) > 0)
    endpoint->state = TUTTI_CUT_OFF;
  else
    give_up (endpoint);
}

/* Takes @reason. */
static void
do_without (TuttiVerbsEndpoint *endpoint, TuttiNicPair pair, GError *reason)
{
  endpoint->failed |= tutti_nic_pair_bit (pair);
  if (!has_way_to (endpoint, endpoint->peers.end)) {
    tutti_verbs_fail (endpoint, reason);
    return;
  }
  note_trouble (endpoint, reason->message);
  g_error_free (reason);
  tutti_wireup_restart (endpoint);
}

static void
open_qps (TuttiVerbsEndpoint *endpoint)
{
  TuttiNicPair pairs[TUTTI_MAX_NICS];
  const int n_pairs = find_pairs (endpoint, endpoint->own.end, endpoint->peers.end, pairs);
  QueuePairsMessage message = { .ring = (uintptr_t) endpoint->in };
  GError *error = NULL;

  if (n_pairs == 0) {
    wait_or_give_up (endpoint);
    return;
  }
  endpoint->needed_since = 0;
  endpoint->qps = g_new0 (TuttiQueuePair, n_pairs);
  for (int i = 0; i < n_pairs; i++) {
    if (!open_qp (endpoint, pairs[i], &error)) {
      do_without (endpoint, pairs[i], error);
      return;
    }
    message.qps[i] = endpoint->qps[i].own;
  }
  endpoint->state = TUTTI_PAIRED;
  tutti_oob_send (endpoint, (TuttiOobMessage){ .kind = TUTTI_OOB_QPS, .length = sizeof message },
                  &message);
}

static gboolean
read_offer (const void *body, TuttiOffer *read)
{
  memcpy (read, body, sizeof *read);
  tutti_make_printable (read->trouble, sizeof read->trouble);
  for (int i = 0; i < TUTTI_MAX_NICS; i++) {
    TuttiPort *port = &read->ports[i];
    tutti_make_printable (port->name, sizeof port->name);
    if ((read->end.up >> i & 1) && !tutti_port_is_fit (port))
      return FALSE;
  }
  return read->end.n_nics <= TUTTI_MAX_NICS;
}

static gboolean
receive_offer (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message, const void *body)
{
  if (message->length != sizeof endpoint->peers || !read_offer (body, &endpoint->peers))
    return FALSE;
  endpoint->just_failed |= endpoint->peers.failed & ~endpoint->failed;
  if (message->epoch > endpoint->epoch) {
    endpoint->failed = endpoint->peers.failed;
    offer (endpoint, message->epoch);
  }
  if (endpoint->state != TUTTI_OFFERED)
    return FALSE;
  endpoint->failed |= endpoint->peers.failed;
  if (endpoint->own.wants_socket || endpoint->peers.wants_socket) {
    endpoint->state = TUTTI_ON_SOCKET;
    if (!endpoint->is_closing)
      endpoint->base.setup.events->fell_back (endpoint->base.setup.owner, &tutti_tcp_transport);
  } else {
    open_qps (endpoint);
  }
  return TRUE;
}

static gboolean
receive_qps (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message, const void *body)
{
  QueuePairsMessage qps;
  gboolean connected = TRUE;

  if (message->length != sizeof qps || endpoint->state != TUTTI_PAIRED)
    return FALSE;
  memcpy (&qps, body, sizeof qps);
  endpoint->peer_ring = qps.ring;
  endpoint->state = TUTTI_CONNECTED;
  for (int i = 0; i < endpoint->n_qps; i++) {
    tutti_qp_connect (&endpoint->qps[i], &qps.qps[i], endpoint->base.setup.path);
    connected &= endpoint->qps[i].fault == NULL;
  }
  if (connected)
    tutti_oob_send (endpoint, (TuttiOobMessage){ .kind = TUTTI_OOB_READY }, NULL);
  tutti_rdma_activate (endpoint);
  return TRUE;
}

static void
report_qps (TuttiVerbsEndpoint *endpoint)
{
  g_autoptr (GString) qps = g_string_new (NULL);

  for (int i = 0; i < endpoint->n_qps; i++)
    g_string_append_printf (qps, "%s%s to %s", i > 0 ? ", " : "", endpoint->qps[i].nic->port.name,
                            endpoint->qps[i].peer_port.name);
  if (endpoint->own.trouble[0] != '\0')
    tutti_say ("rank %d lost a link to rank %d (%s), and goes on from %s", endpoint->rdma->rank,
               endpoint->base.setup.peer, endpoint->own.trouble, qps->str);
  else
    tutti_log_detail ("rank %d reaches rank %d by verbs, from %s", endpoint->rdma->rank,
                      endpoint->base.setup.peer, qps->str);
  note_trouble (endpoint, "");
}

gboolean
tutti_wireup_receive (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message,
                      const void *body)
{
  if (message->epoch < endpoint->epoch || endpoint->state >= TUTTI_PARTING)
    return TRUE;
  if (message->kind == TUTTI_OOB_OFFER)
    return receive_offer (endpoint, message, body);
  if (message->kind == TUTTI_OOB_QPS)
    return receive_qps (endpoint, message, body);
  if (message->kind != TUTTI_OOB_READY || endpoint->state != TUTTI_CONNECTED)
    return FALSE;
  endpoint->state = TUTTI_ESTABLISHED;
  for (int i = 0; i < endpoint->n_qps; i++)
    if (!(endpoint->proven & tutti_nic_pair_bit (endpoint->qps[i].pair)))
      tutti_qp_probe (&endpoint->qps[i]);
  tutti_rdma_activate (endpoint);
  if (endpoint->qps[0].fault == NULL)
    report_qps (endpoint);
  return TRUE;
}

gboolean
tutti_wireup_watch (TuttiVerbsEndpoint *endpoint, double now, double patience)
{
  if (endpoint->state == TUTTI_CUT_OFF && endpoint->needed_since > 0 &&
      now > endpoint->needed_since + patience)
    give_up (endpoint);
  /* Keepalive is off while a message is unacknowledged. */
  else if (endpoint->state < TUTTI_ESTABLISHED && tutti_socket_has_lost_peer (endpoint->socket.fd))
    tutti_verbs_fail (endpoint,
                      g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                   "%s%sthe socket that sets up queue pairs gets no answer",
                                   endpoint->own.trouble,
                                   endpoint->own.trouble[0] != '\0' ? "; " : ""));
  if (endpoint->state == TUTTI_ON_SOCKET)
    return endpoint->unsent->len > 0;
  return endpoint->state == TUTTI_CUT_OFF ? endpoint->needed_since > 0
                                          : endpoint->state < TUTTI_ESTABLISHED;
}

/* Returns: the bits of the queue pairs that have a fault. */
static uint64_t
find_faults (const TuttiVerbsEndpoint *endpoint, const TuttiQueuePair **last)
{
  uint64_t faults = 0;

  for (int i = 0; i < endpoint->n_qps; i++)
    if (endpoint->qps[i].fault != NULL) {
      faults |= tutti_nic_pair_bit (endpoint->qps[i].pair);
      *last = &endpoint->qps[i];
    }
  return faults;
}

void
tutti_wireup_check (TuttiVerbsEndpoint *endpoint)
{
  const TuttiQueuePair *qp = NULL;

  if (G_LIKELY (find_faults (endpoint, &qp) == 0))
    return;
  /* Queue pairs also end because the peer has left or is reconnecting, and it says so beforehand.
   */
  tutti_oob_pull (endpoint);

  const uint64_t faults = find_faults (endpoint, &qp);
  if (faults == 0)
    return;

  g_autofree char *trouble =
      g_strdup_printf ("%s, towards %s", qp->fault->message, qp->peer_port.name);
  TuttiNicSet peers_at_best = endpoint->peers.end;

  note_trouble (endpoint, trouble);
  endpoint->failed |= faults;
  endpoint->just_failed |= faults;
  /* Pairs that failed long ago get another chance, once nothing else is left. */
  if (!has_way_to (endpoint, endpoint->peers.end))
    endpoint->failed = endpoint->just_failed;
  peers_at_best.up = G_MAXUINT8;
  if (has_way_to (endpoint, peers_at_best) &&
      !(may_use_socket (endpoint) && endpoint->epoch >= MAX_FIRST_WIRINGS))
    tutti_wireup_restart (endpoint);
  else
    give_up (endpoint);
}

static void
forgive (TuttiVerbsEndpoint *endpoint, int index)
{
  for (int other = 0; other < TUTTI_MAX_NICS; other++) {
    TuttiNicPair pair = { { other, other } };
    pair.nics[side_of (endpoint)] = index;
    endpoint->failed &= ~tutti_nic_pair_bit (pair);
    endpoint->just_failed &= ~tutti_nic_pair_bit (pair);
  }
}

static gboolean
uses (const TuttiVerbsEndpoint *endpoint, const TuttiNic *nic)
{
  for (int i = 0; i < endpoint->n_qps; i++)
    if (endpoint->qps[i].nic == nic)
      return TRUE;
  return endpoint->n_qps == 0;
}

/* With no other way, queue pairs stay on a port that is down: the NIC's retries may outlast a flap.
 */
void
tutti_wireup_review (TuttiVerbsEndpoint *endpoint, int index, gboolean returned)
{
  const TuttiNic *nic = nic_at (endpoint, index);
  const gboolean has_changed =
      memcmp (&nic->port, &endpoint->own.ports[index], sizeof nic->port) != 0;

  if (nic->port.is_up && (returned || has_changed)) {
    forgive (endpoint, index);
    if (endpoint->state < TUTTI_PAIRED || has_way_to (endpoint, endpoint->peers.end))
      tutti_wireup_restart (endpoint);
  } else if (!nic->port.is_up && has_changed && uses (endpoint, nic) &&
             has_way_to (endpoint, endpoint->peers.end)) {
    g_autofree char *trouble = g_strdup_printf ("%s: the port is down", nic->port.name);
    note_trouble (endpoint, trouble);
    tutti_wireup_restart (endpoint);
  }
}
