/* Hand-written schedules for the simulator's tests. */
#pragma once

#include "sim/core/world.h"
#include "tests/testing.h"

#define US 1e-6
#define MB 1000000

/* The steps of a device are independent, unless one says that it follows the one before. */
typedef struct {
  int device;
  TuttiOpKind kind;
  int peer; /* in a reduce, the number of sources */
  uint64_t bytes;
  gboolean follows;
  int channel;
  TuttiLane lane;
  const char *label;
} Step;

#define SEND(from, to, ...)                                                                        \
  {                                                                                                \
    .device = from, .kind = TUTTI_OP_SEND, .peer = to, __VA_ARGS__                                 \
  }
#define RECV(to, from, ...)                                                                        \
  {                                                                                                \
    .device = to, .kind = TUTTI_OP_RECV, .peer = from, __VA_ARGS__                                 \
  }
#define TRANSFER(from, to, ...) SEND (from, to, __VA_ARGS__), RECV (to, from, __VA_ARGS__)
#define LOCAL(on, what, ...)                                                                       \
  {                                                                                                \
    .device = on, .kind = TUTTI_OP_##what, __VA_ARGS__                                             \
  }

/* A schedule for each device of a cluster. */
typedef struct {
  const TuttiCluster *cluster;
  int *devices;
  GPtrArray *schedules;
} Scenario;

/* Reads a description in which ' stands for ". */
TuttiCluster *cluster_of (const char *format, ...) G_GNUC_PRINTF (1, 2);

Scenario *scenario_new (const TuttiCluster *cluster, const Step *steps, size_t n_steps);
void scenario_free (Scenario *scenario);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Scenario, scenario_free)

#define SCENARIO(cluster, ...)                                                                     \
  scenario_new (cluster, (Step[]){ __VA_ARGS__ }, G_N_ELEMENTS (((Step[]){ __VA_ARGS__ })))

/* Starts a task on each device, with the context and callback of @pattern. */
void scenario_start (const Scenario *scenario, TuttiWorld *world, TuttiSimTask pattern);

/* Runs @scenario alone. @options may be NULL. */
gboolean scenario_run (const Scenario *scenario, const TuttiWorldOptions *options,
                       TuttiOutcome *outcome, GError **error);

/* Runs and frees @scenario. */
double seconds_of (Scenario *scenario);

#define assert_takes(cluster, seconds, ...)                                                        \
  assert_close (seconds_of (SCENARIO (cluster, __VA_ARGS__)), seconds, 1e-9)
