#include "sim/flows/flows.h"

#include "base/core/error.h"
#include "sim/flows/levels.h"

#include <math.h>

/* Room for rounding in a resource's running sum. */
#define DEMAND_ROUNDING 1e-11

static gboolean
may_limit (const TuttiResource *resource)
{
  return resource->level > 0 || resource->demand > resource->capacity * (1 + DEMAND_ROUNDING);
}

static void
settle_within (TuttiFlows *flows, double seconds)
{
  const double now = flows->events->now;

  flows->deadline = MIN (flows->deadline, now + seconds);
}

static void
join (TuttiFlows *flows, TuttiHop *hop)
{
  TuttiResource *resource = hop->resource;

  hop->is_solved = FALSE;
  hop->next = resource->first_hop;
  hop->leading_here = &resource->first_hop;
  if (hop->next != NULL)
    hop->next->leading_here = &hop->next;
  resource->first_hop = hop;
  resource->demand += hop->flow->share;
  resource->n_unsolved++;
  if (!may_limit (resource))
    return;
  settle_within (flows, hop->flow->work / hop->flow->share *
                            MIN (0.5, flows->slack * resource->demand / resource->capacity));
  tutti_flows_note_change (flows, resource);
}

static void
leave (TuttiHop *hop)
{
  TuttiResource *resource = hop->resource;

  *hop->leading_here = hop->next;
  if (hop->next != NULL)
    hop->next->leading_here = hop->leading_here;
  resource->demand = resource->first_hop != NULL ? resource->demand - hop->flow->share : 0;
  resource->n_unsolved -= !hop->is_solved;
  if (resource->level > 0)
    tutti_flows_note_change (hop->flow->flows, resource);
}

static void
leave_solver (TuttiFlow *flow)
{
  if (flow->in_solver == NULL)
    return;
  tutti_solver_remove_flow (flow->flows->solver, g_steal_pointer (&flow->in_solver));
  flow->flows->needs_solving = TRUE;
}

/* The narrowest resource goes in too, to hold the flow to its top rate. */
static void
enter_solver (TuttiFlow *flow)
{
  TuttiSolver *solver = flow->flows->solver;
  void *links[TUTTI_MAX_HOPS];
  int n_links = 0;

  for (int i = 0; i < flow->n_hops; i++) {
    TuttiHop *hop = &flow->hops[i];
    TuttiResource *resource = hop->resource;

    if (!hop->is_solved && i != flow->narrowest && !may_limit (resource))
      continue;
    resource->n_unsolved -= !hop->is_solved;
    hop->is_solved = TRUE;
    if (resource->in_solver == NULL) {
      resource->in_solver = tutti_solver_add_link (solver, resource->capacity);
      *tutti_list_push (flow->flows->solved) = resource;
    }
    links[n_links++] = resource->in_solver;
  }
  leave_solver (flow);
  flow->in_solver = tutti_solver_add_flow (solver, links, n_links, flow->weight, flow);
  flow->flows->needs_solving = TRUE;
}

static void
on_end (TuttiEvent *event)
{
  TuttiFlow *flow = TUTTI_OWNER (TuttiFlow, end, event);
  TuttiFlows *flows = flow->flows;
  gboolean frees_a_share = flow->in_solver != NULL;

  leave_solver (flow);
  for (int i = 0; i < flow->n_hops; i++) {
    frees_a_share |= flow->hops[i].resource->level > 0;
    leave (&flow->hops[i]);
  }
  if (frees_a_share)
    settle_within (flows, flows->slack * (flows->events->now - flow->start));
  flow->done (flow);
}

static void
on_rate (void *tag, double rate)
{
  TuttiFlow *flow = tag;
  TuttiEventQueue *events = flow->flows->events;

  flow->flows->n_rates_solved++;
  if (rate == flow->rate)
    return;

  /* A flow that started since the last settling has only been guessed at. */
  const double past_rate = flow->start > flow->flows->settled ? rate : flow->rate;
  flow->work = MAX (0, flow->work - past_rate * (events->now - flow->since));
  flow->since = events->now;
  flow->rate = rate;
  tutti_events_move (events, &flow->end, events->now + (flow->work > 0 ? flow->work / rate : 0));
}

