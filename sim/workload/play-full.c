/* Every rank runs the schedule of every call, all on one world. */
#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "sim/predict/pass.h"
#include "sim/workload/cast.h"
#include "sim/workload/play-private.h"

#define MAX_TURNS 2e7

enum { MAX_RANKS = 4096 };

G_STATIC_ASSERT (TUTTI_MAX_ACTIONS <= TUTTI_MAX_CONTEXTS);

typedef struct {
  const TuttiWorkload *workload;
  const TuttiSetup *setup;
  TuttiWorld *world;
  TuttiCalls **calls;      /* for each call without blocks of its own, once it is needed */
  GHashTable *teams;       /* by communicator and sibling, or by a message's two ends */
  GHashTable *recipes;     /* by call, or its complement for its argument check, and sibling */
  GHashTable *running;     /* Running, by turn */
  GHashTable *first_end;   /* the turn that came first to a message, by meeting and place */
  TuttiPlayedCall *played; /* by meeting */
  GError *fault;
} Player;

typedef struct {
  TuttiSchedule *schedule, *check;
  TuttiRecipe *own_recipe;
  int n_tasks; /* that are not done */
} Running;

static void
free_running (void *data)
{
  Running *running = data;

  tutti_schedule_free (running->schedule);
  tutti_schedule_free (running->check);
  tutti_recipe_free (running->own_recipe);
  g_free (running);
}

static void *
key_of (int high, int low)
{
  return GSIZE_TO_POINTER ((gsize) (guint) high << 32 | (guint) low);
}

static void
on_done (TuttiWorld *world, void *data)
{
  TuttiTurn *turn = data;
  Player *player = tutti_cast_data (turn->cast);
  Running *running = g_hash_table_lookup (player->running, turn);

  if (running != NULL && --running->n_tasks > 0)
    return;
  g_hash_table_remove (player->running, turn);
  tutti_cast_finish (turn, tutti_world_now (world));
}

/* @check is the recipe of the argument check, or NULL. */
static void
run_call (Player *player, TuttiTurn *turn, TuttiRecipe *recipe, gboolean owns_recipe,
          const TuttiRecipe *check, const TuttiCall *call)
{
  Running *running = g_new (Running, 1);

  *running = (Running){ tutti_recipe_schedule (recipe, call),
                        .own_recipe = owns_recipe ? recipe : NULL, .n_tasks = 1 + (check != NULL) };
  g_hash_table_insert (player->running, turn, running);

  TuttiTask task = tutti_task_of (recipe, recipe->team, running->schedule, FALSE);
  task.context = turn->action->meeting;
  task.hash = &player->played[turn->action->meeting].hash;
  task.done = on_done;
  task.data = turn;
  if (check != NULL) {
    const TuttiCall checking = tutti_argcheck_call (call);
    running->check = tutti_recipe_schedule (check, &checking);

    const TuttiTask beside = tutti_task_argcheck (task, running->check);
    tutti_world_start (player->world, &beside);
  }
  tutti_world_start (player->world, &task);
}

static const TuttiTeam *
find_team (Player *player, int index, int device, int *sibling, int *rank)
{
  const TuttiCommunicator *communicator = &player->workload->communicators.items[index];
  const TuttiCluster *cluster = player->setup->cluster;

  *sibling = *rank = 0;
  if (communicator->ranks == NULL)
    tutti_shape_locate (communicator->shape, device, sibling, rank);
  while (communicator->ranks != NULL && communicator->ranks[*rank] != device)
    ++*rank;

  TuttiTeam *team = g_hash_table_lookup (player->teams, key_of (index, *sibling));
  if (team == NULL) {
    team = communicator->ranks != NULL
               ? tutti_team_new (cluster, communicator->ranks, communicator->size)
               : tutti_team_of_shape (cluster, communicator->shape, *sibling);
    g_hash_table_insert (player->teams, key_of (index, *sibling), team);
  }
  return team;
}

