/* Either end may start a wiring, with an OFFER in a new epoch, and the other follows with its own.
 * From the two offers both work out the same strands, tell each other their queue pairs, connect
 * them, and say READY. Notes of an older epoch mean nothing. */
#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/transport/verbs/private.h"

/* After this many in vain, the pairs of NICs that are left are not worth their probes. */
enum { MAX_FIRST_WIRINGS = 4 };

typedef struct {
  uint64_t ring;
  TuttiStrandCard strands[TUTTI_MAX_NICS];
} StrandsNote;

/* Returns: this end's index in a pair of NICs. */
static int
side_of (const TuttiVerbsPipe *pipe)
{
  return !pipe->base.setup.dialled;
}

static TuttiNic *
nic_at (const TuttiVerbsPipe *pipe, int index)
{
  return pipe->rdma->nics->pdata[index];
}

static TuttiEnd
own_end (const TuttiVerbsPipe *pipe)
{
  TuttiEnd end = { .n_nics = pipe->rdma->nics->len };

  for (int i = 0; i < end.n_nics; i++) {
    end.up |= nic_at (pipe, i)->port.is_up << i;
    end.roles[i] = nic_at (pipe, i)->roles;
  }
  return end;
}

static int
find_pairs (const TuttiVerbsPipe *pipe, TuttiEnd own, TuttiEnd peers, TuttiNicPair *pairs)
{
  TuttiEnd ends[2];

  ends[side_of (pipe)] = own;
  ends[!side_of (pipe)] = peers;
  return tutti_pair_nics (ends, pipe->own.standby || pipe->peers.standby, pipe->failed, pairs);
}

static gboolean
has_way_to (const TuttiVerbsPipe *pipe, TuttiEnd peers)
{
  TuttiNicPair pairs[TUTTI_MAX_NICS];

  return find_pairs (pipe, own_end (pipe), peers, pairs) > 0;
}

static void
note_trouble (TuttiVerbsPipe *pipe, const char *trouble)
{
  g_strlcpy (pipe->own.trouble, trouble, sizeof pipe->own.trouble);
}

static gboolean
may_use_socket (const TuttiVerbsPipe *pipe)
{
  return pipe->proven == 0 && !pipe->rdma->is_required;
}

static void
give_up (TuttiVerbsPipe *pipe)
{
  g_autoptr (GString) text = g_string_new (pipe->own.trouble);
  const TuttiOffer *offers[] = { &pipe->own, &pipe->peers };

  if (text->len == 0 && pipe->peers.trouble[0] != '\0')
    g_string_printf (text, "at rank %d, %s", pipe->base.setup.peer, pipe->peers.trouble);
  for (int side = 0; side < 2; side++)
    for (int i = 0; i < offers[side]->end.n_nics; i++)
      if (!offers[side]->ports[i].is_up)
        g_string_append_printf (text, "%s%s of rank %d is down", text->len > 0 ? "; " : "",
                                offers[side]->ports[i].name,
                                side == 0 ? pipe->rdma->rank : pipe->base.setup.peer);
  if (!may_use_socket (pipe)) {
    tutti_verbs_fail (pipe, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                         "%s; no other pair of NICs is left", text->str));
    return;
  }
  tutti_say ("rank %d uses TCP to rank %d, which its RDMA NICs do not reach (%s); TUTTI_RDMA_NICS "
             "names others, or none",
             pipe->rdma->rank, pipe->base.setup.peer, text->str);
  pipe->own.wants_socket = TRUE;
  tutti_wiring_restart (pipe);
}

void
tutti_wiring_undo (TuttiVerbsPipe *pipe)
{
  for (int i = 0; i < pipe->n_strands; i++)
    tutti_strand_stop (&pipe->strands[i]);
  tutti_stream_collect (pipe);
  tutti_stream_salvage (pipe);
  for (int i = 0; i < pipe->n_strands; i++)
    tutti_strand_close (&pipe->strands[i]);
  g_clear_pointer (&pipe->strands, g_free);
  pipe->n_strands = 0;
  tutti_grants_revoke (pipe);
}

