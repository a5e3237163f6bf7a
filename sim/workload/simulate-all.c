/* Every rank runs the schedule of every call, all on one world. */
#include "sim/workload/simulate-all.h"

#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "sim/budgets.h"
#include "sim/predict/pass.h"
#include "sim/workload/replay-private.h"
#include "sim/workload/walker.h"

G_STATIC_ASSERT (TUTTI_MAX_ACTIONS <= TUTTI_MAX_CONTEXTS);

struct TuttiAllRanks {
  const TuttiWorkload *workload;
  const TuttiSetup *setup;
  const int *devices;
  TuttiWorld *world;
  TuttiWalker *walker;
  TuttiWorldFunc ended;
  void *data;
  TuttiCalls **calls;    /* for each call without blocks of its own, once it is needed */
  GHashTable *teams;     /* by communicator and sibling, or by a message's two ends */
  GHashTable *recipes;   /* by call, or its complement for its argument check, and sibling */
  GHashTable *rounds;    /* the members that have agreed on rounds, by call and sibling */
  GHashTable *active;    /* ActiveCall, by running action */
  GHashTable *first_end; /* the action that came first to a message, by rendezvous and place */
  TuttiReplayedCall *replayed; /* by rendezvous */
  TuttiErrorSources *sources;  /* by call */
  GError *fault;
};

typedef struct {
  TuttiSchedule *schedule, *check;
  TuttiRecipe *own_recipe;
  int n_tasks; /* that are not done */
} ActiveCall;

static void
free_active_call (void *data)
{
  ActiveCall *active = data;

  tutti_schedule_free (active->schedule);
  tutti_schedule_free (active->check);
  tutti_recipe_free (active->own_recipe);
  g_free (active);
}

static void *
key_of (int high, int low)
{
  return GSIZE_TO_POINTER ((gsize) (guint) high << 32 | (guint) low);
}

static void
on_done (TuttiWorld *world, void *data)
{
  TuttiRunningAction *running = data;
  TuttiAllRanks *sim = tutti_walker_data (running->walker);
  ActiveCall *active = g_hash_table_lookup (sim->active, running);

  const double overtime = tutti_walker_overtime (running, tutti_world_now (world));
  if (overtime > 0) {
    tutti_world_after (world, overtime, on_done, running);
    return;
  }
  if (active != NULL && --active->n_tasks > 0)
    return;
  g_hash_table_remove (sim->active, running);
  tutti_walker_finish (running, tutti_world_now (world));
  if (sim->ended != NULL && tutti_walker_is_done (sim->walker))
    tutti_world_after (world, 0, sim->ended, sim->data);
}

static void
add_hash (const TuttiRecipe *recipe, const TuttiCall *call, uint64_t *sum)
{
  g_autoptr (TuttiSchedule) schedule = tutti_recipe_schedule (recipe, call);
  uint64_t hash = 0;

  tutti_schedule_hash (schedule, &hash, NULL);
  *sum += hash;
}

/* @members have agreed on the rounds, or are NULL. */
static TuttiSchedule *
schedule_of (TuttiAllRanks *sim, const TuttiRecipe *recipe, const TuttiCall *call,
             const GArray *members)
{
  if (members != NULL)
    return tutti_lower_member (&g_array_index (members, TuttiRoundMember, call->rank), NULL);
  return tutti_recipe_is_lowered (recipe) ? tutti_lower (recipe, call, &sim->fault)
                                          : tutti_recipe_schedule (recipe, call);
}

