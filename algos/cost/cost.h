/* Quick estimates of time, by alpha-beta sums over a team's profiled links. They rank algorithms
 * for `auto` and the tuner; predictions come from the simulator. */
#pragma once

#include "topologies/groups/profile.h"

/* What loops in flight compete for: the classes of link, and then the device. */
enum { TUTTI_REDUCER = TUTTI_N_LINK_CLASSES, TUTTI_ISSUER, TUTTI_N_RESOURCES };

typedef struct {
  /* Where the work is done. */
  TuttiLevelProfile *profile;
  int level;
  TuttiLane lane;
  int rings;
  const TuttiCosts *device;
  /* The sums. */
  double seconds;                 /* from start to end, with nothing else going on */
  double turn;                    /* of that, the time until the next loop may follow */
  double busy[TUTTI_N_RESOURCES]; /* for how long it occupies each resource */
} TuttiCost;

/* @n rounds in which each member sends @bytes to the one @distance on, and folds in as much if
 * @reduces. With TUTTI_TO_ALL, @bytes is the sum over its peers. */
void tutti_cost_rounds (TuttiCost *cost, double n, int distance, double bytes, gboolean reduces);

/* The same for rounds that only a few members take part in, one after another as in a chain: they
 * take time but add no load. */
void tutti_cost_relays (TuttiCost *cost, double n, int distance, double bytes, gboolean reduces);

/* Returns: the time for which the busiest resource is occupied. */
double tutti_cost_bottleneck (const TuttiCost *cost);

/* Returns: the time of @n_loops such loops with @window in flight. */
double tutti_cost_of_loops (const TuttiCost *cost, double n_loops, int window);

/* Returns: @bytes at @rate, where a rate of 0 is free. */
static inline double
tutti_time_at (double bytes, double rate)
{
  return rate > 0 ? bytes / rate : 0;
}