/* The offer goes first, so that the peer does not take the end of the strands for their failure. */
static void
offer (TuttiVerbsPipe *pipe, uint32_t epoch)
{
  pipe->epoch = epoch;
  pipe->state = TUTTI_OFFERED;
  tutti_rdma_activate (pipe);
  pipe->own.failed = pipe->failed;
  pipe->own.end = own_end (pipe);
  pipe->own.standby = pipe->base.setup.path->standby;
  for (int i = 0; i < pipe->own.end.n_nics; i++)
    pipe->own.ports[i] = nic_at (pipe, i)->port;
  tutti_note_send (pipe, (TuttiNote){ .kind = TUTTI_NOTE_OFFER, .length = sizeof pipe->own },
                   &pipe->own);
  tutti_wiring_undo (pipe);
}

void
tutti_wiring_restart (TuttiVerbsPipe *pipe)
{
  if (pipe->state < TUTTI_PARTING)
    offer (pipe, pipe->epoch + 1);
}

static gboolean
open_strand (TuttiVerbsPipe *pipe, TuttiNicPair pair, GError **error)
{
  TuttiStrand *strand = &pipe->strands[pipe->n_strands++];

  strand->nic = nic_at (pipe, pair.nics[side_of (pipe)]);
  strand->pair = pair;
  strand->peer_port = pipe->peers.ports[pair.nics[!side_of (pipe)]];
  if (!tutti_strand_open (strand, pipe->in, 2 * TUTTI_RING_BYTES, pipe, error))
    return FALSE;

  /* A record takes two requests at most, and may draw an acknowledgement. */
  const size_t longest = MIN (strand->nic->port.max_message, strand->peer_port.max_message);
  pipe->window = MIN (pipe->window, strand->depth / 4);
  pipe->base.fragment = MIN (pipe->base.fragment, (longest - sizeof (TuttiRecordHead)) / 64 * 64);
  return TRUE;
}

/* An outage ends the connection only once traffic has waited for it, as it does with strands. */
static void
wait_or_give_up (TuttiVerbsPipe *pipe)
{
  TuttiEnd own = pipe->own.end, peers = pipe->peers.end;
  TuttiNicPair pairs[TUTTI_MAX_NICS];

  own.up = peers.up = G_MAXUINT8;
  if (pipe->just_failed == 0 && find_pairs (pipe, own, peers, pairs) > 0)
    pipe->state = TUTTI_CUT_OFF;
  else
    give_up (pipe);
}

/* Takes @reason. */
static void
do_without (TuttiVerbsPipe *pipe, TuttiNicPair pair, GError *reason)
{
  pipe->failed |= tutti_nic_pair_bit (pair);
  if (!has_way_to (pipe, pipe->peers.end)) {
    tutti_verbs_fail (pipe, reason);
    return;
  }
  note_trouble (pipe, reason->message);
  g_error_free (reason);
  tutti_wiring_restart (pipe);
}

static void
open_strands (TuttiVerbsPipe *pipe)
{
  TuttiNicPair pairs[TUTTI_MAX_NICS];
  const int n_pairs = find_pairs (pipe, pipe->own.end, pipe->peers.end, pairs);
  StrandsNote note = { .ring = (uintptr_t) pipe->in };
  GError *error = NULL;

  if (n_pairs == 0) {
    wait_or_give_up (pipe);
    return;
  }
  pipe->needed_since = 0;
  pipe->strands = g_new0 (TuttiStrand, n_pairs);
  for (int i = 0; i < n_pairs; i++) {
    if (!open_strand (pipe, pairs[i], &error)) {
      do_without (pipe, pairs[i], error);
      return;
    }
    note.strands[i] = pipe->strands[i].own;
  }
  pipe->state = TUTTI_PAIRED;
  tutti_note_send (pipe, (TuttiNote){ .kind = TUTTI_NOTE_STRANDS, .length = sizeof note }, &note);
}