/* @check is the recipe of the argument check, or NULL. */
static void
run_call (TuttiAllRanks *sim, TuttiRunningAction *running, TuttiRecipe *recipe,
          gboolean owns_recipe, const TuttiRecipe *check, const TuttiCall *call,
          const GArray *members)
{
  const gboolean times_check = check != NULL && tutti_simulates_argcheck (recipe);
  ActiveCall *active = g_new (ActiveCall, 1);

  *active = (ActiveCall){ schedule_of (sim, recipe, call, members),
                          .own_recipe = owns_recipe ? recipe : NULL, .n_tasks = 1 + times_check };
  g_hash_table_insert (sim->active, running, active);
  if (active->schedule == NULL)
    return;

  TuttiErrorSources *sources = &sim->sources[running->action->call];
  if (sources->seconds == 0)
    *sources = tutti_error_sources_estimate (recipe, call);

  TuttiSimTask task = tutti_sim_task_of (recipe, recipe->team, active->schedule, FALSE);
  task.context = running->action->rendezvous;
  task.hash = &sim->replayed[running->action->rendezvous].hash;
  task.done = on_done;
  task.data = running;

  const TuttiCall checking = check != NULL ? tutti_argcheck_call (call) : *call;
  if (times_check) {
    active->check = tutti_recipe_schedule (check, &checking);

    const TuttiSimTask beside = tutti_sim_task_argcheck (task, active->check);
    tutti_world_start (sim->world, &beside);
  } else if (check != NULL) {
    add_hash (check, &checking, task.hash);
  }
  if (task.is_lowered)
    add_hash (recipe, call, g_steal_pointer (&task.hash));
  tutti_world_start (sim->world, &task);
}

static int
device_of (const TuttiAllRanks *sim, int rank)
{
  return sim->devices != NULL ? sim->devices[rank] : rank;
}

static TuttiTeam *
make_team (const TuttiAllRanks *sim, const TuttiWorkloadGroup *communicator, int sibling)
{
  const TuttiShape shape = communicator->shape;
  g_autofree int *devices = g_new (int, communicator->size);

  for (int i = 0; i < communicator->size; i++)
    devices[i] =
        device_of (sim, communicator->ranks != NULL ? communicator->ranks[i]
                                                    : tutti_shape_device (shape, sibling, i));
  return tutti_team_new (sim->setup->cluster, devices, communicator->size);
}

static const TuttiTeam *
find_team (TuttiAllRanks *sim, int index, int device, int *sibling, int *rank)
{
  const TuttiWorkloadGroup *communicator = &sim->workload->communicators.items[index];

  *sibling = *rank = 0;
  if (communicator->ranks == NULL)
    tutti_shape_locate (communicator->shape, device, sibling, rank);
  while (communicator->ranks != NULL && communicator->ranks[*rank] != device)
    ++*rank;

  TuttiTeam *team = g_hash_table_lookup (sim->teams, key_of (index, *sibling));
  if (team == NULL)
    g_hash_table_insert (sim->teams, key_of (index, *sibling),
                         team = make_team (sim, communicator, *sibling));
  return team;
}

static gboolean
make_call (TuttiAllRanks *sim, int index, int rank, int n_ranks, TuttiCall *call)
{
  const TuttiWorkloadCall *own = &sim->workload->calls.items[index];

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
    return tutti_call_check (call, &sim->fault);
  }
  if (sim->calls[index] == NULL)
    sim->calls[index] = tutti_calls_new (&own->request, n_ranks, &sim->fault);
  if (sim->calls[index] != NULL)
    *call = tutti_calls_get (sim->calls[index], rank);
  return sim->calls[index] != NULL;
}

static void
start_call (TuttiAllRanks *sim, TuttiRunningAction *running)
{
  const int index = running->action->call;
  int sibling, rank;
  const TuttiTeam *team = find_team (sim, sim->workload->calls.items[index].communicator,
                                     running->rank, &sibling, &rank);
  TuttiRecipe *recipe = g_hash_table_lookup (sim->recipes, key_of (index, sibling));
  TuttiCall call = { 0 };

  if (!make_call (sim, index, rank, team->size, &call))
    return;
  if (recipe == NULL) {
    recipe = tutti_setup_recipe (sim->setup, team, &call, &sim->fault);
    if (recipe == NULL)
      return;
    g_hash_table_insert (sim->recipes, key_of (index, sibling), recipe);
    if (tutti_recipe_is_lowered (recipe) && sim->calls[index] != NULL) {
      GArray *members = tutti_rounds_of_team (recipe, team, sim->calls[index], &sim->fault);
      if (members == NULL)
        return;
      g_hash_table_insert (sim->rounds, key_of (index, sibling), members);
    }
    if (tutti_argcheck_applies (&call))
      g_hash_table_insert (sim->recipes, key_of (~index, sibling),
                           tutti_argcheck_recipe (team, &call, &sim->fault));
  }
  if (rank == 0 && sibling == 0) {
    TuttiReplayedCall *replayed = &sim->replayed[running->action->rendezvous];
    *replayed = tutti_replayed_call (index, recipe, replayed->hash);
  }
  run_call (sim, running, recipe, FALSE,
            g_hash_table_lookup (sim->recipes, key_of (~index, sibling)), &call,
            g_hash_table_lookup (sim->rounds, key_of (index, sibling)));
}

