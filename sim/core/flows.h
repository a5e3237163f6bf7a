/* Work that passes through shared resources at its max-min fair rate: bytes through links, or a
 * reduction through a device.
 *
 * A flow can go no faster than its narrowest resource. A resource is saturated if that much from
 * each of its flows would exceed it; any other limits nobody. So a flow that meets no saturated
 * resource runs at its top rate without the solver, and the solver is told of saturated resources
 * only. */
#pragma once

#include "sim/core/event-queue.h"
#include "sim/simgrid/solver.h"

typedef struct TuttiFlow TuttiFlow;
typedef struct TuttiHop TuttiHop;

/* Zero-initialise it, apart from the capacity. */
typedef struct TuttiResource {
  double capacity;       /* work a second */
  double demand;         /* the sum of its flows' top rates */
  double carried, bytes; /* by a link so far: the work, and the messages' own bytes */
  TuttiHop *first_hop;
  void *in_solver;
  int n_unsolved; /* hops that the solver has not been told of */
  gboolean is_joined;
  struct TuttiResource *next_joined;
} TuttiResource;

/* A flow's passage through one resource. Set @resource only. */
struct TuttiHop {
  TuttiResource *resource;
  TuttiFlow *flow;
  TuttiHop *next, **leading_here;
  gboolean is_solved;
};

typedef struct {
  TuttiEventQueue *events;
  TuttiSolver *solver;
  double slack;    /* the share of a flow's duration for which others may miss its start or end */
  double patience; /* the share of the time so far for which any change may be missed */
  double deadline; /* by when rates must be corrected; INFINITY if they are right */
  TuttiResource *first_joined; /* those that got a flow since the last settling */
  double settled;              /* when that was */
  gboolean needs_solving;
  uint64_t n_rates_solved;
} TuttiFlows;

struct TuttiFlow {
  TuttiEvent end;
  TuttiFlows *flows;
  void (*done) (TuttiFlow *flow);
  double top_rate, rate;
  double work, since; /* @work was left at the time @since */
  double start;
  void *in_solver;
  TuttiHop *hops;
  int n_hops, narrowest;
  int weight; /* it shares as this many equal flows do; 1 unless it is set before a start */
};

#define TUTTI_MAX_HOPS 1048

/* Borrows @hops, of which there is at least one. The flow can then be run any number of times. */
void tutti_flow_init (TuttiFlow *flow, TuttiFlows *flows, TuttiHop *hops, int n_hops,
                      void (*done) (TuttiFlow *flow));

/* Calls @done later, from an event, even if @work is 0. */
void tutti_flow_start (TuttiFlow *flow, double work);

/* Corrects the rates after flows have started and ended, unless that can wait until after the next
 * event. Call it before time moves on. */
gboolean tutti_flows_settle (TuttiFlows *flows, GError **error);
