#include "exec/bootstrap/join.h"

#include "base/error.h"
#include "exec/net/clock.h"
#include "exec/net/subnet.h"
#include "exec/transport/frame.h"

#include <errno.h>
#include <poll.h>

#define LONGEST_PAUSE 0.2

/* The hub knows who is missing, so a rank waits this much longer for it to say so. */
#define HUB_MARGIN 2.0

/* With nobody listening, a socket can be given the very port that it dials, and meet itself. */
static gboolean
is_connected_to_itself (int fd, const TuttiAddress *hub)
{
  const TuttiAddress own = tutti_socket_address (fd);

  return own.length == hub->length && memcmp (&own, hub, own.length) == 0;
}

/* Returns: a connected socket, or -1 with errno set. */
static int
dial_once (const TuttiAddress *hub, double deadline)
{
  int fd = tutti_socket_dial (hub);

  if (fd < 0)
    return fd;

  const gboolean answered = tutti_socket_await (fd, POLLOUT, MAX (deadline - tutti_now (), 0.1));
  errno = answered ? tutti_socket_fault (fd) : ETIMEDOUT;
  if (errno == 0 && is_connected_to_itself (fd, hub))
    errno = ECONNREFUSED;
  if (errno != 0)
    tutti_close (&fd);
  return fd;
}

/* The hub may start later than this rank. */
static int
dial_hub (const TuttiRendezvous *rendezvous, double deadline, GError **error)
{
  double pause = 0.002;
  int fd;

  while ((fd = dial_once (&rendezvous->hub, deadline)) < 0 && errno != EMFILE &&
         tutti_now () < deadline) {
    g_usleep ((gulong) (pause * G_USEC_PER_SEC));
    pause = MIN (2 * pause, LONGEST_PAUSE);
  }
  if (fd < 0) {
    const int reason = errno;
    g_autofree char *where = tutti_address_describe (&rendezvous->hub);
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_TIMEOUT,
                 "cannot reach rank 0 at %s: %s; is it running, and are MASTER_ADDR and "
                 "TUTTI_PORT right?",
                 where, g_strerror (reason));
  }
  return fd;
}

/* A machine's own name often resolves to loopback there, while others know it by another address.
 */
static TuttiAddress
widen_loopback (const TuttiRendezvous *rendezvous, const TuttiAddress *address)
{
  if (!rendezvous->one_machine && tutti_address_is_loopback (address))
    return tutti_address_wildcard (address);
  return *address;
}

int
tutti_rendezvous_listen (const TuttiRendezvous *rendezvous, GError **error)
{
  const TuttiAddress address = widen_loopback (rendezvous, &rendezvous->hub);
  const int fd = tutti_socket_listen (&address, rendezvous->one_machine ? error : NULL);

  if (fd >= 0 || rendezvous->one_machine)
    return fd;

  /* Behind address translation, the address that others dial is on no interface here. */
  const TuttiAddress wildcard = tutti_address_wildcard (&address);
  return tutti_socket_listen (&wildcard, error);
}

static gboolean
open_listeners (const TuttiRendezvous *rendezvous, TuttiMembership *membership, TuttiCard *card,
                GError **error)
{
  const TuttiAddress routed = tutti_socket_address (membership->control);

  card->network = rendezvous->address.length > 0 ? rendezvous->address
                                                 : tutti_address_beside (&rendezvous->hub, &routed);
  tutti_address_set_port (&card->network, 0);

  const TuttiAddress local = tutti_address_unix ();
  const TuttiAddress network = widen_loopback (rendezvous, &card->network);
  if ((membership->local_listener = tutti_socket_listen (&local, error)) < 0 ||
      (membership->network_listener = tutti_socket_listen (&network, error)) < 0)
    return FALSE;

  const TuttiAddress bound = tutti_socket_address (membership->network_listener);
  tutti_address_set_port (&card->network, tutti_address_port (&bound));
  card->local = tutti_socket_address (membership->local_listener);
  return TRUE;
}