static void
note_end (TuttiAllRanks *sim, TuttiRunningAction *running, int place)
{
  void *key = key_of ((int) running->action->rendezvous, place);
  TuttiRunningAction *first = g_hash_table_lookup (sim->first_end, key);

  if (first == NULL) {
    g_hash_table_insert (sim->first_end, key, running);
    return;
  }
  g_hash_table_remove (sim->first_end, key);
  if (running->action->kind == TUTTI_ACTION_SEND)
    tutti_walker_blame (first, running);
}

/* A message's team is its sender and its receiver, which has the same place in its program. */
static void
start_message (TuttiAllRanks *sim, TuttiRunningAction *running)
{
  const int place = running->rank - sim->workload->stride *
                                        tutti_workload_program_of (sim->workload, running->rank);
  const int own = device_of (sim, running->rank);
  const int peer =
      device_of (sim, tutti_workload_peer_of (sim->workload, running->action, running->rank));
  const gboolean sends = running->action->kind == TUTTI_ACTION_SEND;
  const int ends[] = { sends ? own : peer, sends ? peer : own };
  const TuttiCall call =
      tutti_workload_message (sim->workload, running->action, &(TuttiBlock){ 0 });
  TuttiTeam *team = g_hash_table_lookup (sim->teams, key_of (~ends[0], ends[1]));

  if (team == NULL)
    g_hash_table_insert (sim->teams, key_of (~ends[0], ends[1]),
                         team = tutti_team_new (sim->setup->cluster, ends, 2));
  note_end (sim, running, place);

  TuttiRecipe *recipe = tutti_setup_recipe (sim->setup, team, &call, &sim->fault);
  if (recipe != NULL)
    run_call (sim, running, recipe, TRUE, NULL, &call, NULL);
}

static void
start_action (TuttiRunningAction *running, void *data)
{
  TuttiAllRanks *sim = data;
  const TuttiAction *action = running->action;

  if (sim->fault != NULL)
    return;
  if (action->kind == TUTTI_ACTION_CALL &&
      tutti_workload_communicator_of (sim->workload, action->call)->size == 1)
    tutti_world_after (sim->world, 0, on_done, running);
  else if (action->kind == TUTTI_ACTION_CALL)
    start_call (sim, running);
  else if (tutti_action_communicates (action))
    start_message (sim, running);
  else if (action->kind == TUTTI_ACTION_DEVICE)
    tutti_world_after (sim->world,
                       action->seconds / tutti_slowest_device (sim->setup->cluster,
                                                               device_of (sim, running->rank), 1),
                       on_done, running);
  else
    tutti_world_after (sim->world, action->seconds, on_done, running);
}

static void
list_replayed (const TuttiAllRanks *sim, GArray *calls)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i <= sim->workload->rendezvous->len; i++) {
    const TuttiReplayedCall *call = &sim->replayed[i];
    if (call->algo != NULL && g_hash_table_add (seen, GSIZE_TO_POINTER (call->hash + call->call)))
      g_array_append_val (calls, *call);
  }
}

