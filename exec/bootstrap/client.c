#include "exec/bootstrap/client.h"

#include "base/core/error.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/token.h"
#include "exec/os/clock.h"
#include "exec/os/interface.h"
#include "exec/os/subnet.h"
#include "exec/protocol/frame.h"

#include <errno.h>
#include <poll.h>

#define FIRST_PAUSE 0.001
#define LONGEST_PAUSE 0.2

/* A server that is closing may turn a rank away once. One that does so this often means it. */
#define MAX_REFUSALS 10

/* The server knows who is missing, so a rank waits this much longer for it to say so. */
#define SERVER_MARGIN 2.0

typedef enum {
  CALL_ACCEPTED,
  CALL_FAILED,
  CALL_TOO_EARLY,
  CALL_REFUSED,
} Outcome;

static gboolean
is_in_vain (const TuttiRendezvous *rendezvous, double deadline)
{
  return tutti_now () >= deadline || !tutti_launch_check (rendezvous->n_ranks, NULL);
}

static gboolean
await (const TuttiRendezvous *rendezvous, int fd, short events, double deadline)
{
  while (!tutti_socket_await (fd, events, MIN (deadline - tutti_now (), LONGEST_PAUSE)))
    if (is_in_vain (rendezvous, deadline))
      return FALSE;
  return TRUE;
}

static gboolean
receive (const TuttiRendezvous *rendezvous, int fd, void *bytes, size_t length, double deadline,
         GError **error)
{
  for (size_t done = 0; done < length;) {
    if (!await (rendezvous, fd, POLLIN, deadline + SERVER_MARGIN))
      return tutti_fail (error, TUTTI_ERROR_TIMEOUT,
                         "rank 0 does not answer: it is frozen, or another program has its port");

    const ssize_t n = recv (fd, (char *) bytes + done, length - done, 0);
    if (n == 0 || (n < 0 && !tutti_would_block ()))
      return tutti_fail (error, TUTTI_ERROR_LOST, "rank 0 was lost while the job was starting");
    done += MAX (n, 0);
  }
  return TRUE;
}

static gboolean
receive_message (const TuttiRendezvous *rendezvous, int fd, TuttiControlMessage *message,
                 double deadline, GError **error)
{
  char bytes[sizeof *message];

  return receive (rendezvous, fd, bytes, sizeof bytes, deadline, error) &&
         tutti_message_parse (bytes, sizeof bytes, rendezvous->n_ranks, message, error);
}

/* With nobody listening, a socket can be given the very port that it dials, and meet itself. */
static gboolean
is_connected_to_itself (int fd, const TuttiAddress *server)
{
  const TuttiAddress own = tutti_socket_address (fd);

  return own.length == server->length && memcmp (&own, server, own.length) == 0;
}

/* Returns: a connected socket, or -1 with errno set. */
static int
dial (const TuttiRendezvous *rendezvous, double deadline)
{
  int fd = tutti_socket_dial (&rendezvous->server);

  if (fd < 0)
    return fd;

  const gboolean answered = await (rendezvous, fd, POLLOUT, MAX (deadline, tutti_now () + 0.1));
  errno = answered ? tutti_socket_fault (fd) : ETIMEDOUT;
  if (errno == 0 && is_connected_to_itself (fd, &rendezvous->server))
    errno = ECONNREFUSED;
  if (errno != 0)
    tutti_close (&fd);
  return fd;
}

static Outcome
explain_no_connection (const TuttiRendezvous *rendezvous, int reason, GError **error)
{
  g_autofree char *where = tutti_address_describe (&rendezvous->server);

  if (rendezvous->server_is_up && reason == ECONNREFUSED) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_LOST,
                 "rank 0 was lost while the job was starting: nothing listens at %s any more",
                 where);
    return CALL_FAILED;
  }
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_TIMEOUT, "cannot reach rank 0 at %s: %s; %s", where,
               g_strerror (reason),
               rendezvous->server_is_up
                   ? "HCCL_SOCKET_IFNAME or HCCL_IF_IP on its host chooses another address"
                   : "is it running, and are MASTER_ADDR and TUTTI_PORT right?");
  if (reason == EMFILE)
    return CALL_FAILED;
  return rendezvous->server_is_up ? CALL_REFUSED : CALL_TOO_EARLY;
}

/* Returns: where to listen so that others can reach @address. A machine's own name often resolves
 * to loopback there, while others know it by another address. */
