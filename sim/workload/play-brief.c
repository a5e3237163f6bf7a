/* One rank stands for each program. Its calls take the time that they were simulated to take, and
 * advance more slowly while others of the rank are under way. */
#include "sim/core/event-queue.h"
#include "sim/workload/cast.h"
#include "sim/workload/play-private.h"

typedef struct {
  TuttiEvent end;
  TuttiTurn *turn;
  GList in_player, in_program;
  /* For communication. */
  TuttiTiming *timing;
  double left, since, slowdown; /* @left seconds of its time alone were left at the time @since */
} Going;

typedef struct {
  TuttiTurn *send, *recv;
  gboolean has_arrived;
} Message;

typedef struct {
  const TuttiWorkload *workload;
  TuttiTimes *times;
  TuttiClock clock;
  TuttiTiming **timings; /* for each call; NULL if it is free */
  double *speeds;        /* for each program */
  GQueue *calls;         /* for each program, those under way */
  GQueue going;
  Message *messages; /* by meeting */
  unsigned shortcuts;
  GError *fault;
} Player;

static double
find_slowdown (Player *player, const Going *going, const GQueue *calls)
{
  double slowdown = 1;

  for (const GList *link = calls->head; link != NULL && player->fault == NULL; link = link->next) {
    const Going *other = link->data;
    const TuttiSlowdown *beside =
        other != going ? tutti_timing_beside (going->timing, other->timing, &player->fault) : NULL;
    if (beside != NULL) {
      slowdown += beside->factor - 1;
      player->shortcuts |= beside->shortcuts;
    }
  }
  return slowdown;
}

static void
retime_calls (Player *player, const GQueue *calls)
{
  const double now = player->clock.now;

  for (const GList *link = calls->head; link != NULL; link = link->next) {
    Going *going = link->data;
    going->left = MAX (going->left - (now - going->since) / going->slowdown, 0);
    going->since = now;
    going->slowdown = find_slowdown (player, going, calls);
    tutti_clock_move (&player->clock, &going->end, now + going->left * going->slowdown);
  }
}

static Going *go (Player *player, TuttiTurn *turn, double seconds);

static void
deliver (Player *player, Message *message)
{
  message->has_arrived = TRUE;
  if (message->recv == NULL)
    return;
  if (message->recv->started <= message->send->started)
    tutti_cast_blame (message->recv, message->send);
  go (player, message->recv, 0);
}

static void
on_end (TuttiEvent *event)
{
  g_autofree Going *going = TUTTI_OWNER (Going, end, event);
  TuttiTurn *turn = going->turn;
  Player *player = tutti_cast_data (turn->cast);

  g_queue_unlink (&player->going, &going->in_player);
  if (going->timing != NULL) {
    g_queue_unlink (&player->calls[turn->actor], &going->in_program);
    retime_calls (player, &player->calls[turn->actor]);
  }
  if (turn->action->kind == TUTTI_ACTION_SEND)
    deliver (player, &player->messages[turn->action->meeting]);
  tutti_cast_finish (turn, player->clock.now);
}

static Going *
go (Player *player, TuttiTurn *turn, double seconds)
{
  Going *going = g_new (Going, 1);

  *going = (Going){ { .fire = on_end },
                    turn,
                    .in_player.data = going,
                    .in_program.data = going,
                    .left = seconds,
                    .since = player->clock.now,
                    .slowdown = 1 };
  g_queue_push_tail_link (&player->going, &going->in_player);
  tutti_clock_set (&player->clock, &going->end, player->clock.now + seconds);
  return going;
}

static void
start_call (Player *player, TuttiTurn *turn)
{
  TuttiTiming *timing = player->timings[turn->action->call];
  Going *going = go (player, turn, timing != NULL ? timing->alone.seconds : 0);

  if (timing == NULL)
    return;
  going->timing = timing;
  g_queue_push_tail_link (&player->calls[turn->actor], &going->in_program);
  retime_calls (player, &player->calls[turn->actor]);
}

