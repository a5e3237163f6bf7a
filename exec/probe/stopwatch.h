/* Times traffic through the engine. All ranks make the same calls and get the same answers, so they
 * decide alike. After a failure nothing more is run and every time is one second; the failure comes
 * out of tutti_stopwatch_check(). */
#pragma once

#include "exec/bench/timing.h"
#include "exec/engine/engine.h"
#include "exec/probe/traffic.h"
#include "topologies/groups/team.h"

typedef struct TuttiStopwatch TuttiStopwatch;

/* Borrows @team, of all the engine's ranks. This rank can spare @memory bytes. */
TuttiStopwatch *tutti_stopwatch_new (TuttiEngine *engine, const TuttiTeam *team, double timeout,
                                     uint64_t memory, GError **error);
void tutti_stopwatch_free (TuttiStopwatch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiStopwatch, tutti_stopwatch_free)

/* Waits for all ranks. */
gboolean tutti_stopwatch_check (TuttiStopwatch *watch, GError **error);

/* Returns: the largest extent of traffic, a power of two. */
uint64_t tutti_stopwatch_capacity (const TuttiStopwatch *watch);

/* Returns: the least preferred of the transports that @traffic passes through. */
const TuttiTransport *tutti_stopwatch_transport (TuttiStopwatch *watch,
                                                 const TuttiTraffic *traffic);

/* Returns: the slowest rank's time in one call. */
double tutti_stopwatch_once (TuttiStopwatch *watch, const TuttiTraffic *traffic);

/* The same in an undisturbed call: the median of many short ones, or the best of a few long ones.
 * @by_rank, unless NULL, gets each rank's best time. */
double tutti_stopwatch_time (TuttiStopwatch *watch, const TuttiTraffic *traffic, double *by_rank);

/* The best of several such times, for short calls. */
double tutti_stopwatch_steady (TuttiStopwatch *watch, const TuttiTraffic *traffic);

/* Moves @traffic through its whole span, part by part. Returns: the median time of a part. Unlike
 * one long call, most parts run without other programs coming in between. */
double tutti_stopwatch_sweep (TuttiStopwatch *watch, TuttiTraffic traffic);

/* Returns: the most processor time that a rank needs for one call, without any for waiting. */
double tutti_stopwatch_cpu_time (TuttiStopwatch *watch, const TuttiTraffic *traffic);

/* Fills @by_rank with each rank's @value, which is not negative. */
void tutti_stopwatch_gather (TuttiStopwatch *watch, double value, double *by_rank);