static TuttiAddress
widen (const TuttiRendezvous *rendezvous, const TuttiAddress *address)
{
  if (!rendezvous->one_machine && tutti_address_is_loopback (address))
    return tutti_address_wildcard (address);
  return *address;
}

/* A job on one machine stays on loopback, whatever the variables choose. */
static TuttiAddress
own_address (const TuttiRendezvous *rendezvous, const TuttiAddress *chosen, int control)
{
  const TuttiAddress routed = tutti_socket_address (control);

  if (rendezvous->address.length > 0)
    return rendezvous->address;
  if (chosen->length > 0 && !rendezvous->one_machine)
    return *chosen;
  return tutti_address_beside (&rendezvous->server, &routed);
}

static gboolean
open_listeners (const TuttiRendezvous *rendezvous, TuttiMembership *membership, TuttiCard *card,
                GError **error)
{
  tutti_address_set_port (&card->network, 0);

  const TuttiAddress local = tutti_address_unix ();
  const TuttiAddress network = widen (rendezvous, &card->network);
  if ((membership->local_listen_fd = tutti_socket_listen (&local, error)) < 0 ||
      (membership->network_listen_fd = tutti_socket_listen (&network, error)) < 0)
    return FALSE;

  const TuttiAddress bound = tutti_socket_address (membership->network_listen_fd);
  tutti_address_set_port (&card->network, tutti_address_port (&bound));
  card->local = tutti_socket_address (membership->local_listen_fd);
  return TRUE;
}

static Outcome
send_handshake (const TuttiRendezvous *rendezvous, int control, const TuttiHello *hello,
                double deadline, GError **error)
{
  g_autoptr (GError) fault = NULL;
  TuttiControlMessage answer;

  /* If this fails, so does the reading of the answer. */
  send (control, hello, sizeof *hello, MSG_NOSIGNAL);
  if (!receive_message (rendezvous, control, &answer, deadline, &fault)) {
    g_autofree char *where = tutti_address_describe (&rendezvous->server);
    if (fault->code == TUTTI_ERROR_TIMEOUT) {
      g_propagate_error (error, g_steal_pointer (&fault));
      return CALL_FAILED;
    }
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_LOST,
                 "%s does not let rank %d in: rank 0 has another TUTTI_TOKEN or home folder, or "
                 "another job has its port. Set TUTTI_TOKEN to one secret on all ranks, or copy "
                 "rank 0's ~/" TUTTI_SECRET_FILE " to this rank's home folder",
                 where, rendezvous->rank);
    return CALL_REFUSED;
  }
  if (answer.kind == TUTTI_MESSAGE_ACCEPTED)
    return CALL_ACCEPTED;
  g_propagate_error (error, tutti_message_error (&answer));
  if (answer.kind != TUTTI_MESSAGE_OCCUPIED)
    return CALL_FAILED;
  return answer.rank < 0 && !rendezvous->server_is_up ? CALL_TOO_EARLY : CALL_REFUSED;
}

static Outcome
call (const TuttiRendezvous *rendezvous, const TuttiAddress *chosen, TuttiMembership *membership,
      double deadline, GError **error)
{
  TuttiHello hello = { .version = TUTTI_PROTOCOL_VERSION,
                       .rank = rendezvous->rank,
                       .n_ranks = rendezvous->n_ranks };

  tutti_membership_clear (membership);
  membership->control = dial (rendezvous, deadline);
  if (membership->control < 0)
    return explain_no_connection (rendezvous, errno, error);
  tutti_token_digest (rendezvous->token, hello.secret);
  g_strlcpy (hello.terms, rendezvous->terms != NULL ? rendezvous->terms : "", sizeof hello.terms);
  hello.timeout_ms = (uint32_t) CLAMP ((deadline - tutti_now ()) * 1e3, 0, G_MAXUINT32);
  hello.card = tutti_card_of_caller (rendezvous->host_id);
  hello.card.standby = rendezvous->standby;
  hello.card.rdma = rendezvous->rdma;
  hello.card.network = own_address (rendezvous, chosen, membership->control);
  if (!open_listeners (rendezvous, membership, &hello.card, error))
    return CALL_FAILED;
  return send_handshake (rendezvous, membership->control, &hello, deadline, error);
}

