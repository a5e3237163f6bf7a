#include "exec/bootstrap/server.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/bootstrap/control.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/clock.h"

#include <math.h>
#include <signal.h>
#include <sys/random.h>

/* Of messages that say the same within this many seconds, only the first is passed on. */
#define ECHO_SECONDS 1.0
#define N_TOPICS 61

/* How long a closing server waits for slow readers. */
#define CLOSING_SECONDS 2.0

/* How long after a failed start it stays, to tell the ranks that come late why. */
#define LATECOMER_SECONDS 3.0

typedef struct {
  TuttiBootstrapServer *server;
  TuttiControl *control; /* NULL until the rank has joined */
  gboolean has_come, has_left;
} Member;

typedef struct {
  uint64_t key;
  double time;
} Topic;

struct TuttiBootstrapServer {
  GThread *thread;
  TuttiPoller *poller;
  TuttiListener *listener;
  uint8_t secret[TUTTI_SECRET_BYTES];
  TuttiCard own_card;
  TuttiHello first; /* sets the terms; its n_ranks is 0 until it has come */
  Member *members;
  TuttiCard *cards;
  int n_joined;
  gboolean started, vacates;
  double deadline; /* for all to join */
  GError *failure; /* why the job cannot start */
  double failure_time;
  Topic topics[N_TOPICS];
};

static void
broadcast (TuttiBootstrapServer *server, const TuttiControlMessage *message)
{
  g_autoptr (GBytes) bytes = g_bytes_new (message, sizeof *message);

  for (int rank = 0; rank < server->first.n_ranks; rank++) {
    TuttiControl *control = server->members[rank].control;
    if (message->kind != TUTTI_MESSAGE_STALLED || !tutti_control_is_backed_up (control))
      tutti_control_send_bytes (control, bytes);
  }
}

static void
fail_start (TuttiBootstrapServer *server, GError *error)
{
  if (server->failure != NULL) {
    g_error_free (error);
    return;
  }

  const TuttiControlMessage refusal = tutti_message_of_error (TUTTI_MESSAGE_REFUSAL, error);
  server->failure = error;
  server->failure_time = tutti_now ();
  server->deadline = INFINITY;
  broadcast (server, &refusal);
}

static gboolean
should_relay (TuttiBootstrapServer *server, const TuttiControlMessage *message)
{
  const uint64_t key = tutti_mix (tutti_mix (message->kind, message->comm), message->sequence);
  Topic *topic = &server->topics[key % N_TOPICS];
  const double now = tutti_now ();

  if (topic->key == key && now < topic->time + ECHO_SECONDS)
    return FALSE;
  *topic = (Topic){ key, now };
  return TRUE;
}

static void
relay (TuttiBootstrapServer *server, Member *from, TuttiControlMessage message)
{
  const Member *peer = message.peer >= 0 ? &server->members[message.peer] : NULL;

  message.rank = (int) (from - server->members);
  if (message.kind == TUTTI_MESSAGE_STALLED && peer != NULL && peer->has_left)
    tutti_control_send (from->control,
                        &(TuttiControlMessage){ .kind = TUTTI_MESSAGE_LEFT, .rank = message.peer });
  if (message.kind == TUTTI_MESSAGE_PRESENT && peer != NULL)
    tutti_control_send (peer->control, &message);
  else if (message.kind >= TUTTI_MESSAGE_STALLED && should_relay (server, &message))
    broadcast (server, &message);
}

static void
on_member_message (void *data, const TuttiControlMessage *message)
{
  Member *member = data;
  TuttiBootstrapServer *server = member->server;
  const int rank = (int) (member - server->members);

  if (!server->started)
    fail_start (server, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                     "rank %d was lost while the job was starting", rank));
  else if (message == NULL && !member->has_left)
    broadcast (server, &(TuttiControlMessage){ .kind = TUTTI_MESSAGE_LOST, .rank = rank });
  else if (message != NULL && message->kind == TUTTI_MESSAGE_LEFT)
    member->has_left = TRUE;
  else if (message != NULL)
    relay (server, member, *message);
}

/* Returns: the first rank of the server's own process, or -1. */
static int
find_owner (const TuttiBootstrapServer *server)
{
  for (int rank = 0; rank < server->first.n_ranks; rank++)
    if (server->cards[rank].machine == server->own_card.machine &&
        server->cards[rank].process == server->own_card.process)
      return rank;
  return -1;
}

