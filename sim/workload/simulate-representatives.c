/* One rank stands for each program. Its calls take the time that they were simulated to take, and
 * advance more slowly while others of the rank are under way. */
#include "base/core/error.h"
#include "sim/flows/event-queue.h"
#include "sim/workload/replay-private.h"
#include "sim/workload/walker.h"

typedef struct {
  TuttiEvent end;
  TuttiRunningAction *running;
  GList in_simulation, in_program;
  /* For communication. */
  TuttiTiming *timing;
  double left, since, slowdown; /* @left seconds of its time alone were left at the time @since */
} TimedAction;

typedef struct {
  TuttiRunningAction *send, *recv;
  gboolean has_arrived;
  GSList *members; /* of a call across programs: those that wait for the others */
} Message;

typedef struct {
  const TuttiWorkload *workload;
  TuttiTimes *times;
  TuttiEventQueue events;
  TuttiTiming **timings; /* for each call; NULL if it is free */
  double *speeds;        /* for each program */
  GQueue *calls;         /* for each program, those under way */
  GQueue timed;
  Message *messages; /* by rendezvous */
  unsigned shortcuts;
  GError *fault;
} Simulation;

static double
find_slowdown (Simulation *sim, const TimedAction *timed, const GQueue *calls)
{
  double slowdown = 1;

  for (const GList *link = calls->head; link != NULL && sim->fault == NULL; link = link->next) {
    const TimedAction *other = link->data;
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
retime_calls (Simulation *sim, const GQueue *calls)
{
  const double now = sim->events.now;

  for (const GList *link = calls->head; link != NULL; link = link->next) {
    TimedAction *timed = link->data;
    timed->left = MAX (timed->left - (now - timed->since) / timed->slowdown, 0);
    timed->since = now;
    timed->slowdown = find_slowdown (sim, timed, calls);
    tutti_events_move (&sim->events, &timed->end, now + timed->left * timed->slowdown);
  }
}

static TimedAction *start_timed (Simulation *sim, TuttiRunningAction *running, double seconds);

static void
deliver (Simulation *sim, Message *message)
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
  TimedAction *timed = TUTTI_OWNER (TimedAction, end, event);
  TuttiRunningAction *running = timed->running;
  Simulation *sim = tutti_walker_data (running->walker);
  const double overtime = tutti_walker_overtime (running, sim->events.now);

  if (overtime > 0) {
    tutti_events_set (&sim->events, event, sim->events.now + overtime);
    return;
  }
  g_queue_unlink (&sim->timed, &timed->in_simulation);
  if (timed->timing != NULL) {
    g_queue_unlink (&sim->calls[running->rank], &timed->in_program);
    retime_calls (sim, &sim->calls[running->rank]);
  }
  if (running->action->kind == TUTTI_ACTION_SEND)
    deliver (sim, &sim->messages[running->action->rendezvous]);
  g_free (timed);
  tutti_walker_finish (running, sim->events.now);
}

static TimedAction *
start_timed (Simulation *sim, TuttiRunningAction *running, double seconds)
{
  TimedAction *timed = g_new (TimedAction, 1);

  *timed = (TimedAction){ { .fire = on_end },
                          running,
                          .in_simulation.data = timed,
                          .in_program.data = timed,
                          .left = seconds,
                          .since = sim->events.now,
                          .slowdown = 1 };
  g_queue_push_tail_link (&sim->timed, &timed->in_simulation);
  tutti_events_set (&sim->events, &timed->end, sim->events.now + seconds);
  return timed;
}

static void
start_call (Simulation *sim, TuttiRunningAction *running)
{
  TuttiTiming *timing = sim->timings[running->action->call];
  TimedAction *timed =
      start_timed (sim, running,
                   timing != NULL ? timing->alone.seconds * (1.0 + running->action->n_repeats) : 0);

  if (timing == NULL)
    return;
  timed->timing = timing;
  g_queue_push_tail_link (&sim->calls[running->rank], &timed->in_program);
  retime_calls (sim, &sim->calls[running->rank]);
}

/* A call across programs starts when the last of them has come. */
static void
join_call (Simulation *sim, TuttiRunningAction *running)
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
  Simulation *sim = data;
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
time_calls (Simulation *sim, GError **error)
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
find_limit (const Simulation *sim, const double *on_path)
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

static gboolean
run (Simulation *sim, TuttiReplay *replay, GError **error)
{
  g_autoptr (TuttiWalker) walker =
      tutti_walker_new (sim->workload, sim->workload->n_programs, start_action, sim);

  tutti_walker_begin (walker);
  while (sim->fault == NULL && !tutti_events_is_idle (&sim->events))
    tutti_events_fire (&sim->events);
  tutti_events_clear (&sim->events);
  while (!g_queue_is_empty (&sim->timed))
    g_free (g_queue_pop_head_link (&sim->timed)->data);
  for (guint i = 0; i < sim->workload->rendezvous->len; i++)
    g_slist_free (sim->messages[i].members);
  replay->spans = tutti_walker_spans (walker);
  return tutti_propagate (error, sim->fault) &&
         tutti_walker_close (walker, &replay->seconds, replay->exposed, error);
}

gboolean
tutti_simulate_representatives (const TuttiWorkload *workload, const TuttiCluster *cluster,
                                TuttiTimes *times, TuttiReplay *replay, GError **error)
{
  g_autofree TuttiTiming **timings = g_new0 (TuttiTiming *, workload->calls.length);
  g_autofree double *speeds = g_new (double, workload->n_programs);
  g_autofree GQueue *calls = g_new0 (GQueue, workload->n_programs);
  g_autofree Message *messages = g_new0 (Message, workload->rendezvous->len);
  Simulation sim = { workload,         times,          .timings = timings,
                     .speeds = speeds, .calls = calls, .messages = messages };

  for (int i = 0; i < workload->n_programs; i++)
    speeds[i] = tutti_slowest_of_program (workload, cluster, i);
  if (!time_calls (&sim, error) || !run (&sim, replay, error))
    return FALSE;
  replay->shortcuts = sim.shortcuts;
  replay->limit = find_limit (&sim, replay->exposed);
  return TRUE;
}
