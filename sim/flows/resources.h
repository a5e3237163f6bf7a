/* Flows, and the resources that they share. */
#pragma once

#include "sim/flows/event-queue.h"
#include "sim/simgrid/solver.h"

typedef struct TuttiFlow TuttiFlow;
typedef struct TuttiHop TuttiHop;

/* Zero-initialise it, apart from the capacity. */
typedef struct TuttiResource {
  double capacity;       /* work a second */
  double demand;         /* the sum of its flows' shares */
  double level;          /* as in levels.h; 0 if it is not full */
  double carried, bytes; /* by a link so far: the work, and the messages' own bytes */
  TuttiHop *first_hop;
  void *in_solver;
  int n_unsolved; /* hops that the solver has not been told of */
  gboolean has_changed;
  struct TuttiResource *next_changed;
} TuttiResource;

/* A flow's passage through one resource. Set @resource only. */
struct TuttiHop {
  TuttiResource *resource;
  TuttiFlow *flow;
  TuttiHop *next, **leading_here;
  gboolean is_solved;
};

/* The highest level that a flow can use. */
typedef struct {
  double level, weight;
} TuttiLimit;

typedef struct {
  TuttiEventQueue *events;
  TuttiSolver *solver;
  double slack;    /* the share of a flow's duration for which others may miss its start or end */
  double deadline; /* by when rates must be corrected; INFINITY if they are right */
  TuttiResource *first_changed, *last_changed; /* since the last settling */
  double settled;                              /* when that was */
  gboolean needs_solving;
  uint64_t n_rates_solved;
  TUTTI_LIST (void *) solved;   /* all resources that the solver has been told of */
  TUTTI_LIST (void *) reshared; /* flows; these two are the levels' working space */
  TUTTI_LIST (TuttiLimit) limits;
} TuttiFlows;

struct TuttiFlow {
  TuttiEvent end;
  TuttiFlows *flows;
  void (*done) (TuttiFlow *flow);
  double top_rate, rate;
  double share;       /* what the levels give it; without slack, its top rate */
  double work, since; /* @work was left at the time @since */
  double start;
  void *in_solver;
  TuttiHop *hops;
  int n_hops, narrowest;
  int weight; /* it shares as this many equal flows do; 1 unless it is set before a start */
  gboolean has_new_share;
};

static inline void
tutti_flows_note_change (TuttiFlows *flows, TuttiResource *resource)
{
  if (resource->has_changed)
    return;
  resource->has_changed = TRUE;
  resource->next_changed = NULL;
  *(flows->first_changed != NULL ? &flows->last_changed->next_changed : &flows->first_changed) =
      resource;
  flows->last_changed = resource;
}

/* Returns: the resource that changed first, or NULL. */
static inline TuttiResource *
tutti_flows_take_change (TuttiFlows *flows)
{
  TuttiResource *resource = flows->first_changed;

  if (resource != NULL) {
    flows->first_changed = resource->next_changed;
    resource->has_changed = FALSE;
  }
  return resource;
}