static void
make_printable (char *text, size_t size)
{
  text[size - 1] = '\0';
  for (; *text != '\0'; text++)
    *text = g_ascii_isprint (*text) ? *text : '?';
}

static gboolean
read_offer (const void *body, TuttiOffer *read)
{
  memcpy (read, body, sizeof *read);
  make_printable (read->trouble, sizeof read->trouble);
  for (int i = 0; i < TUTTI_MAX_NICS; i++) {
    TuttiPort *port = &read->ports[i];
    make_printable (port->name, sizeof port->name);
    if ((read->end.up >> i & 1) && !tutti_port_is_fit (port))
      return FALSE;
  }
  return read->end.n_nics <= TUTTI_MAX_NICS;
}

static gboolean
hear_offer (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *body)
{
  if (note->length != sizeof pipe->peers || !read_offer (body, &pipe->peers))
    return FALSE;
  pipe->just_failed |= pipe->peers.failed & ~pipe->failed;
  if (note->epoch > pipe->epoch) {
    pipe->failed = pipe->peers.failed;
    offer (pipe, note->epoch);
  }
  if (pipe->state != TUTTI_OFFERED)
    return FALSE;
  pipe->failed |= pipe->peers.failed;
  if (pipe->own.wants_socket || pipe->peers.wants_socket)
    pipe->state = TUTTI_ON_SOCKET;
  else
    open_strands (pipe);
  return TRUE;
}

static gboolean
hear_strands (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *body)
{
  StrandsNote strands;
  gboolean connected = TRUE;

  if (note->length != sizeof strands || pipe->state != TUTTI_PAIRED)
    return FALSE;
  memcpy (&strands, body, sizeof strands);
  pipe->peer_ring = strands.ring;
  pipe->state = TUTTI_CONNECTED;
  for (int i = 0; i < pipe->n_strands; i++) {
    tutti_strand_connect (&pipe->strands[i], &strands.strands[i], pipe->base.setup.path);
    connected &= pipe->strands[i].fault == NULL;
  }
  if (connected)
    tutti_note_send (pipe, (TuttiNote){ .kind = TUTTI_NOTE_READY }, NULL);
  tutti_rdma_activate (pipe);
  return TRUE;
}

static void
report_strands (TuttiVerbsPipe *pipe)
{
  g_autoptr (GString) strands = g_string_new (NULL);

  for (int i = 0; i < pipe->n_strands; i++)
    g_string_append_printf (strands, "%s%s to %s", i > 0 ? ", " : "",
                            pipe->strands[i].nic->port.name, pipe->strands[i].peer_port.name);
  if (pipe->own.trouble[0] != '\0')
    tutti_say ("rank %d lost a link to rank %d (%s), and goes on from %s", pipe->rdma->rank,
               pipe->base.setup.peer, pipe->own.trouble, strands->str);
  else
    tutti_log_detail ("rank %d reaches rank %d by verbs, from %s", pipe->rdma->rank,
                      pipe->base.setup.peer, strands->str);
  note_trouble (pipe, "");
}

gboolean
tutti_wiring_hear (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *body)
{
  if (note->epoch < pipe->epoch || pipe->state >= TUTTI_PARTING)
    return TRUE;
  if (note->kind == TUTTI_NOTE_OFFER)
    return hear_offer (pipe, note, body);
  if (note->kind == TUTTI_NOTE_STRANDS)
    return hear_strands (pipe, note, body);
  if (note->kind != TUTTI_NOTE_READY || pipe->state != TUTTI_CONNECTED)
    return FALSE;
  pipe->state = TUTTI_WIRED;
  for (int i = 0; i < pipe->n_strands; i++)
    if (!(pipe->proven & tutti_nic_pair_bit (pipe->strands[i].pair)))
      tutti_strand_probe (&pipe->strands[i]);
  tutti_rdma_activate (pipe);
  if (pipe->strands[0].fault == NULL)
    report_strands (pipe);
  return TRUE;
}