static void
start_job (TuttiBootstrapServer *server)
{
  TuttiControlMessage welcome = { .kind = TUTTI_MESSAGE_WELCOME, .rank = find_owner (server) };
  GError *error = NULL;

  if (getrandom (welcome.text, TUTTI_SECRET_BYTES, 0) != TUTTI_SECRET_BYTES) {
    tutti_fail_errno (&error, "draw the job's secret");
    fail_start (server, error);
    return;
  }

  g_autoptr (GBytes) cards =
      g_bytes_new (server->cards, server->first.n_ranks * sizeof *server->cards);
  if (server->vacates)
    g_clear_pointer (&server->listener, tutti_listener_free);
  server->started = TRUE;
  server->deadline = INFINITY;
  broadcast (server, &welcome);
  for (int rank = 0; rank < server->first.n_ranks; rank++)
    tutti_control_send_bytes (server->members[rank].control, cards);
}

static gboolean
check_terms (const TuttiHello *first, const TuttiHello *hello, GError **error)
{
  if (hello->n_ranks != first->n_ranks)
    return tutti_fail (error, TUTTI_ERROR_MISMATCH,
                       "ranks disagree on the size of the job: rank %d has %d, and rank %d has %d",
                       first->rank, first->n_ranks, hello->rank, hello->n_ranks);
  return g_str_equal (hello->terms, first->terms) ||
         tutti_fail (error, TUTTI_ERROR_MISMATCH,
                     "ranks disagree on their settings: rank %d has \"%s\", and rank %d has \"%s\"",
                     first->rank, first->terms, hello->rank, hello->terms);
}

static gboolean
refuse_rank (TuttiControlMessage *answer, TuttiControlMessageKind kind, GError *error)
{
  *answer = tutti_message_of_error (kind, error);
  g_error_free (error);
  return FALSE;
}

static gboolean
point_to_later_job (const Member *member, int rank, TuttiControlMessage *answer)
{
  refuse_rank (answer, TUTTI_MESSAGE_OCCUPIED,
               g_error_new_literal (TUTTI_ERROR, TUTTI_ERROR_INPUT,
                                    "the job at this address has all its ranks already; give each "
                                    "job its own port or TUTTI_TOKEN"));
  if (member != NULL && !member->has_left && tutti_control_is_open (member->control))
    answer->rank = rank;
  return FALSE;
}

/* A rank that does not fit ends a job that is starting, since the job would wait for it in vain. */
static gboolean
check_newcomer (TuttiBootstrapServer *server, const void *handshake, TuttiHello *hello,
                TuttiControlMessage *answer)
{
  GError *misfit = NULL;
  const gboolean is_sound = tutti_hello_parse (handshake, sizeof *hello, hello, &misfit);
  Member *member =
      is_sound && hello->rank < server->first.n_ranks ? &server->members[hello->rank] : NULL;
  const gboolean is_back = member != NULL && member->has_come;

  if (member != NULL)
    member->has_come = TRUE;
  if (server->started || (server->failure != NULL && is_back)) {
    g_clear_error (&misfit);
    return point_to_later_job (member, hello->rank, answer);
  }
  if (!is_sound || (server->members != NULL && !check_terms (&server->first, hello, &misfit)))
    fail_start (server, misfit);
  if (server->failure != NULL)
    return refuse_rank (answer, TUTTI_MESSAGE_REFUSAL, g_error_copy (server->failure));
  return !is_back ||
         refuse_rank (answer, TUTTI_MESSAGE_REFUSAL,
                      g_error_new (TUTTI_ERROR, TUTTI_ERROR_INPUT,
                                   "another process has joined the job as rank %d", hello->rank));
}

static void
on_accept (void *data, int fd, const void *handshake)
{
  TuttiBootstrapServer *server = data;
  g_autoptr (GError) error = NULL;
  TuttiControlMessage answer = { .kind = TUTTI_MESSAGE_ACCEPTED, .rank = -1 };
  TuttiHello hello;
  const gboolean fits = check_newcomer (server, handshake, &hello, &answer);

  send (fd, &answer, sizeof answer, MSG_NOSIGNAL);
  if (!fits) {
    tutti_close (&fd);
    return;
  }
  if (server->members == NULL) {
    server->first = hello;
    server->members = g_new0 (Member, hello.n_ranks);
    server->cards = g_new0 (TuttiCard, hello.n_ranks);
  }

  Member *member = &server->members[hello.rank];
  member->server = server;
  member->has_come = TRUE;
  member->control =
      tutti_control_new (server->poller, fd, hello.n_ranks, on_member_message, member, &error);
  server->cards[hello.rank] = hello.card;
  server->deadline = MIN (server->deadline, tutti_now () + hello.timeout_ms * 1e-3);
  if (member->control == NULL)
    fail_start (server, g_steal_pointer (&error));
  else
    server->n_joined++;
}

