#include "exec/bootstrap/hub.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/line.h"
#include "exec/os/clock.h"

#include <math.h>
#include <signal.h>
#include <sys/random.h>

/* Of notices that say the same within this many seconds, only the first is passed on. */
#define ECHO_SECONDS 1.0
#define N_TOPICS 61

/* How long a closing hub waits for slow readers. */
#define CLOSING_SECONDS 2.0

/* How long after a failed start it stays, to tell the ranks that come late why. */
#define LATECOMER_SECONDS 3.0

typedef struct {
  TuttiHub *hub;
  TuttiLine *line; /* NULL until the rank has joined */
  gboolean has_come, has_left;
} Member;

typedef struct {
  uint64_t key;
  double time;
} Topic;

struct TuttiHub {
  GThread *thread;
  TuttiPoller *poller;
  TuttiDoor *door;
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
tell_all (TuttiHub *hub, const TuttiNotice *notice)
{
  g_autoptr (GBytes) bytes = g_bytes_new (notice, sizeof *notice);

  for (int rank = 0; rank < hub->first.n_ranks; rank++) {
    TuttiLine *line = hub->members[rank].line;
    if (notice->kind != TUTTI_NOTICE_STALLED || !tutti_line_is_backed_up (line))
      tutti_line_send (line, bytes);
  }
}

static void
fail_start (TuttiHub *hub, GError *error)
{
  if (hub->failure != NULL) {
    g_error_free (error);
    return;
  }

  const TuttiNotice refusal = tutti_notice_of_error (TUTTI_NOTICE_REFUSAL, error);
  hub->failure = error;
  hub->failure_time = tutti_now ();
  hub->deadline = INFINITY;
  tell_all (hub, &refusal);
}

static gboolean
is_news (TuttiHub *hub, const TuttiNotice *notice)
{
  const uint64_t key = tutti_mix (tutti_mix (notice->kind, notice->comm), notice->sequence);
  Topic *topic = &hub->topics[key % N_TOPICS];
  const double now = tutti_now ();

  if (topic->key == key && now < topic->time + ECHO_SECONDS)
    return FALSE;
  *topic = (Topic){ key, now };
  return TRUE;
}

static void
relay (TuttiHub *hub, Member *from, TuttiNotice notice)
{
  const Member *peer = notice.peer >= 0 ? &hub->members[notice.peer] : NULL;

  notice.rank = (int) (from - hub->members);
  if (notice.kind == TUTTI_NOTICE_STALLED && peer != NULL && peer->has_left)
    tutti_line_say (from->line, &(TuttiNotice){ .kind = TUTTI_NOTICE_LEFT, .rank = notice.peer });
  if (notice.kind == TUTTI_NOTICE_PRESENT && peer != NULL)
    tutti_line_say (peer->line, &notice);
  else if (notice.kind >= TUTTI_NOTICE_STALLED && is_news (hub, &notice))
    tell_all (hub, &notice);
}

static void
hear_member (void *data, const TuttiNotice *notice)
{
  Member *member = data;
  TuttiHub *hub = member->hub;
  const int rank = (int) (member - hub->members);

  if (!hub->started)
    fail_start (hub, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                  "rank %d was lost while the job was starting", rank));
  else if (notice == NULL && !member->has_left)
    tell_all (hub, &(TuttiNotice){ .kind = TUTTI_NOTICE_LOST, .rank = rank });
  else if (notice != NULL && notice->kind == TUTTI_NOTICE_LEFT)
    member->has_left = TRUE;
  else if (notice != NULL)
    relay (hub, member, *notice);
}

/* Returns: the first rank of the hub's own process, or -1. */
static int
find_owner (const TuttiHub *hub)
{
  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    if (hub->cards[rank].machine == hub->own_card.machine &&
        hub->cards[rank].process == hub->own_card.process)
      return rank;
  return -1;
}

