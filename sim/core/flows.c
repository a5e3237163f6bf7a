#include "sim/core/flows.h"

#include "base/core/error.h"

#include <math.h>

/* Room for rounding in a resource's running sum. */
#define DEMAND_SLACK 1e-11

static gboolean
is_saturated (const TuttiResource *resource)
{
  return resource->demand > resource->capacity * (1 + DEMAND_SLACK);
}

static void
settle_within (TuttiFlows *flows, double seconds)
{
  const double now = flows->events->now;

  flows->deadline = MIN (flows->deadline, now + MAX (seconds, flows->patience * now));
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
  resource->demand += hop->flow->top_rate;
  resource->n_unsolved++;
  if (!is_saturated (resource))
    return;
  settle_within (flows, hop->flow->work / hop->flow->top_rate *
                            MIN (0.5, flows->slack * resource->demand / resource->capacity));
  if (!resource->is_joined) {
    resource->is_joined = TRUE;
    resource->next_joined = flows->first_joined;
    flows->first_joined = resource;
  }
}

static void
leave (TuttiHop *hop)
{
  TuttiResource *resource = hop->resource;

  *hop->leading_here = hop->next;
  if (hop->next != NULL)
    hop->next->leading_here = hop->leading_here;
  resource->demand = resource->first_hop != NULL ? resource->demand - hop->flow->top_rate : 0;
  resource->n_unsolved -= !hop->is_solved;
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

    if (!hop->is_solved && i != flow->narrowest && !is_saturated (resource))
      continue;
    resource->n_unsolved -= !hop->is_solved;
    hop->is_solved = TRUE;
    if (resource->in_solver == NULL)
      resource->in_solver = tutti_solver_add_link (solver, resource->capacity);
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

  if (flow->in_solver != NULL)
    settle_within (flow->flows, flow->flows->slack * (flow->flows->events->now - flow->start));
  leave_solver (flow);
  for (int i = 0; i < flow->n_hops; i++)
    leave (&flow->hops[i]);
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

void
tutti_flow_start (TuttiFlow *flow, double work)
{
  TuttiEventQueue *events = flow->flows->events;

  flow->work = work;
  flow->start = flow->since = events->now;
  flow->rate = flow->top_rate;
  for (int i = 0; i < flow->n_hops; i++)
    join (flow->flows, &flow->hops[i]);
  tutti_events_set (events, &flow->end, events->now + work / flow->rate);
}

static void
enter_saturated (TuttiFlows *flows)
{
  for (; flows->first_joined != NULL; flows->first_joined = flows->first_joined->next_joined) {
    TuttiResource *resource = flows->first_joined;

    resource->is_joined = FALSE;
    if (!is_saturated (resource))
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
  enter_saturated (flows);

  const char *failure = flows->needs_solving ? tutti_solver_solve (flows->solver, on_rate) : NULL;
  flows->needs_solving = FALSE;
  flows->settled = events->now;
  flows->deadline = INFINITY;
  return failure == NULL || tutti_fail (error, TUTTI_ERROR_SYSTEM, "SimGrid failed: %s", failure);
}
