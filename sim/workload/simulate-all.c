/* Every rank runs the schedule of every call, all on one world. */
#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "sim/budgets.h"
#include "sim/predict/pass.h"
#include "sim/workload/replay-private.h"
#include "sim/workload/walker.h"

G_STATIC_ASSERT (TUTTI_MAX_ACTIONS <= TUTTI_MAX_CONTEXTS);

typedef struct {
  const TuttiWorkload *workload;
  const TuttiSetup *setup;
  TuttiWorld *world;
  TuttiCalls **calls;    /* for each call without blocks of its own, once it is needed */
  GHashTable *teams;     /* by communicator and sibling, or by a message's two ends */
  GHashTable *recipes;   /* by call, or its complement for its argument check, and sibling */
  GHashTable *rounds;    /* the members that have agreed on rounds, by call and sibling */
  GHashTable *active;    /* ActiveCall, by running action */
  GHashTable *first_end; /* the action that came first to a message, by rendezvous and place */
  TuttiReplayedCall *replayed; /* by rendezvous */
  TuttiErrorSources *sources;  /* by call */
  GError *fault;
} Simulation;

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
  Simulation *sim = tutti_walker_data (running->walker);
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
schedule_of (Simulation *sim, const TuttiRecipe *recipe, const TuttiCall *call,
             const GArray *members)
{
  if (members != NULL)
    return tutti_lower_member (&g_array_index (members, TuttiRoundMember, call->rank), NULL);
  return tutti_recipe_is_lowered (recipe) ? tutti_lower (recipe, call, &sim->fault)
                                          : tutti_recipe_schedule (recipe, call);
}

/* @check is the recipe of the argument check, or NULL. */
static void
run_call (Simulation *sim, TuttiRunningAction *running, TuttiRecipe *recipe, gboolean owns_recipe,
          const TuttiRecipe *check, const TuttiCall *call, const GArray *members)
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

static const TuttiTeam *
find_team (Simulation *sim, int index, int device, int *sibling, int *rank)
{
  const TuttiWorkloadGroup *communicator = &sim->workload->communicators.items[index];
  const TuttiCluster *cluster = sim->setup->cluster;

  *sibling = *rank = 0;
  if (communicator->ranks == NULL)
    tutti_shape_locate (communicator->shape, device, sibling, rank);
  while (communicator->ranks != NULL && communicator->ranks[*rank] != device)
    ++*rank;

  TuttiTeam *team = g_hash_table_lookup (sim->teams, key_of (index, *sibling));
  if (team == NULL) {
    team = communicator->ranks != NULL
               ? tutti_team_new (cluster, communicator->ranks, communicator->size)
               : tutti_team_of_shape (cluster, communicator->shape, *sibling);
    g_hash_table_insert (sim->teams, key_of (index, *sibling), team);
  }
  return team;
}

static gboolean
make_call (Simulation *sim, int index, int rank, int n_ranks, TuttiCall *call)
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
start_call (Simulation *sim, TuttiRunningAction *running)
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
note_end (Simulation *sim, TuttiRunningAction *running, int place)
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
start_message (Simulation *sim, TuttiRunningAction *running)
{
  const TuttiRequest *request = &sim->workload->calls.items[running->action->call].request;
  const int stride = sim->workload->stride;
  const int place =
      running->rank - stride * tutti_workload_program_of (sim->workload, running->rank);
  const int peer = running->action->peer * stride + place;
  const gboolean sends = running->action->kind == TUTTI_ACTION_SEND;
  const int ends[] = { sends ? running->rank : peer, sends ? peer : running->rank };
  const TuttiBlock block = { sends, 0, request->bytes / tutti_dtype_size (request->dtype) };
  const TuttiCall call = { TUTTI_SENDRECV,  request->dtype,  .rank = !sends,   .n_ranks = 2,
                           .sends = &block, .recvs = &block, .n_sends = sends, .n_recvs = !sends };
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
  Simulation *sim = data;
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
    tutti_world_after (
        sim->world, action->seconds / tutti_slowest_device (sim->setup->cluster, running->rank, 1),
        on_done, running);
  else
    tutti_world_after (sim->world, action->seconds, on_done, running);
}

static void
list_replayed (const Simulation *sim, GArray *calls)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i <= sim->workload->rendezvous->len; i++) {
    const TuttiReplayedCall *call = &sim->replayed[i];
    if (call->algo != NULL && g_hash_table_add (seen, GSIZE_TO_POINTER (call->hash + call->call)))
      g_array_append_val (calls, *call);
  }
}

static gboolean
run (Simulation *sim, TuttiReplay *replay, GError **error)
{
  const TuttiWorldOptions options = { .may_add_slack = TRUE, .adds_slack_late = TRUE };
  g_autoptr (TuttiWalker) walker =
      tutti_walker_new (sim->workload, sim->workload->n_ranks, start_action, sim);
  g_autoptr (TuttiWorld) world = sim->world = tutti_world_new (sim->setup->cluster, &options);
  g_autoptr (GError) deadlock = NULL;
  TuttiOutcome outcome;

  tutti_walker_begin (walker);

  const gboolean ran = tutti_world_run (world, &outcome, &deadlock);
  /* A call that could not start also leaves its peers waiting, so its fault comes first. */
  if (sim->fault != NULL || !ran)
    return tutti_propagate (error, sim->fault != NULL ? sim->fault : g_steal_pointer (&deadlock));
  list_replayed (sim, replay->calls);
  replay->spans = tutti_walker_spans (walker);
  replay->limit = tutti_busiest_link (outcome.link_use);
  replay->shortcuts = outcome.slack > 0 ? TUTTI_LATE_RATES : 0;
  return tutti_walker_close (walker, &replay->seconds, replay->exposed, error);
}

gboolean
tutti_simulate_all_ranks (const TuttiWorkload *workload, const TuttiSetup *setup,
                          TuttiReplay *replay, GError **error)
{
  const double n_actions = (double) workload->n_actions * workload->n_ranks / workload->n_programs;

  if (workload->n_ranks > TUTTI_MAX_REPLAYED_RANKS || n_actions > TUTTI_MAX_REPLAYED_ACTIONS)
    return tutti_refuse (
        error,
        "this is too large to simulate rank by rank: %d ranks with %.0f computations and "
        "calls in all, and the limits are %d and %.0f million%s",
        workload->n_ranks, n_actions, TUTTI_MAX_REPLAYED_RANKS, TUTTI_MAX_REPLAYED_ACTIONS / 1e6,
        setup->fold == TUTTI_FOLD_OFF ? "; leave folding on" : "");

  g_autofree TuttiCalls **calls = g_new0 (TuttiCalls *, workload->calls.length);
  g_autoptr (GHashTable) teams =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_team_free);
  g_autoptr (GHashTable) recipes =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_recipe_free);
  g_autoptr (GHashTable) rounds =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_array_unref);
  g_autoptr (GHashTable) active = g_hash_table_new_full (NULL, NULL, NULL, free_active_call);
  g_autoptr (GHashTable) first_end = g_hash_table_new (NULL, NULL);
  g_autofree TuttiReplayedCall *replayed =
      g_new0 (TuttiReplayedCall, workload->rendezvous->len + 1);
  replay->sources = g_new0 (TuttiErrorSources, workload->calls.length + 1);
  Simulation sim = { workload, setup,  NULL,      calls,    teams,           recipes,
                     rounds,   active, first_end, replayed, replay->sources, NULL };
  const gboolean ran = run (&sim, replay, error);

  for (size_t i = 0; i < workload->calls.length; i++)
    tutti_calls_free (calls[i]);
  return ran;
}