static void
start_job (TuttiHub *hub)
{
  TuttiNotice welcome = { .kind = TUTTI_NOTICE_WELCOME, .rank = find_owner (hub) };
  GError *error = NULL;

  if (getrandom (welcome.text, TUTTI_SECRET_BYTES, 0) != TUTTI_SECRET_BYTES) {
    tutti_fail_errno (&error, "draw the job's secret");
    fail_start (hub, error);
    return;
  }

  g_autoptr (GBytes) cards = g_bytes_new (hub->cards, hub->first.n_ranks * sizeof *hub->cards);
  if (hub->vacates)
    g_clear_pointer (&hub->door, tutti_door_free);
  hub->started = TRUE;
  hub->deadline = INFINITY;
  tell_all (hub, &welcome);
  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    tutti_line_send (hub->members[rank].line, cards);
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
turn_away (TuttiNotice *answer, TuttiNoticeKind kind, GError *error)
{
  *answer = tutti_notice_of_error (kind, error);
  g_error_free (error);
  return FALSE;
}

static gboolean
point_to_later_job (const Member *member, int rank, TuttiNotice *answer)
{
  turn_away (answer, TUTTI_NOTICE_OCCUPIED,
             g_error_new_literal (TUTTI_ERROR, TUTTI_ERROR_INPUT,
                                  "the job at this address has all its ranks already; give each "
                                  "job its own port or TUTTI_TOKEN"));
  if (member != NULL && !member->has_left && tutti_line_is_open (member->line))
    answer->rank = rank;
  return FALSE;
}

/* A rank that does not fit ends a job that is starting, since the job would wait for it in vain. */
static gboolean
check_newcomer (TuttiHub *hub, const void *greeting, TuttiHello *hello, TuttiNotice *answer)
{
  GError *misfit = NULL;
  const gboolean is_sound = tutti_hello_parse (greeting, sizeof *hello, hello, &misfit);
  Member *member = is_sound && hello->rank < hub->first.n_ranks ? &hub->members[hello->rank] : NULL;
  const gboolean is_back = member != NULL && member->has_come;

  if (member != NULL)
    member->has_come = TRUE;
  if (hub->started || (hub->failure != NULL && is_back)) {
    g_clear_error (&misfit);
    return point_to_later_job (member, hello->rank, answer);
  }
  if (!is_sound || (hub->members != NULL && !check_terms (&hub->first, hello, &misfit)))
    fail_start (hub, misfit);
  if (hub->failure != NULL)
    return turn_away (answer, TUTTI_NOTICE_REFUSAL, g_error_copy (hub->failure));
  return !is_back ||
         turn_away (answer, TUTTI_NOTICE_REFUSAL,
                    g_error_new (TUTTI_ERROR, TUTTI_ERROR_INPUT,
                                 "another process has joined the job as rank %d", hello->rank));
}

static void
admit (void *data, int fd, const void *greeting)
{
  TuttiHub *hub = data;
  g_autoptr (GError) error = NULL;
  TuttiNotice answer = { .kind = TUTTI_NOTICE_ADMITTED, .rank = -1 };
  TuttiHello hello;
  const gboolean fits = check_newcomer (hub, greeting, &hello, &answer);

  send (fd, &answer, sizeof answer, MSG_NOSIGNAL);
  if (!fits) {
    tutti_close (&fd);
    return;
  }
  if (hub->members == NULL) {
    hub->first = hello;
    hub->members = g_new0 (Member, hello.n_ranks);
    hub->cards = g_new0 (TuttiCard, hello.n_ranks);
  }

  Member *member = &hub->members[hello.rank];
  member->hub = hub;
  member->has_come = TRUE;
  member->line = tutti_line_new (hub->poller, fd, hello.n_ranks, hear_member, member, &error);
  hub->cards[hello.rank] = hello.card;
  hub->deadline = MIN (hub->deadline, tutti_now () + hello.timeout_ms * 1e-3);
  if (member->line == NULL)
    fail_start (hub, g_steal_pointer (&error));
  else
    hub->n_joined++;
}

static GError *
name_the_missing (const TuttiHub *hub)
{
  g_autoptr (GArray) missing = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GString) names = g_string_new (NULL);

  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    if (hub->members[rank].line == NULL)
      g_array_append_val (missing, rank);
  tutti_ranks_describe (missing, names);
  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_TIMEOUT, "%s did not join the job in time",
                      names->str);
}