static GError *
name_the_missing (const TuttiBootstrapServer *server)
{
  g_autoptr (GArray) missing = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GString) names = g_string_new (NULL);

  for (int rank = 0; rank < server->first.n_ranks; rank++)
    if (server->members[rank].control == NULL)
      g_array_append_val (missing, rank);
  tutti_ranks_describe (missing, names);
  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_TIMEOUT, "%s did not join the job in time",
                      names->str);
}

static gboolean
has_unsent (const TuttiBootstrapServer *server)
{
  for (int rank = 0; rank < server->first.n_ranks; rank++)
    if (tutti_control_is_backed_up (server->members[rank].control))
      return TRUE;
  return FALSE;
}

static gboolean
expects_latecomers (const TuttiBootstrapServer *server)
{
  if (server->failure == NULL || server->failure->code == TUTTI_ERROR_TIMEOUT ||
      tutti_now () > server->failure_time + LATECOMER_SECONDS)
    return FALSE;
  for (int rank = 0; rank < server->first.n_ranks; rank++)
    if (!server->members[rank].has_come)
      return tutti_launch_check (server->first.n_ranks, NULL);
  return FALSE;
}

/* First passes on the last messages, which are often why the job ends. */
static void
send_goodbye (TuttiBootstrapServer *server)
{
  const double deadline = tutti_now () + CLOSING_SECONDS;

  while (tutti_poller_run (server->poller, 0) && tutti_now () < deadline)
    continue;
  broadcast (server, &(TuttiControlMessage){ .kind = TUTTI_MESSAGE_LEFT, .rank = -1 });
  while (has_unsent (server) && tutti_now () < deadline)
    tutti_poller_run (server->poller, deadline - tutti_now ());
}

static gpointer
serve (gpointer data)
{
  TuttiBootstrapServer *server = data;

  while (!tutti_poller_take_wake (server->poller)) {
    tutti_poller_run (server->poller, server->deadline - tutti_now ());
    if (!server->started && server->failure == NULL &&
        server->n_joined == MAX (server->first.n_ranks, 1))
      start_job (server);
    if (!server->started && tutti_listener_fault (server->listener) != NULL)
      fail_start (server, g_error_copy (tutti_listener_fault (server->listener)));
    if (tutti_now () >= server->deadline)
      fail_start (server, name_the_missing (server));
  }
  while (expects_latecomers (server))
    tutti_poller_run (server->poller, LATECOMER_SECONDS / 30);
  send_goodbye (server);
  return NULL;
}

/* The program's signals are for its own threads. */
static GThread *
start_thread (TuttiBootstrapServer *server, GError **error)
{
  sigset_t all, previous;

  sigfillset (&all);
  pthread_sigmask (SIG_SETMASK, &all, &previous);
  GThread *thread = g_thread_try_new ("tutti-bootstrap", serve, server, error);
  pthread_sigmask (SIG_SETMASK, &previous, NULL);
  return thread;
}

TuttiBootstrapServer *
tutti_bootstrap_server_new (int listen_fd, const char *token, gboolean vacates, GError **error)
{
  g_autoptr (TuttiBootstrapServer) server = g_new0 (TuttiBootstrapServer, 1);
  const TuttiListenerRules rules = { server->secret, sizeof (TuttiHello), on_accept, server };

  tutti_token_digest (token, server->secret);
  server->vacates = vacates;
  server->own_card = tutti_card_of_caller (NULL);
  server->deadline = INFINITY;
  server->poller = tutti_poller_new (error);
  if (server->poller == NULL) {
    tutti_close (&listen_fd);
    return NULL;
  }
  server->listener = tutti_listener_new (server->poller, listen_fd, rules, error);
  if (server->listener != NULL)
    server->thread = start_thread (server, error);
  return server->thread != NULL ? g_steal_pointer (&server) : NULL;
}

void
tutti_bootstrap_server_free (TuttiBootstrapServer *server)
{
  if (server == NULL)
    return;
  if (server->thread != NULL) {
    tutti_poller_wake (server->poller);
    g_thread_join (server->thread);
  }
  for (int rank = 0; rank < server->first.n_ranks; rank++)
    tutti_control_free (server->members[rank].control);
  tutti_listener_free (server->listener);
  tutti_poller_free (server->poller);
  g_clear_error (&server->failure);
  g_free (server->members);
  g_free (server->cards);
  g_free (server);
}
