/* One rank stands for each program. Its calls take the time that they were simulated to take, and
 * advance more slowly while others of the rank are under way. */
#include "sim/workload/simulate-representatives.h"

#include "base/core/error.h"
#include "sim/workload/replay-private.h"
#include "sim/workload/walker.h"

struct TuttiTimedAction {
  TuttiEvent end;
  TuttiRunningAction *running;
  GList in_simulation, in_program;
  /* For communication. */
  TuttiTiming *timing;
  double left, since, slowdown; /* @left seconds of its time alone were left at the time @since */
  double beside_own, least;     /* its slowdown by the rank's other calls, and from outside */
};

typedef struct {
  TuttiRunningAction *send, *recv;
  gboolean has_arrived;
  GSList *members; /* of a call across programs: those that wait for the others */
} Message;

struct TuttiRepresentatives {
  const TuttiWorkload *workload;
  TuttiTimes *times;
  TuttiEventQueue *events;
  TuttiCallWatcher watcher;
  TuttiWalker *walker;
  TuttiTiming **timings; /* for each call; NULL if it is free */
  double *speeds;        /* for each program */
  GQueue *calls;         /* for each program, those under way */
  GQueue timed;
  Message *messages; /* by rendezvous */
  unsigned shortcuts;
  GError *fault;
};

static double
find_slowdown (TuttiRepresentatives *sim, const TuttiTimedAction *timed, const GQueue *calls)
{
  double slowdown = 1;

  for (const GList *link = calls->head; link != NULL && sim->fault == NULL; link = link->next) {
    const TuttiTimedAction *other = link->data;
    const TuttiSlowdown *beside =
        other != timed ? tutti_timing_beside (timed->timing, other->timing, &sim->fault) : NULL;
    if (beside != NULL) {
      slowdown += beside->factor - 1;
      sim->shortcuts |= beside->shortcuts;
    }
  }
  return slowdown;
}

static void
retime (TuttiRepresentatives *sim, TuttiTimedAction *timed)
{
  const double now = sim->events->now;

  timed->left = MAX (timed->left - (now - timed->since) / timed->slowdown, 0);
  timed->since = now;
  timed->slowdown = MAX (timed->beside_own, timed->least);
  tutti_events_move (sim->events, &timed->end, now + timed->left * timed->slowdown);
}

static void
retime_calls (TuttiRepresentatives *sim, const GQueue *calls)
{
  for (const GList *link = calls->head; link != NULL; link = link->next) {
    TuttiTimedAction *timed = link->data;
    timed->beside_own = find_slowdown (sim, timed, calls);
    retime (sim, timed);
  }
}

void
tutti_timed_action_slow (TuttiTimedAction *call, double slowdown)
{
  if (slowdown == call->least)
    return;
  call->least = slowdown;
  retime (tutti_walker_data (call->running->walker), call);
}

static TuttiTimedAction *start_timed (TuttiRepresentatives *sim, TuttiRunningAction *running,
                                      double seconds);

static void
deliver (TuttiRepresentatives *sim, Message *message)
{
  message->has_arrived = TRUE;
  if (message->recv == NULL)
    return;
  if (message->recv->started <= message->send->started)
    tutti_walker_blame (message->recv, message->send);
  start_timed (sim, message->recv, 0);
}

static void
on_end (TuttiEvent *event)
{
  TuttiTimedAction *timed = TUTTI_OWNER (TuttiTimedAction, end, event);
  TuttiRunningAction *running = timed->running;
  TuttiRepresentatives *sim = tutti_walker_data (running->walker);
  const double overtime = tutti_walker_overtime (running, sim->events->now);

  if (overtime > 0) {
    tutti_events_set (sim->events, event, sim->events->now + overtime);
    return;
  }
  g_queue_unlink (&sim->timed, &timed->in_simulation);
  if (timed->timing != NULL) {
    g_queue_unlink (&sim->calls[running->rank], &timed->in_program);
    retime_calls (sim, &sim->calls[running->rank]);
    if (sim->watcher.ended != NULL)
      sim->watcher.ended (timed, sim->watcher.data);
  }
  if (running->action->kind == TUTTI_ACTION_SEND)
    deliver (sim, &sim->messages[running->action->rendezvous]);
  g_free (timed);
  tutti_walker_finish (running, sim->events->now);
  if (sim->watcher.all_ended != NULL && tutti_walker_is_done (sim->walker))
    sim->watcher.all_ended (sim->watcher.data);
}