/* The server may not be there yet, or may still be that of the same ranks' last job. */
static gboolean
connect_to_server (const TuttiRendezvous *rendezvous, TuttiMembership *membership, double deadline,
                   GError **error)
{
  double pause = FIRST_PAUSE;
  int n_refusals = 0;
  TuttiAddress chosen;

  if (!tutti_interface_chosen (&chosen, error))
    return FALSE;
  for (;;) {
    g_autoptr (GError) fault = NULL;
    const Outcome outcome = call (rendezvous, &chosen, membership, deadline, &fault);

    if (outcome == CALL_ACCEPTED)
      return TRUE;
    n_refusals += outcome == CALL_REFUSED;
    if (outcome == CALL_FAILED || n_refusals == MAX_REFUSALS || is_in_vain (rendezvous, deadline))
      return tutti_propagate (error, g_steal_pointer (&fault));
    g_usleep ((gulong) (pause * G_USEC_PER_SEC));
    pause = MIN (2 * pause, LONGEST_PAUSE);
  }
}

int
tutti_rendezvous_listen (const TuttiRendezvous *rendezvous, GError **error)
{
  const TuttiAddress address = widen (rendezvous, &rendezvous->server);
  const TuttiAddress wildcard = tutti_address_wildcard (&address);
  g_autoptr (GError) fault = NULL;
  int fd = tutti_socket_listen (&address, &fault);

  /* Behind address translation, the address that others dial is on no interface here. */
  if (fd < 0 && !rendezvous->one_machine)
    fd = tutti_socket_listen (&wildcard, NULL);
  if (fd < 0)
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "%s; TUTTI_PORT chooses another port",
                 fault->message);
  return fd;
}

static gboolean
await_welcome (const TuttiRendezvous *rendezvous, TuttiMembership *membership, double deadline,
               GError **error)
{
  TuttiControlMessage message;

  if (!receive_message (rendezvous, membership->control, &message, deadline, error))
    return FALSE;
  if (message.kind == TUTTI_MESSAGE_REFUSAL)
    return tutti_propagate (error, tutti_message_error (&message));
  if (message.kind != TUTTI_MESSAGE_WELCOME)
    return tutti_fail (error, TUTTI_ERROR_LOST, "rank 0 left while the job was starting");
  memcpy (membership->secret, message.text, TUTTI_SECRET_BYTES);
  membership->server_rank = message.rank;
  return TRUE;
}

static gboolean
receive_cards (const TuttiRendezvous *rendezvous, TuttiMembership *membership, double deadline,
               GError **error)
{
  membership->cards = g_new (TuttiCard, rendezvous->n_ranks);
  if (!receive (rendezvous, membership->control, membership->cards,
                rendezvous->n_ranks * sizeof (TuttiCard), deadline, error))
    return FALSE;

  for (int rank = 0; rank < rendezvous->n_ranks; rank++) {
    TuttiAddress *network = &membership->cards[rank].network;
    const int port = tutti_address_port (network);

    if (!tutti_card_is_valid (&membership->cards[rank]))
      return tutti_fail (error, TUTTI_ERROR_SYSTEM, "rank %d has an impossible address", rank);
    /* A rank that reached the server over loopback is wherever the server is. */
    if (tutti_address_is_loopback (network) && !tutti_address_is_loopback (&rendezvous->server)) {
      *network = rendezvous->server;
      tutti_address_set_port (network, port);
    }
  }
  return TRUE;
}

gboolean
tutti_join (const TuttiRendezvous *rendezvous, TuttiMembership *membership, GError **error)
{
  const double deadline = tutti_now () + rendezvous->timeout;
  g_autoptr (GError) fault = NULL;

  *membership = (TuttiMembership){ .control = -1, .local_listen_fd = -1, .network_listen_fd = -1 };
  if (rendezvous->n_ranks > TUTTI_MAX_RANKS || rendezvous->rank < 0 ||
      rendezvous->rank >= rendezvous->n_ranks)
    return tutti_refuse (error, "there is no rank %d of %d; a job has 1 to %d ranks",
                         rendezvous->rank, rendezvous->n_ranks, TUTTI_MAX_RANKS);
  if (connect_to_server (rendezvous, membership, deadline, &fault) &&
      await_welcome (rendezvous, membership, deadline, &fault) &&
      receive_cards (rendezvous, membership, tutti_now () + rendezvous->timeout, &fault))
    return TRUE;

  /* The launcher knows who failed first, where the server may only see who gave up because of it.
   */
  const gboolean is_about_absence = g_error_matches (fault, TUTTI_ERROR, TUTTI_ERROR_LOST) ||
                                    g_error_matches (fault, TUTTI_ERROR, TUTTI_ERROR_TIMEOUT);
  if (!is_about_absence || tutti_launch_check (rendezvous->n_ranks, error))
    g_propagate_error (error, g_steal_pointer (&fault));
  return FALSE;
}