static gboolean
make_call (Player *player, int index, int rank, int n_ranks, TuttiCall *call)
{
  const TuttiWorkloadCall *own = &player->workload->calls.items[index];

  if (own->blocks != NULL) {
    *call = (TuttiCall){ own->request.op,
                         own->request.dtype,
                         own->request.redop,
                         rank,
                         n_ranks,
                         .in_place = own->request.in_place,
                         .sends = own->blocks,
                         .recvs = own->blocks + own->n_sends,
                         .n_sends = own->n_sends,
                         .n_recvs = own->n_recvs };
    return tutti_call_check (call, &player->fault);
  }
  if (player->calls[index] == NULL)
    player->calls[index] = tutti_calls_new (&own->request, n_ranks, &player->fault);
  if (player->calls[index] != NULL)
    *call = tutti_calls_get (player->calls[index], rank);
  return player->calls[index] != NULL;
}

static void
start_call (Player *player, TuttiTurn *turn)
{
  const int index = turn->action->call;
  int sibling, rank;
  const TuttiTeam *team = find_team (player, player->workload->calls.items[index].communicator,
                                     turn->actor, &sibling, &rank);
  TuttiRecipe *recipe = g_hash_table_lookup (player->recipes, key_of (index, sibling));
  TuttiCall call;

  if (!make_call (player, index, rank, team->size, &call))
    return;
  if (recipe == NULL) {
    recipe = tutti_setup_recipe (player->setup, team, &call, &player->fault);
    if (recipe == NULL)
      return;
    g_hash_table_insert (player->recipes, key_of (index, sibling), recipe);
    if (tutti_argcheck_applies (&call) && tutti_simulates_argcheck (recipe))
      g_hash_table_insert (player->recipes, key_of (~index, sibling),
                           tutti_argcheck_recipe (team, &call, &player->fault));
  }
  if (rank == 0 && sibling == 0) {
    TuttiPlayedCall *played = &player->played[turn->action->meeting];
    *played = tutti_played_call (index, recipe, played->hash);
  }
  run_call (player, turn, recipe, FALSE,
            g_hash_table_lookup (player->recipes, key_of (~index, sibling)), &call);
}

static void
note_end (Player *player, TuttiTurn *turn, int place)
{
  void *key = key_of ((int) turn->action->meeting, place);
  TuttiTurn *first = g_hash_table_lookup (player->first_end, key);

  if (first == NULL) {
    g_hash_table_insert (player->first_end, key, turn);
    return;
  }
  g_hash_table_remove (player->first_end, key);
  if (turn->action->kind == TUTTI_ACTION_SEND)
    tutti_cast_blame (first, turn);
}

/* A message's team is its sender and its receiver, which has the same place in its program. */
static void
start_message (Player *player, TuttiTurn *turn)
{
  const TuttiRequest *request = &player->workload->calls.items[turn->action->call].request;
  const int n_ranks = player->workload->n_ranks / player->workload->n_programs;
  const int place = turn->actor % n_ranks, peer = turn->action->peer * n_ranks + place;
  const gboolean sends = turn->action->kind == TUTTI_ACTION_SEND;
  const int ends[] = { sends ? turn->actor : peer, sends ? peer : turn->actor };
  const TuttiBlock block = { sends, 0, request->bytes / tutti_dtype_size (request->dtype) };
  const TuttiCall call = { TUTTI_SENDRECV,  request->dtype,  .rank = !sends,   .n_ranks = 2,
                           .sends = &block, .recvs = &block, .n_sends = sends, .n_recvs = !sends };
  TuttiTeam *team = g_hash_table_lookup (player->teams, key_of (~ends[0], ends[1]));

  if (team == NULL)
    g_hash_table_insert (player->teams, key_of (~ends[0], ends[1]),
                         team = tutti_team_new (player->setup->cluster, ends, 2));
  note_end (player, turn, place);

  TuttiRecipe *recipe = tutti_setup_recipe (player->setup, team, &call, &player->fault);
  if (recipe != NULL)
    run_call (player, turn, recipe, TRUE, NULL, &call);
}