static gboolean
say_hello (const TuttiRendezvous *rendezvous, TuttiMembership *membership, double deadline,
           GError **error)
{
  TuttiHello hello = {
    .version = TUTTI_PROTOCOL_VERSION,
    .rank = rendezvous->rank,
    .n_ranks = rendezvous->n_ranks,
    .timeout_ms = (uint32_t) CLAMP ((deadline - tutti_now ()) * 1e3, 0, G_MAXUINT32),
    .card = tutti_card_of_caller (rendezvous->host_id),
  };

  hello.card.standby = rendezvous->standby;
  hello.card.rdma = rendezvous->rdma;
  tutti_token_digest (rendezvous->token, hello.secret);
  g_strlcpy (hello.terms, rendezvous->terms != NULL ? rendezvous->terms : "", sizeof hello.terms);
  return open_listeners (rendezvous, membership, &hello.card, error) &&
         (send (membership->control, &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello ||
          tutti_fail_errno (error, "greet rank 0"));
}

static gboolean
receive (int fd, void *bytes, size_t length, double deadline, GError **error)
{
  for (size_t done = 0; done < length;) {
    if (!tutti_socket_await (fd, POLLIN, deadline - tutti_now ()))
      return tutti_fail (error, TUTTI_ERROR_TIMEOUT,
                         "rank 0 does not answer: it is frozen, or another program has its port");

    const ssize_t n = recv (fd, (char *) bytes + done, length - done, 0);
    if (n == 0 || (n < 0 && !tutti_would_block ()))
      return tutti_fail (error, TUTTI_ERROR_LOST,
                         "rank 0 was lost while the job was starting, or it has another "
                         "TUTTI_TOKEN");
    done += MAX (n, 0);
  }
  return TRUE;
}

static gboolean
await_welcome (TuttiMembership *membership, int n_ranks, double deadline, GError **error)
{
  char bytes[sizeof (TuttiNotice)];
  TuttiNotice notice;

  if (!receive (membership->control, bytes, sizeof bytes, deadline, error) ||
      !tutti_notice_parse (bytes, sizeof bytes, n_ranks, &notice, error))
    return FALSE;
  if (notice.kind == TUTTI_NOTICE_REFUSAL) {
    g_propagate_error (error, tutti_notice_error (&notice));
    return FALSE;
  }
  if (notice.kind != TUTTI_NOTICE_WELCOME)
    return tutti_fail (error, TUTTI_ERROR_LOST, "rank 0 left while the job was starting");
  memcpy (membership->secret, notice.text, TUTTI_SECRET_BYTES);
  membership->hub_rank = notice.rank;
  return TRUE;
}

static gboolean
receive_cards (const TuttiRendezvous *rendezvous, TuttiMembership *membership, double deadline,
               GError **error)
{
  membership->cards = g_new (TuttiCard, rendezvous->n_ranks);
  if (!receive (membership->control, membership->cards, rendezvous->n_ranks * sizeof (TuttiCard),
                deadline, error))
    return FALSE;

  for (int rank = 0; rank < rendezvous->n_ranks; rank++) {
    TuttiAddress *network = &membership->cards[rank].network;
    const int port = tutti_address_port (network);

    if (!tutti_card_is_valid (&membership->cards[rank]))
      return tutti_fail (error, TUTTI_ERROR_SYSTEM, "rank %d has an impossible address", rank);
    /* A rank that reached the hub over loopback is wherever the hub is. */
    if (tutti_address_is_loopback (network) && !tutti_address_is_loopback (&rendezvous->hub)) {
      *network = rendezvous->hub;
      tutti_address_set_port (network, port);
    }
  }
  return TRUE;
}

gboolean
tutti_join (const TuttiRendezvous *rendezvous, TuttiMembership *membership, GError **error)
{
  const double deadline = tutti_now () + rendezvous->timeout;

  *membership = (TuttiMembership){ .control = -1, .local_listener = -1, .network_listener = -1 };
  if (rendezvous->n_ranks > TUTTI_MAX_RANKS || rendezvous->rank < 0 ||
      rendezvous->rank >= rendezvous->n_ranks)
    return tutti_refuse (error, "there is no rank %d of %d; a job has 1 to %d ranks",
                         rendezvous->rank, rendezvous->n_ranks, TUTTI_MAX_RANKS);
  membership->control = dial_hub (rendezvous, deadline, error);
  return membership->control >= 0 && say_hello (rendezvous, membership, deadline, error) &&
         await_welcome (membership, rendezvous->n_ranks, deadline + HUB_MARGIN, error) &&
         receive_cards (rendezvous, membership, deadline + 2 * HUB_MARGIN, error);
}

void
tutti_membership_clear (TuttiMembership *membership)
{
  g_clear_pointer (&membership->cards, g_free);
  tutti_close (&membership->control);
  tutti_close (&membership->local_listener);
  tutti_close (&membership->network_listener);
}