TuttiAllRanks *
tutti_all_ranks_new (const TuttiWorkload *workload, const TuttiSetup *setup, const int *devices,
                     GError **error)
{
  const double n_actions = (double) workload->n_actions * workload->n_ranks / workload->n_programs;

  if (workload->n_ranks > TUTTI_MAX_REPLAYED_RANKS || n_actions > TUTTI_MAX_REPLAYED_ACTIONS)
    return tutti_refuse_null (
        error,
        "this is too large to simulate rank by rank: %d ranks with %.0f computations and "
        "calls in all, and the limits are %d and %.0f million%s",
        workload->n_ranks, n_actions, TUTTI_MAX_REPLAYED_RANKS, TUTTI_MAX_REPLAYED_ACTIONS / 1e6,
        setup->fold == TUTTI_FOLD_OFF ? "; leave folding on" : "");

  TuttiAllRanks *sim = g_new (TuttiAllRanks, 1);
  *sim = (TuttiAllRanks){
    workload,
    setup,
    devices,
    .calls = g_new0 (TuttiCalls *, workload->calls.length),
    .teams = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_team_free),
    .recipes = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_recipe_free),
    .rounds = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_array_unref),
    .active = g_hash_table_new_full (NULL, NULL, NULL, free_active_call),
    .first_end = g_hash_table_new (NULL, NULL),
    .replayed = g_new0 (TuttiReplayedCall, workload->rendezvous->len + 1),
    .sources = g_new0 (TuttiErrorSources, workload->calls.length + 1),
  };
  return sim;
}

void
tutti_all_ranks_free (TuttiAllRanks *sim)
{
  g_clear_pointer (&sim->walker, tutti_walker_free);
  g_hash_table_unref (sim->first_end);
  g_hash_table_unref (sim->active);
  g_hash_table_unref (sim->rounds);
  g_hash_table_unref (sim->recipes);
  g_hash_table_unref (sim->teams);
  for (size_t i = 0; i < sim->workload->calls.length; i++)
    tutti_calls_free (sim->calls[i]);
  g_clear_error (&sim->fault);
  g_free (sim->calls);
  g_free (sim->replayed);
  g_free (sim->sources);
  g_free (sim);
}

TuttiWorld *
tutti_all_ranks_world (const TuttiCluster *cluster)
{
  const TuttiWorldOptions options = { .may_add_slack = TRUE, .adds_slack_late = TRUE };

  return tutti_world_new (cluster, &options);
}

void
tutti_all_ranks_start (TuttiAllRanks *sim, TuttiWorld *world, TuttiWorldFunc ended, void *data)
{
  sim->world = world;
  sim->ended = ended;
  sim->data = data;
  g_clear_pointer (&sim->walker, tutti_walker_free);
  sim->walker = tutti_walker_new (sim->workload, sim->workload->n_ranks, start_action, sim);
  tutti_walker_begin (sim->walker, tutti_world_now (world));
}

/* A call that could not start also leaves its peers waiting, so its fault comes first. */
gboolean
tutti_all_ranks_check (TuttiAllRanks *sim, const GError *fault, GError **error)
{
  return tutti_propagate (error, g_steal_pointer (&sim->fault)) &&
         tutti_propagate (error, fault != NULL ? g_error_copy (fault) : NULL) &&
         tutti_walker_check (sim->walker, error);
}

gboolean
tutti_simulate_all_ranks (const TuttiWorkload *workload, const TuttiSetup *setup,
                          TuttiReplay *replay, GError **error)
{
  g_autoptr (TuttiAllRanks) sim = tutti_all_ranks_new (workload, setup, NULL, error);

  if (sim == NULL)
    return FALSE;

  g_autoptr (TuttiWorld) world = tutti_all_ranks_world (setup->cluster);
  g_autoptr (GError) deadlock = NULL;
  TuttiOutcome outcome;

  tutti_all_ranks_start (sim, world, NULL, NULL);
  tutti_world_run (world, &outcome, &deadlock);
  if (!tutti_all_ranks_check (sim, deadlock, error))
    return FALSE;
  list_replayed (sim, replay->calls);
  replay->sources = g_steal_pointer (&sim->sources);
  replay->spans = tutti_walker_spans (sim->walker);
  replay->limit = tutti_busiest_link (outcome.link_use);
  replay->shortcuts = outcome.slack > 0 ? TUTTI_LATE_RATES : 0;
  replay->seconds = tutti_walker_close (sim->walker, replay->exposed);
  return TRUE;
}
