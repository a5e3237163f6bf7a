#include "sim/core/world-private.h"

#include "base/core/error.h"
#include "sim/budgets.h"
#include "topologies/network/link.h"
#include "topologies/network/tiers.h"

#include <math.h>
#include <pthread.h>

/* Events this close, relative to the time, differ only by rounding and share one solving. */
#define INSTANT 1e-12

/* The solver recurses once for each link of a connected group, and a device brings only a few. */
enum { BASE_STACK = 8 << 20, STACK_PER_DEVICE = 2048, STACK_PER_LINK = 256 };

enum { OPS_A_REPORT = 1 << 15 };

typedef struct {
  TuttiEvent event;
  TuttiWorld *world;
  TuttiWorldFunc func;
  void *data;
} Timer;

TuttiWorld *
tutti_world_new (const TuttiCluster *cluster, const TuttiWorldOptions *options)
{
  TuttiWorld *world = g_new0 (TuttiWorld, 1);

  if (options != NULL)
    world->options = *options;
  world->flows = (TuttiFlows){ .events = &world->events,
                               .solver = tutti_solver_new (world->options.solver),
                               .slack = world->options.slack,
                               .deadline = INFINITY,
                               .settled = -1 };
  world->network = (TuttiNetwork){ .cluster = cluster,
                                   .flows = &world->flows,
                                   .arena = &world->arena,
                                   .arrived = tutti_transfer_arrived,
                                   .fault = &world->fault };
  if (world->options.fold != NULL && tutti_fold_count_moves (world->options.fold) > 1)
    world->network.router = tutti_fold_router_new (world->options.fold);
  world->devices = g_new0 (TuttiSimDevice, tutti_cluster_size (cluster));
  for (int i = 0; i < tutti_cluster_size (cluster); i++) {
    const TuttiDeviceSpeeds speeds = tutti_device_speeds (cluster, i);
    world->devices[i].reducer.capacity = speeds.reduce;
    world->devices[i].issuer.capacity = 1;
    world->devices[i].copier.capacity = speeds.copy;
  }
  return world;
}

void
tutti_world_free (TuttiWorld *world)
{
  if (world == NULL)
    return;
  while (!g_queue_is_empty (&world->active_tasks))
    tutti_active_task_free (g_queue_peek_head (&world->active_tasks));
  tutti_flows_clear (&world->flows);
  tutti_matching_clear (&world->unmatched);
  tutti_index_clear (&world->ring_members, NULL);
  tutti_network_clear (&world->network);
  tutti_events_clear (&world->events);
  tutti_arena_clear (&world->arena);
  g_clear_error (&world->fault);
  g_free (world->devices);
  g_free (world);
}

static void
on_timer (TuttiEvent *event)
{
  const Timer timer = *(Timer *) event;

  tutti_pool_give (&timer.world->timers, event);
  timer.func (timer.world, timer.data);
}

void
tutti_world_after (TuttiWorld *world, double seconds, TuttiWorldFunc func, void *data)
{
  Timer *timer = tutti_pool_take (&world->timers, &world->arena, sizeof *timer);

  *timer = (Timer){ { .fire = on_timer }, world, func, data };
  tutti_events_set (&world->events, &timer->event, world->events.now + seconds);
}

double
tutti_world_now (const TuttiWorld *world)
{
  return world->events.now;
}

/* Returns: the slack that the solving so far calls for. */
static double
needed_slack (const TuttiWorld *world)
{
  const double n_rates = (double) world->flows.n_rates_solved,
               n_ops = (double) world->outcome.n_ops;

  if (world->options.adds_slack_late)
    return n_rates > TUTTI_VERY_SLOW_RATES + TUTTI_VERY_SLOW_RATES_PER_OP * n_ops
               ? TUTTI_ADDED_SLACK
               : 0;
  if ((double) world->options.expected_ops <= TUTTI_ROUGH_BUDGET || n_rates == 0)
    return n_rates > TUTTI_SLOW_RATES + TUTTI_SLOW_RATES_PER_OP * n_ops ? TUTTI_ADDED_SLACK : 0;
  return n_rates > TUTTI_HUGE_RUN_RATES + TUTTI_SLOW_RATES_PER_OP * n_ops ? TUTTI_MAX_SLACK
                                                                          : TUTTI_MIN_SLACK;
}