static TuttiTimedAction *
start_timed (TuttiRepresentatives *sim, TuttiRunningAction *running, double seconds)
{
  TuttiTimedAction *timed = g_new (TuttiTimedAction, 1);

  *timed = (TuttiTimedAction){ { .fire = on_end },
                               running,
                               .in_simulation.data = timed,
                               .in_program.data = timed,
                               .left = seconds,
                               .since = sim->events->now,
                               .slowdown = 1 };
  g_queue_push_tail_link (&sim->timed, &timed->in_simulation);
  tutti_events_set (sim->events, &timed->end, sim->events->now + seconds);
  return timed;
}

static void
start_call (TuttiRepresentatives *sim, TuttiRunningAction *running)
{
  TuttiTiming *timing = sim->timings[running->action->call];
  TuttiTimedAction *timed =
      start_timed (sim, running,
                   timing != NULL ? timing->alone.seconds * (1.0 + running->action->n_repeats) : 0);

  if (timing == NULL)
    return;
  timed->timing = timing;
  g_queue_push_tail_link (&sim->calls[running->rank], &timed->in_program);
  retime_calls (sim, &sim->calls[running->rank]);
  if (sim->watcher.started != NULL)
    sim->watcher.started (timed, running->rank, running->action, sim->watcher.data);
}

/* A call across programs starts when the last of them has come. */
static void
join_call (TuttiRepresentatives *sim, TuttiRunningAction *running)
{
  const TuttiWorkloadGroup *communicator =
      tutti_workload_communicator_of (sim->workload, running->action->call);
  GSList **members = &sim->messages[running->action->rendezvous].members;

  if (communicator->ranks != NULL || communicator->n_programs == 0) {
    start_call (sim, running);
    return;
  }
  *members = g_slist_prepend (*members, running);
  if ((int) g_slist_length (*members) < communicator->n_programs)
    return;
  for (; *members != NULL; *members = g_slist_delete_link (*members, *members)) {
    TuttiRunningAction *member = (*members)->data;
    tutti_walker_blame (member, running);
    start_call (sim, member);
  }
}

static void
start_action (TuttiRunningAction *running, void *data)
{
  TuttiRepresentatives *sim = data;
  const TuttiAction *action = running->action;

  switch (action->kind) {
  case TUTTI_ACTION_DEVICE:
    start_timed (sim, running, action->seconds / sim->speeds[running->rank]);
    break;
  case TUTTI_ACTION_RECV:
    sim->messages[action->rendezvous].recv = running;
    if (sim->messages[action->rendezvous].has_arrived)
      start_timed (sim, running, 0);
    break;
  case TUTTI_ACTION_SEND:
    sim->messages[action->rendezvous].send = running;
    start_call (sim, running);
    break;
  case TUTTI_ACTION_CALL:
    join_call (sim, running);
    break;
  default:
    start_timed (sim, running, action->seconds);
  }
}

static gboolean
time_calls (TuttiRepresentatives *sim, GError **error)
{
  for (size_t i = 0; sim->times != NULL && i < sim->workload->calls.length; i++) {
    if (tutti_workload_communicator_of (sim->workload, (int) i)->size == 1)
      continue;
    sim->timings[i] = tutti_times_get (sim->times, &sim->workload->calls.items[i].request, error);
    if (sim->timings[i] == NULL)
      return FALSE;
    sim->shortcuts |= TUTTI_ONE_RANK | sim->timings[i]->alone.approximations;
  }
  return TRUE;
}