static gboolean
has_unsent (const TuttiHub *hub)
{
  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    if (tutti_line_is_backed_up (hub->members[rank].line))
      return TRUE;
  return FALSE;
}

static gboolean
expects_latecomers (const TuttiHub *hub)
{
  if (hub->failure == NULL || hub->failure->code == TUTTI_ERROR_TIMEOUT ||
      tutti_now () > hub->failure_time + LATECOMER_SECONDS)
    return FALSE;
  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    if (!hub->members[rank].has_come)
      return tutti_launch_check (hub->first.n_ranks, NULL);
  return FALSE;
}

/* First passes on what was said last, which is often why the job ends. */
static void
say_goodbye (TuttiHub *hub)
{
  const double deadline = tutti_now () + CLOSING_SECONDS;

  while (tutti_poller_run (hub->poller, 0) && tutti_now () < deadline)
    continue;
  tell_all (hub, &(TuttiNotice){ .kind = TUTTI_NOTICE_LEFT, .rank = -1 });
  while (has_unsent (hub) && tutti_now () < deadline)
    tutti_poller_run (hub->poller, deadline - tutti_now ());
}

static gpointer
serve (gpointer data)
{
  TuttiHub *hub = data;

  while (!tutti_poller_take_wake (hub->poller)) {
    tutti_poller_run (hub->poller, hub->deadline - tutti_now ());
    if (!hub->started && hub->failure == NULL && hub->n_joined == MAX (hub->first.n_ranks, 1))
      start_job (hub);
    if (!hub->started && tutti_door_fault (hub->door) != NULL)
      fail_start (hub, g_error_copy (tutti_door_fault (hub->door)));
    if (tutti_now () >= hub->deadline)
      fail_start (hub, name_the_missing (hub));
  }
  while (expects_latecomers (hub))
    tutti_poller_run (hub->poller, LATECOMER_SECONDS / 30);
  say_goodbye (hub);
  return NULL;
}

/* The program's signals are for its own threads. */
static GThread *
start_thread (TuttiHub *hub, GError **error)
{
  sigset_t all, previous;

  sigfillset (&all);
  pthread_sigmask (SIG_SETMASK, &all, &previous);
  GThread *thread = g_thread_try_new ("tutti-hub", serve, hub, error);
  pthread_sigmask (SIG_SETMASK, &previous, NULL);
  return thread;
}

static TuttiHub *
hub_new (int listener, const char *token, gboolean vacates, GError **error)
{
  g_autoptr (TuttiHub) hub = g_new0 (TuttiHub, 1);
  const TuttiDoorRules rules = { hub->secret, sizeof (TuttiHello), admit, hub };

  tutti_token_digest (token, hub->secret);
  hub->vacates = vacates;
  hub->own_card = tutti_card_of_caller (NULL);
  hub->deadline = INFINITY;
  hub->poller = tutti_poller_new (error);
  if (hub->poller == NULL) {
    tutti_close (&listener);
    return NULL;
  }
  hub->door = tutti_door_new (hub->poller, listener, rules, error);
  if (hub->door != NULL)
    hub->thread = start_thread (hub, error);
  return hub->thread != NULL ? g_steal_pointer (&hub) : NULL;
}

TuttiHub *
tutti_hub_new (int listener, const char *token, GError **error)
{
  return hub_new (listener, token, FALSE, error);
}

TuttiHub *
tutti_hub_new_vacating (int listener, const char *token, GError **error)
{
  return hub_new (listener, token, TRUE, error);
}

void
tutti_hub_free (TuttiHub *hub)
{
  if (hub == NULL)
    return;
  if (hub->thread != NULL) {
    tutti_poller_wake (hub->poller);
    g_thread_join (hub->thread);
  }
  for (int rank = 0; rank < hub->first.n_ranks; rank++)
    tutti_line_free (hub->members[rank].line);
  tutti_door_free (hub->door);
  tutti_poller_free (hub->poller);
  g_clear_error (&hub->failure);
  g_free (hub->members);
  g_free (hub->cards);
  g_free (hub);
}
