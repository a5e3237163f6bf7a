/* How much work a simulation may cost before it approximates, and before it is refused.
 * Operations are counted over all simulated devices, and a million take about a second. */
#pragma once

/* Folding approximates a job with more operations than its budget. */

/* One prediction should answer in about a second. */
#define TUTTI_FOLD_BUDGET 1e6
/* Averaging the fabric is the roughest approximation, so it comes later than the others. Repeats
 * are cut further from a share of this on, since flows that last long are dear, and a stream's to
 * the very fewest from a multiple of it. */
#define TUTTI_ROUGH_BUDGET 2e6
#define TUTTI_REPEATS_SHARE 0.35
#define TUTTI_FEWEST_LOOPS_SHARE 2
/* A draw is one of hundreds, whose spread is far wider than the error of folding. */
#define TUTTI_DRAW_BUDGET 3.5e5
/* A workload has dozens of distinct calls, so each gets a fraction of a second. */
#define TUTTI_WORKLOAD_FOLD_BUDGET 3e5
/* A training step should answer in a fraction of a second. On a fabric with no contention, a call
 * that is still larger than the second number takes its closed form. A pair of calls above the
 * third is not run together, on any fabric. */
#define TUTTI_BRIEF_FOLD_BUDGET 6e4
#define TUTTI_BRIEF_OPS 2e4
#define TUTTI_BRIEF_OVERLAP_OPS 1e4
/* Tuning, calibration and pairs of overlapping calls simulate hundreds of times. A budget up to
 * this one also accepts the 5 % that thinning a small tree can cost. */
#define TUTTI_QUICK_FOLD_BUDGET 5e4
/* The tuner simulates its winner again, so a trial may average the fabric sooner. */
#define TUTTI_TUNING_ROUGH_BUDGET 2e5
/* A device's own state costs as much as this many operations. */
#define TUTTI_OPS_PER_DEVICE 32
/* Lowering writes a schedule twice more, and piece by piece. */
#define TUTTI_OPS_PER_LOWERED_PIECE 0.5
/* A training step with more passes of a micro-batch through a chunk, each some 30 actions, is
 * extrapolated from shorter ones. */
#define TUTTI_MAX_STEP_PASSES 2e3

/* Slack saves solving rates: transfers that share links may miss each other's starts and ends for
 * this share of their duration. */

/* The tuner only ranks its trials, but must tell close ones apart. */
#define TUTTI_TUNING_SLACK 0.005
/* The ratio of two overlapping calls' speeds needs less precision. */
#define TUTTI_OVERLAP_SLACK 0.01
/* On a large cluster that cannot be folded, few of a workload's transfers end together. */
#define TUTTI_UNEVEN_SLACK 0.02
#define TUTTI_MAX_EXACT_DEVICES 128
/* A run that may add slack does so once the solver has given out this many rates, and so many more
 * for each finished operation, since solving then takes most of its time. It waits longer if
 * folding is off. Streams and merged steps have this slack from the start. */
#define TUTTI_ADDED_SLACK 0.01
#define TUTTI_SLOW_RATES 2e6
#define TUTTI_SLOW_RATES_PER_OP 3
#define TUTTI_VERY_SLOW_RATES 3e6
#define TUTTI_VERY_SLOW_RATES_PER_OP 100
/* A run that folding could not bring within the rough budget takes the least slack at once, since
 * local solving is cheaper, and the most if it still proves slow. */
#define TUTTI_MIN_SLACK 0.002
#define TUTTI_MAX_SLACK 0.03
#define TUTTI_HUGE_RUN_RATES 1e6

/* A job past one of these limits is refused. */

/* Some minutes of simulation. */
#define TUTTI_MAX_SIMULATED_OPS 5e8
/* Memory: for the operations that are under way at once, and for an explanation or a trace, which
 * keep something of every operation. */
#define TUTTI_MAX_HELD_OPS 1e7
#define TUTTI_MAX_RECORDED_OPS 5e6
/* The links of all routes then take some 2 GB. Only the long routes of a torus or graph reach it.
 */
#define TUTTI_MAX_HELD_HOPS 50000000
/* The rates that the solver may give out: some seconds' worth to begin with, and some minutes'
 * worth in step with the progress made. */
#define TUTTI_FREE_RATES 5e7
#define TUTTI_MAX_RATES 2e9
/* The tuner tries a choice that would take many seconds only while it has no other. */
#define TUTTI_MAX_RIVAL_OPS 4e6
/* A workload has many pairs of calls. For a larger call, their use of links is summed instead. */
#define TUTTI_MAX_OVERLAP_OPS 4e5
/* Simulating every rank of a workload holds all actions of all ranks in memory. */
#define TUTTI_MAX_REPLAYED_RANKS 4096
#define TUTTI_MAX_REPLAYED_ACTIONS 2e7
/* For jobs that share a fabric, each about a minute: the actions of all their iterations, and the
 * operations of one call whose traffic is followed. */
#define TUTTI_MAX_SHARED_ACTIONS 2e8
#define TUTTI_MAX_TRACED_OPS 1e8
