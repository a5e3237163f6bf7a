#include "exec/bootstrap/join.h"

#include "base/core/error.h"
#include "exec/bootstrap/client.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/clock.h"

int
tutti_rendezvous_listen (const TuttiRendezvous *rendezvous, GError **error)
{
  const TuttiAddress address = tutti_rendezvous_widen (rendezvous, &rendezvous->server);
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

  if (!tutti_client_receive_message (rendezvous, membership->control, &message, deadline, error))
    return FALSE;
  if (message.kind == TUTTI_MESSAGE_REFUSAL) {
    g_propagate_error (error, tutti_message_error (&message));
    return FALSE;
  }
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
  if (!tutti_client_receive (rendezvous, membership->control, membership->cards,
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
  if (tutti_client_connect (rendezvous, membership, deadline, &fault) &&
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
