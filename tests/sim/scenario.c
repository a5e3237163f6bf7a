#include "tests/sim/scenario.h"

#include "algos/schedule/builder.h"
#include "topologies/description/load.h"

TuttiCluster *
cluster_of (const char *format, ...)
{
  g_autoptr (GError) error = NULL;
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);

  TuttiCluster *cluster = tutti_cluster_parse (g_strdelimit (text, "'", '"'), &error);
  assert_no_error (error);
  return cluster;
}

static TuttiRange
fresh_range (TuttiBuilder *builder, uint64_t *used, uint64_t bytes)
{
  *used += bytes;
  return tutti_builder_range (builder, TUTTI_SCRATCH, *used - bytes, bytes);
}

static TuttiOpId
write_step (TuttiBuilder *builder, const Step *step, uint64_t *used)
{
  const TuttiPeer peer = { step->peer, step->lane, step->channel };
  const TuttiOpId id = tutti_builder_mark (builder);
  TuttiRange ranges[8];

  for (size_t i = 0; i < G_N_ELEMENTS (ranges); i++)
    ranges[i] = fresh_range (builder, used, step->bytes);
  if (step->kind <= TUTTI_OP_RECV && step->bytes == 0)
    tutti_builder_signal (builder, step->kind, peer);
  else if (step->kind == TUTTI_OP_SEND)
    tutti_builder_send (builder, peer, ranges[0]);
  else if (step->kind == TUTTI_OP_RECV)
    tutti_builder_recv (builder, peer, ranges[0]);
  else if (step->kind == TUTTI_OP_RECV_REDUCE)
    tutti_builder_recv_reduce (builder, peer, ranges[0], ranges[1]);
  else if (step->kind == TUTTI_OP_REDUCE)
    tutti_builder_reduce (builder, ranges[0], ranges + 1, step->peer);
  else if (step->kind == TUTTI_OP_COPY)
    tutti_builder_copy (builder, ranges[0], ranges[1]);
  else if (step->kind == TUTTI_OP_DIVIDE)
    tutti_builder_average (builder, ranges[0]);
  else
    tutti_builder_fence (builder);
  return id;
}

static void
write_steps (TuttiBuilder *builder, G_GNUC_UNUSED uint64_t loop, void *state)
{
  const GArray *steps = state;
  TuttiOpId previous = TUTTI_NO_OP;
  uint64_t used = 0;

  for (guint i = 0; i < steps->len; i++) {
    const Step *step = &g_array_index (steps, Step, i);

    tutti_builder_label (builder, step->label);
    if (step->follows)
      tutti_builder_after (builder, previous);
    previous = write_step (builder, step, &used);
  }
}

Scenario *
scenario_new (const TuttiCluster *cluster, const Step *steps, size_t n_steps)
{
  const int n = tutti_cluster_size (cluster);
  Scenario *scenario = g_new (Scenario, 1);

  *scenario = (Scenario){ cluster, g_new (int, n),
                          g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free) };
  for (int rank = 0; rank < n; rank++) {
    const TuttiCall call = { .dtype = TUTTI_INT8, .redop = TUTTI_AVG, .rank = rank, .n_ranks = n };
    const TuttiWriter writer = { .n_loops = 1,
                                 .window = 1,
                                 .scratch_count = TUTTI_MAX_BYTES,
                                 .write = write_steps,
                                 .state = g_array_new (FALSE, FALSE, sizeof (Step)),
                                 .free_state = (GDestroyNotify) g_array_unref };

    scenario->devices[rank] = rank;
    g_ptr_array_add (scenario->schedules, tutti_schedule_new (&call, &writer));
  }
  for (size_t i = 0; i < n_steps; i++)
    g_array_append_val (tutti_schedule_writer (scenario->schedules->pdata[steps[i].device])->state,
                        steps[i]);
  return scenario;
}

void
scenario_free (Scenario *scenario)
{
  g_ptr_array_unref (scenario->schedules);
  g_free (scenario->devices);
  g_free (scenario);
}

void
scenario_start (const Scenario *scenario, TuttiWorld *world, TuttiSimTask pattern)
{
  pattern.devices = scenario->devices;
  pattern.costs = &scenario->cluster->device.costs[scenario->cluster->device.engine];
  for (guint i = 0; i < scenario->schedules->len; i++) {
    pattern.schedule = scenario->schedules->pdata[i];
    tutti_world_start (world, &pattern);
  }
}

gboolean
scenario_run (const Scenario *scenario, const TuttiWorldOptions *options, TuttiOutcome *outcome,
              GError **error)
{
  g_autoptr (TuttiWorld) world = tutti_world_new (scenario->cluster, options);

  scenario_start (scenario, world, (TuttiSimTask){ 0 });
  return tutti_world_run (world, outcome, error);
}

double
seconds_of (Scenario *scenario)
{
  g_autoptr (GError) error = NULL;
  TuttiOutcome outcome = { 0 };

  scenario_run (scenario, NULL, &outcome, &error);
  scenario_free (scenario);
  assert_no_error (error);
  return outcome.seconds;
}