static void
start_turn (TuttiTurn *turn, void *data)
{
  Player *player = data;
  const TuttiAction *action = turn->action;

  if (player->fault != NULL)
    return;
  if (action->kind == TUTTI_ACTION_CALL &&
      tutti_workload_communicator_of (player->workload, action->call)->size == 1)
    tutti_world_after (player->world, 0, on_done, turn);
  else if (action->kind == TUTTI_ACTION_CALL)
    start_call (player, turn);
  else if (tutti_action_communicates (action))
    start_message (player, turn);
  else if (action->kind == TUTTI_ACTION_DEVICE)
    tutti_world_after (player->world,
                       action->seconds /
                           tutti_slowest_device (player->setup->cluster, turn->actor, 1),
                       on_done, turn);
  else
    tutti_world_after (player->world, action->seconds, on_done, turn);
}

static void
list_played (const Player *player, GArray *calls)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i <= player->workload->meetings->len; i++) {
    const TuttiPlayedCall *call = &player->played[i];
    if (call->algo != NULL && g_hash_table_add (seen, GSIZE_TO_POINTER (call->hash + call->call)))
      g_array_append_val (calls, *call);
  }
}

static gboolean
run (Player *player, TuttiPlay *play, GError **error)
{
  const TuttiWorldOptions options = { .may_add_slack = TRUE };
  g_autoptr (TuttiCast) cast =
      tutti_cast_new (player->workload, player->workload->n_ranks, start_turn, player);
  g_autoptr (TuttiWorld) world = player->world = tutti_world_new (player->setup->cluster, &options);
  g_autoptr (GError) stall = NULL;
  TuttiOutcome outcome;

  tutti_cast_begin (cast);

  const gboolean ran = tutti_world_run (world, &outcome, &stall);
  /* A call that could not start also leaves its peers waiting, which is the lesser news. */
  if (player->fault != NULL || !ran) {
    g_propagate_error (error, player->fault != NULL ? player->fault : g_steal_pointer (&stall));
    return FALSE;
  }
  list_played (player, play->calls);
  play->limit = tutti_busiest_link (outcome.link_use);
  play->shortcuts = outcome.slack > 0 ? TUTTI_LATE_RATES : 0;
  return tutti_cast_close (cast, &play->seconds, play->exposed, error);
}

gboolean
tutti_play_in_full (const TuttiWorkload *workload, const TuttiSetup *setup, TuttiPlay *play,
                    GError **error)
{
  const double n_turns = (double) workload->n_actions * workload->n_ranks / workload->n_programs;

  if (workload->n_ranks > MAX_RANKS || n_turns > MAX_TURNS)
    return tutti_refuse (
        error,
        "this is too large to simulate rank by rank: %d ranks with %.0f computations and "
        "calls in all, and the limits are %d and %.0f million%s",
        workload->n_ranks, n_turns, MAX_RANKS, MAX_TURNS / 1e6,
        setup->fold == TUTTI_FOLD_OFF ? "; leave out --fold off" : "");

  g_autofree TuttiCalls **calls = g_new0 (TuttiCalls *, workload->calls.length);
  g_autoptr (GHashTable) teams =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_team_free);
  g_autoptr (GHashTable) recipes =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_recipe_free);
  g_autoptr (GHashTable) running = g_hash_table_new_full (NULL, NULL, NULL, free_running);
  g_autoptr (GHashTable) first_end = g_hash_table_new (NULL, NULL);
  g_autofree TuttiPlayedCall *played = g_new0 (TuttiPlayedCall, workload->meetings->len + 1);
  Player player = {
    workload, setup, NULL, calls, teams, recipes, running, first_end, played, NULL
  };
  const gboolean ran = run (&player, play, error);

  for (size_t i = 0; i < workload->calls.length; i++)
    tutti_calls_free (calls[i]);
  return ran;
}