static gboolean
add_slack_if_slow (TuttiWorld *world)
{
  if (!world->options.may_add_slack || world->flows.slack >= needed_slack (world) ||
      world->options.slack > 0)
    return TRUE;
  tutti_flows_add_slack (&world->flows, needed_slack (world));
  return tutti_flows_settle (&world->flows, &world->fault);
}

static gboolean
check_effort (const TuttiWorld *world, GError **error)
{
  const double n_rates = (double) world->flows.n_rates_solved;
  const double expected = (double) world->options.expected_ops;

  if (n_rates <= TUTTI_FREE_RATES || expected == 0 ||
      n_rates <= TUTTI_FREE_RATES + TUTTI_MAX_RATES * (double) world->outcome.n_ops / expected)
    return TRUE;
  return tutti_refuse (error, "this job is too large to simulate: too many transfers share links "
                              "and end at different times; use fewer ranks, or an algorithm with "
                              "fewer transfers at once");
}

static void
report_progress (TuttiWorld *world)
{
  const TuttiSimProgress *progress = &world->options.progress;
  const uint64_t n_ops = world->outcome.n_ops;

  if (progress->report == NULL || n_ops < world->n_ops_reported + OPS_A_REPORT)
    return;
  world->n_ops_reported = n_ops;
  progress->report (progress->data, MIN (1, (double) n_ops / (double) world->options.expected_ops));
}

static void
run_instants (TuttiWorld *world)
{
  const double limit = world->options.give_up_after;
  TuttiEventQueue *events = &world->events;

  while (!tutti_events_is_idle (events)) {
    const double start = tutti_events_next (events), end = start * (1 + INSTANT);

    if (limit > 0 && start > limit) {
      world->outcome.seconds = INFINITY;
      return;
    }
    if (!isfinite (end))
      g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                   "the job would never end; check the cluster's rates and costs");
    while (world->fault == NULL && !tutti_events_is_idle (events) &&
           tutti_events_next (events) <= end)
      tutti_events_fire (events);
    if (world->fault != NULL || !tutti_flows_settle (&world->flows, &world->fault) ||
        !check_effort (world, &world->fault) || !add_slack_if_slow (world))
      return;
    report_progress (world);
  }
  world->outcome.seconds = events->now;
  if (events->now > 0)
    tutti_network_use (&world->network, events->now, world->outcome.link_use,
                       world->options.explainer);
  tutti_world_explain_deadlock (world);
}

static void *
run_thread (void *data)
{
  TuttiWorld *world = data;

  run_instants (world);
  world->outcome.n_rates_solved = world->flows.n_rates_solved;
  world->outcome.slack = world->flows.slack;
  /* Taking flows out recurses too. */
  g_clear_pointer (&world->flows.solver, tutti_solver_free);
  return NULL;
}

static size_t
stack_bytes (const TuttiCluster *cluster)
{
  return BASE_STACK + (size_t) tutti_cluster_size (cluster) * STACK_PER_DEVICE +
         2 * tutti_fabric_count_links (cluster) * STACK_PER_LINK;
}

gboolean
tutti_world_run (TuttiWorld *world, TuttiOutcome *outcome, GError **error)
{
  pthread_attr_t attributes;
  pthread_t thread;

  pthread_attr_init (&attributes);
  pthread_attr_setstacksize (&attributes, stack_bytes (world->network.cluster));
  const int status = pthread_create (&thread, &attributes, run_thread, world);
  pthread_attr_destroy (&attributes);
  if (status != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot start the simulation's thread: %s",
                       g_strerror (status));
  pthread_join (thread, NULL);

  if (!tutti_propagate (error, g_steal_pointer (&world->fault)))
    return FALSE;
  *outcome = world->outcome;
  return TRUE;
}
