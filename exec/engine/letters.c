/* Once the hub is gone, notices go from rank to rank, each as the greeting of a connection of its
 * own. Pipes would not do: a rank may wait for one that has no pipe to it yet, and a rank whose
 * call has failed may never come back to pass the news on. */
#include "exec/engine/private.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <poll.h>

/* This many are dialled at once, and have this long to connect. */
#define BATCH 64
#define CONNECT_SECONDS 0.5

static gboolean
is_hub_gone (const TuttiEngine *engine)
{
  return engine->hub_has_left || tutti_line_has_hung_up (engine->control);
}

static int
dial (const TuttiEngine *engine, int rank)
{
  const TuttiCard *card = &engine->membership.cards[rank];
  const TuttiTransport *transport =
      tutti_transport_between (engine->transport, &engine->membership.cards[engine->rank], card);

  return tutti_socket_dial (transport->local ? &card->local : &card->network);
}

/* Returns: 0, or an errno. */
static int
hand_over (int fd, const TuttiGreeting *greeting, double deadline)
{
  if (!tutti_socket_await (fd, POLLOUT, deadline - tutti_now ()))
    return ETIMEDOUT;

  const int fault = tutti_socket_fault (fd);
  return fault == 0 && send (fd, greeting, sizeof *greeting, MSG_NOSIGNAL) < 0 ? errno : fault;
}

static void
post_batch (TuttiEngine *engine, TuttiGreeting *greeting, const int *ranks, int n_ranks)
{
  int fds[BATCH], faults[BATCH];

  for (int i = 0; i < n_ranks; i++) {
    fds[i] = ranks[i] != engine->rank ? dial (engine, ranks[i]) : -1;
    faults[i] = ranks[i] != engine->rank && fds[i] < 0 ? errno : 0;
  }

  const double deadline = tutti_now () + CONNECT_SECONDS;
  for (int i = 0; i < n_ranks; i++) {
    greeting->to = ranks[i];
    if (fds[i] >= 0)
      faults[i] = hand_over (fds[i], greeting, deadline);
    tutti_close (&fds[i]);
    if (faults[i] == ECONNREFUSED)
      tutti_watchdog_note_absence (engine, ranks[i]);
  }
}

static void
post (TuttiEngine *engine, const TuttiNotice *notice, const int *ranks, int n_ranks)
{
  TuttiGreeting greeting = { .from = engine->rank, .letter = *notice };

  greeting.letter.rank = engine->rank;
  memcpy (greeting.secret, engine->membership.secret, sizeof greeting.secret);
  for (int first = 0; first < n_ranks; first += BATCH)
    post_batch (engine, &greeting, ranks + first, MIN (BATCH, n_ranks - first));
}

void
tutti_letters_tell_failure (TuttiComm *comm)
{
  if (!comm->owes_news || !is_hub_gone (comm->engine))
    return;

  /* A known loss came from the hub or the ring, or is the hub's own, so all members know of it. */
  g_autoptr (GError) loss = tutti_watchdog_loss (comm);
  TuttiNotice notice = tutti_notice_of_error (TUTTI_NOTICE_ABORT, comm->error);
  notice.comm = comm->id;
  comm->owes_news = FALSE;
  if (loss == NULL)
    post (comm->engine, &notice, comm->members, comm->size);
}

void
tutti_letters_complain (TuttiEngine *engine, const TuttiNotice *notice, const GArray *awaited)
{
  if (!is_hub_gone (engine))
    return;

  g_autoptr (GArray) ranks = g_array_new (FALSE, FALSE, sizeof (int));
  for (guint i = 0; i < awaited->len; i++) {
    const int rank = g_array_index (awaited, int, i);
    if (i == 0 || engine->connections[rank]->pipe == NULL)
      g_array_append_val (ranks, rank);
  }
  post (engine, notice, (const int *) ranks->data, (int) ranks->len);
}

void
tutti_letters_tell_loss (TuttiEngine *engine, int lost)
{
  const TuttiNotice notice = { .kind = TUTTI_NOTICE_LOST, .peer = lost };
  g_autoptr (GArray) ranks = g_array_new (FALSE, FALSE, sizeof (int));

  for (int rank = 0; rank < engine->size; rank++)
    if (rank != lost)
      g_array_append_val (ranks, rank);
  post (engine, &notice, (const int *) ranks->data, (int) ranks->len);
  tutti_letters_read (engine, &notice);
}

int
tutti_letters_dial_watch (TuttiEngine *engine, int rank)
{
  TuttiGreeting greeting = { .from = engine->rank, .to = rank, .watches = TRUE };
  int fd = dial (engine, rank);

  memcpy (greeting.secret, engine->membership.secret, sizeof greeting.secret);
  if (fd >= 0 && hand_over (fd, &greeting, tutti_now () + CONNECT_SECONDS) != 0)
    tutti_close (&fd);
  return fd;
}

void
tutti_letters_read (TuttiEngine *engine, const TuttiNotice *letter)
{
  TuttiNotice notice;

  if (!tutti_notice_parse (letter, sizeof *letter, engine->size, &notice, NULL))
    return;
  /* A letter's rank is its sender. */
  if (notice.kind == TUTTI_NOTICE_LOST && notice.peer >= 0)
    tutti_watchdog_hear (engine, &(TuttiNotice){ .kind = notice.kind, .rank = notice.peer });
  else if (notice.kind == TUTTI_NOTICE_ABORT || notice.kind == TUTTI_NOTICE_STALLED)
    tutti_watchdog_hear (engine, &notice);
}