void
tutti_flow_init (TuttiFlow *flow, TuttiFlows *flows, TuttiHop *hops, int n_hops,
                 void (*done) (TuttiFlow *flow))
{
  *flow = (TuttiFlow){
    .end.fire = on_end, .flows = flows, .done = done, .hops = hops, .n_hops = n_hops, .weight = 1
  };
  for (int i = 0; i < n_hops; i++) {
    hops[i].flow = flow;
    if (hops[i].resource->capacity < hops[flow->narrowest].resource->capacity)
      flow->narrowest = i;
  }
  flow->top_rate = hops[flow->narrowest].resource->capacity;
}

static double
allowed_rate (const TuttiFlow *flow)
{
  double rate = flow->top_rate;

  for (int i = 0; i < flow->n_hops; i++)
    if (flow->hops[i].resource->level > 0)
      rate = MIN (rate, flow->weight * flow->hops[i].resource->level);
  return rate;
}

void
tutti_flow_start (TuttiFlow *flow, double work)
{
  TuttiEventQueue *events = flow->flows->events;

  flow->work = work;
  flow->start = flow->since = events->now;
  flow->rate = flow->share = allowed_rate (flow);
  for (int i = 0; i < flow->n_hops; i++)
    join (flow->flows, &flow->hops[i]);
  tutti_events_set (events, &flow->end, events->now + work / flow->rate);
}

void
tutti_flow_set_work (TuttiFlow *flow, double work)
{
  TuttiEventQueue *events = flow->flows->events;

  flow->work = work;
  flow->since = events->now;
  tutti_events_move (events, &flow->end, events->now + (work > 0 ? work / flow->rate : 0));
}

static void
enter_saturated (TuttiFlows *flows)
{
  for (TuttiResource *resource; (resource = tutti_flows_take_change (flows)) != NULL;) {
    if (!may_limit (resource))
      continue;
    for (TuttiHop *hop = resource->first_hop; resource->n_unsolved > 0; hop = hop->next)
      if (!hop->is_solved)
        enter_solver (hop->flow);
  }
}

gboolean
tutti_flows_settle (TuttiFlows *flows, GError **error)
{
  const TuttiEventQueue *events = flows->events;

  if (!tutti_events_is_idle (events) && isfinite (flows->deadline) &&
      tutti_events_next (events) < flows->deadline)
    return TRUE;

  const char *failure = NULL;
  if (flows->slack > 0) {
    tutti_levels_solve (flows, on_rate);
  } else {
    enter_saturated (flows);
    failure = flows->needs_solving ? tutti_solver_solve (flows->solver, on_rate) : NULL;
  }
  flows->needs_solving = FALSE;
  flows->settled = events->now;
  flows->deadline = INFINITY;
  return failure == NULL || tutti_fail (error, TUTTI_ERROR_SYSTEM, "SimGrid failed: %s", failure);
}

/* The levels take over from the solver. Each flow's share is still its top rate, so a saturated
 * resource is over its capacity, and gets its level at the next settling. */
void
tutti_flows_add_slack (TuttiFlows *flows, double slack)
{
  flows->slack = MAX (flows->slack, slack);
  for (size_t i = 0; i < flows->solved.length; i++) {
    TuttiResource *resource = flows->solved.items[i];

    tutti_flows_note_change (flows, resource);
    for (TuttiHop *hop = resource->first_hop; hop != NULL; hop = hop->next)
      tutti_levels_note_share (hop->flow);
    flows->deadline = flows->events->now;
  }
  flows->solved.length = 0;
}

void
tutti_flows_clear (TuttiFlows *flows)
{
  g_clear_pointer (&flows->solver, tutti_solver_free);
  g_free (flows->solved.items);
  g_free (flows->reshared.items);
  g_free (flows->limits.items);
}