static void
start_turn (TuttiTurn *turn, void *data)
{
  Player *player = data;
  const TuttiAction *action = turn->action;

  switch (action->kind) {
  case TUTTI_ACTION_DEVICE:
    go (player, turn, action->seconds / player->speeds[turn->actor]);
    break;
  case TUTTI_ACTION_RECV:
    player->messages[action->meeting].recv = turn;
    if (player->messages[action->meeting].has_arrived)
      go (player, turn, 0);
    break;
  case TUTTI_ACTION_SEND:
    player->messages[action->meeting].send = turn;
    start_call (player, turn);
    break;
  case TUTTI_ACTION_CALL:
    start_call (player, turn);
    break;
  default:
    go (player, turn, action->seconds);
  }
}

static gboolean
time_calls (Player *player, GError **error)
{
  for (size_t i = 0; player->times != NULL && i < player->workload->calls.length; i++) {
    if (tutti_workload_communicator_of (player->workload, (int) i)->size == 1)
      continue;
    player->timings[i] =
        tutti_times_get (player->times, &player->workload->calls.items[i].request, error);
    if (player->timings[i] == NULL)
      return FALSE;
    player->shortcuts |= TUTTI_ONE_RANK | player->timings[i]->alone.approximations;
  }
  return TRUE;
}

/* If nothing is exposed, the slowest call names the links. */
static TuttiLinkClass
find_limit (const Player *player, const double *on_path)
{
  double exposed[TUTTI_NO_LINK + 1] = { 0 }, longest[TUTTI_NO_LINK + 1] = { 0 };

  for (size_t i = 0; i < player->workload->calls.length; i++) {
    if (player->timings[i] == NULL)
      continue;

    const TuttiPrediction *alone = &player->timings[i]->alone;
    const TuttiLinkClass class = tutti_busiest_link (alone->link_use);
    exposed[class] += on_path[i];
    longest[class] = MAX (longest[class], alone->seconds);
  }
  return tutti_busiest_link (tutti_busiest_link (exposed) != TUTTI_NO_LINK ? exposed : longest);
}

static gboolean
run (Player *player, TuttiPlay *play, GError **error)
{
  g_autoptr (TuttiCast) cast =
      tutti_cast_new (player->workload, player->workload->n_programs, start_turn, player);

  tutti_cast_begin (cast);
  while (player->fault == NULL && !tutti_clock_is_idle (&player->clock))
    tutti_clock_fire (&player->clock);
  tutti_clock_clear (&player->clock);
  while (!g_queue_is_empty (&player->going))
    g_free (g_queue_pop_head_link (&player->going)->data);
  if (player->fault != NULL) {
    g_propagate_error (error, player->fault);
    return FALSE;
  }
  return tutti_cast_close (cast, &play->seconds, play->exposed, error);
}

gboolean
tutti_play_in_brief (const TuttiWorkload *workload, const TuttiCluster *cluster, TuttiTimes *times,
                     TuttiPlay *play, GError **error)
{
  const int n_ranks = workload->n_ranks / workload->n_programs;
  g_autofree TuttiTiming **timings = g_new0 (TuttiTiming *, workload->calls.length);
  g_autofree double *speeds = g_new (double, workload->n_programs);
  g_autofree GQueue *calls = g_new0 (GQueue, workload->n_programs);
  g_autofree Message *messages = g_new0 (Message, workload->meetings->len);
  Player player = { workload,         times,          .timings = timings,
                    .speeds = speeds, .calls = calls, .messages = messages };

  for (int i = 0; i < workload->n_programs; i++)
    speeds[i] = tutti_slowest_device (cluster, i * n_ranks, n_ranks);
  if (!time_calls (&player, error) || !run (&player, play, error))
    return FALSE;
  play->shortcuts = player.shortcuts;
  play->limit = find_limit (&player, play->exposed);
  return TRUE;
}