/* If nothing is exposed, the slowest call names the links. */
static TuttiLinkClass
find_limit (const TuttiRepresentatives *sim, const double *on_path)
{
  double exposed[TUTTI_NO_LINK + 1] = { 0 }, longest[TUTTI_NO_LINK + 1] = { 0 };

  for (size_t i = 0; i < sim->workload->calls.length; i++) {
    if (sim->timings[i] == NULL)
      continue;

    const TuttiPrediction *alone = &sim->timings[i]->alone;
    const TuttiLinkClass class = tutti_busiest_link (alone->link_use);
    exposed[class] += on_path[i];
    longest[class] = MAX (longest[class], alone->seconds);
  }
  return tutti_busiest_link (tutti_busiest_link (exposed) != TUTTI_NO_LINK ? exposed : longest);
}

TuttiRepresentatives *
tutti_representatives_new (const TuttiWorkload *workload, const TuttiCluster *cluster,
                           TuttiTimes *times, TuttiEventQueue *events,
                           const TuttiCallWatcher *watcher, GError **error)
{
  g_autoptr (TuttiRepresentatives) sim = g_new (TuttiRepresentatives, 1);

  *sim = (TuttiRepresentatives){ workload,
                                 times,
                                 events,
                                 watcher != NULL ? *watcher : (TuttiCallWatcher){ 0 },
                                 .timings = g_new0 (TuttiTiming *, workload->calls.length),
                                 .speeds = g_new (double, workload->n_programs),
                                 .calls = g_new0 (GQueue, workload->n_programs),
                                 .messages = g_new0 (Message, workload->rendezvous->len) };
  for (int i = 0; i < workload->n_programs; i++)
    sim->speeds[i] = tutti_slowest_of_program (workload, cluster, i);
  return time_calls (sim, error) ? g_steal_pointer (&sim) : NULL;
}

void
tutti_representatives_free (TuttiRepresentatives *sim)
{
  while (!g_queue_is_empty (&sim->timed))
    g_free (g_queue_pop_head_link (&sim->timed)->data);
  for (guint i = 0; i < sim->workload->rendezvous->len; i++)
    g_slist_free (sim->messages[i].members);
  g_clear_pointer (&sim->walker, tutti_walker_free);
  g_clear_error (&sim->fault);
  g_free (sim->timings);
  g_free (sim->speeds);
  g_free (sim->calls);
  g_free (sim->messages);
  g_free (sim);
}

void
tutti_representatives_start (TuttiRepresentatives *sim)
{
  for (guint i = 0; i < sim->workload->rendezvous->len; i++)
    sim->messages[i] = (Message){ 0 };
  g_clear_pointer (&sim->walker, tutti_walker_free);
  sim->walker = tutti_walker_new (sim->workload, sim->workload->n_programs, start_action, sim);
  tutti_walker_begin (sim->walker, sim->events->now);
}

gboolean
tutti_representatives_check (TuttiRepresentatives *sim, gboolean was_stopped, unsigned *shortcuts,
                             GError **error)
{
  *shortcuts |= sim->shortcuts;
  return tutti_propagate (error, g_steal_pointer (&sim->fault)) &&
         (was_stopped || tutti_walker_check (sim->walker, error));
}

gboolean
tutti_simulate_representatives (const TuttiWorkload *workload, const TuttiCluster *cluster,
                                TuttiTimes *times, TuttiReplay *replay, GError **error)
{
  TuttiEventQueue events = { 0 };
  g_autoptr (TuttiRepresentatives) sim =
      tutti_representatives_new (workload, cluster, times, &events, NULL, error);

  if (sim == NULL)
    return FALSE;
  tutti_representatives_start (sim);
  while (sim->fault == NULL && !tutti_events_is_idle (&events))
    tutti_events_fire (&events);
  tutti_events_clear (&events);
  if (!tutti_representatives_check (sim, FALSE, &replay->shortcuts, error))
    return FALSE;
  replay->spans = tutti_walker_spans (sim->walker);
  replay->seconds = tutti_walker_close (sim->walker, replay->exposed);
  replay->limit = find_limit (sim, replay->exposed);
  return TRUE;
}
