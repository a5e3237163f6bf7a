#include "sim/flows/levels.h"

#include <math.h>

/* The flows of a full resource may miss its capacity by this share of the slack. */
#define TOLERANCE 0.2

static gboolean
is_out_of_level (const TuttiFlows *flows, const TuttiResource *resource)
{
  const double excess = resource->demand - resource->capacity;

  return (resource->level > 0 ? fabs (excess) : excess) >
         TOLERANCE * flows->slack * resource->capacity;
}

/* Returns: what the rest of its way allows the flow of @own. A folded way may pass a resource
 * twice. */
static TuttiLimit
limit_elsewhere (const TuttiHop *own)
{
  const TuttiFlow *flow = own->flow;
  double level = flow->top_rate / flow->weight;

  for (const TuttiHop *hop = flow->hops; hop < flow->hops + flow->n_hops; hop++)
    if (hop->resource != own->resource && hop->resource->level > 0)
      level = MIN (level, hop->resource->level);
  return (TuttiLimit){ level, flow->weight };
}

/* Returns: the level at which flows with these limits fill @capacity, or 0 if they cannot. */
static double
fill (double capacity, const TuttiLimit *limits, size_t n_flows)
{
  for (double level = 0, last_rising = 0;;) {
    double rising = 0, used = 0;

    for (const TuttiLimit *limit = limits; limit < limits + n_flows; limit++) {
      rising += limit->level < level ? 0 : limit->weight;
      used += limit->level < level ? limit->level * limit->weight : 0;
    }
    if (rising == 0)
      return 0;
    if (rising == last_rising)
      return level;
    level = MAX (level, (capacity - used) / rising);
    last_rising = rising;
  }
}

void
tutti_levels_note_share (TuttiFlow *flow)
{
  if (!flow->has_new_share)
    *tutti_list_push (flow->flows->reshared) = flow;
  flow->has_new_share = TRUE;
}

static void
set_share (TuttiFlows *flows, const TuttiHop *own, double share)
{
  TuttiFlow *flow = own->flow;
  const double added = share - flow->share;

  if (added == 0)
    return;
  flow->share = share;
  tutti_levels_note_share (flow);
  for (const TuttiHop *hop = flow->hops; hop < flow->hops + flow->n_hops; hop++) {
    hop->resource->demand += added;
    if (hop != own && is_out_of_level (flows, hop->resource))
      tutti_flows_note_change (flows, hop->resource);
  }
}

static void
level_out (TuttiFlows *flows, TuttiResource *resource)
{
  size_t i = 0;

  flows->limits.length = 0;
  for (const TuttiHop *hop = resource->first_hop; hop != NULL; hop = hop->next)
    *tutti_list_push (flows->limits) = limit_elsewhere (hop);

  const TuttiLimit *limits = flows->limits.items;
  const double level = fill (resource->capacity, limits, flows->limits.length);
  resource->level = level;
  for (const TuttiHop *hop = resource->first_hop; hop != NULL; hop = hop->next, i++)
    set_share (flows, hop,
               limits[i].weight * (level > 0 ? MIN (level, limits[i].level) : limits[i].level));
}

void
tutti_levels_solve (TuttiFlows *flows, TuttiRateFunc report)
{
  for (TuttiResource *resource; (resource = tutti_flows_take_change (flows)) != NULL;)
    if (is_out_of_level (flows, resource))
      level_out (flows, resource);
  for (size_t i = 0; i < flows->reshared.length; i++) {
    TuttiFlow *flow = flows->reshared.items[i];
    flow->has_new_share = FALSE;
    report (flow, flow->share);
  }
  flows->reshared.length = 0;
}