gboolean
tutti_wiring_watch (TuttiVerbsPipe *pipe, double now, double patience)
{
  if (pipe->state == TUTTI_CUT_OFF && pipe->needed_since > 0 && now > pipe->needed_since + patience)
    give_up (pipe);
  /* Keepalive is off while a note is unacknowledged. */
  else if (pipe->state < TUTTI_WIRED && tutti_socket_has_lost_peer (pipe->socket.fd))
    tutti_verbs_fail (pipe,
                      g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                   "%s%sthe socket that sets up queue pairs gets no answer",
                                   pipe->own.trouble, pipe->own.trouble[0] != '\0' ? "; " : ""));
  if (pipe->state == TUTTI_ON_SOCKET)
    return pipe->unsent->len > 0;
  return pipe->state == TUTTI_CUT_OFF ? pipe->needed_since > 0 : pipe->state < TUTTI_WIRED;
}

/* Returns: the bits of the strands that have a fault. */
static uint64_t
find_faults (const TuttiVerbsPipe *pipe, const TuttiStrand **last)
{
  uint64_t faults = 0;

  for (int i = 0; i < pipe->n_strands; i++)
    if (pipe->strands[i].fault != NULL) {
      faults |= tutti_nic_pair_bit (pipe->strands[i].pair);
      *last = &pipe->strands[i];
    }
  return faults;
}

void
tutti_wiring_check (TuttiVerbsPipe *pipe)
{
  const TuttiStrand *strand = NULL;

  if (G_LIKELY (find_faults (pipe, &strand) == 0))
    return;
  /* Strands also end because the peer has left or is rewiring, and it says so beforehand. */
  tutti_notes_pull (pipe);

  const uint64_t faults = find_faults (pipe, &strand);
  if (faults == 0)
    return;

  g_autofree char *trouble =
      g_strdup_printf ("%s, towards %s", strand->fault->message, strand->peer_port.name);
  TuttiEnd peers_at_best = pipe->peers.end;

  note_trouble (pipe, trouble);
  pipe->failed |= faults;
  pipe->just_failed |= faults;
  /* Pairs that failed long ago get another chance, once nothing else is left. */
  if (!has_way_to (pipe, pipe->peers.end))
    pipe->failed = pipe->just_failed;
  peers_at_best.up = G_MAXUINT8;
  if (has_way_to (pipe, peers_at_best) &&
      !(may_use_socket (pipe) && pipe->epoch >= MAX_FIRST_WIRINGS))
    tutti_wiring_restart (pipe);
  else
    give_up (pipe);
}

static void
forgive (TuttiVerbsPipe *pipe, int index)
{
  for (int other = 0; other < TUTTI_MAX_NICS; other++) {
    TuttiNicPair pair = { { other, other } };
    pair.nics[side_of (pipe)] = index;
    pipe->failed &= ~tutti_nic_pair_bit (pair);
    pipe->just_failed &= ~tutti_nic_pair_bit (pair);
  }
}

static gboolean
uses (const TuttiVerbsPipe *pipe, const TuttiNic *nic)
{
  for (int i = 0; i < pipe->n_strands; i++)
    if (pipe->strands[i].nic == nic)
      return TRUE;
  return pipe->n_strands == 0;
}

/* With no other way, strands stay on a port that is down: the NIC's retries may outlast a flap. */
void
tutti_wiring_review (TuttiVerbsPipe *pipe, int index, gboolean returned)
{
  const TuttiNic *nic = nic_at (pipe, index);
  const gboolean has_changed = memcmp (&nic->port, &pipe->own.ports[index], sizeof nic->port) != 0;

  if (nic->port.is_up && (returned || has_changed)) {
    forgive (pipe, index);
    if (pipe->state < TUTTI_PAIRED || has_way_to (pipe, pipe->peers.end))
      tutti_wiring_restart (pipe);
  } else if (!nic->port.is_up && has_changed && uses (pipe, nic) &&
             has_way_to (pipe, pipe->peers.end)) {
    g_autofree char *trouble = g_strdup_printf ("%s: the port is down", nic->port.name);
    note_trouble (pipe, trouble);
    tutti_wiring_restart (pipe);
  }
}
