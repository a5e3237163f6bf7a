#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/workloads.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "sim/workload/timeline.h"

static void
add_counts (TuttiTable *table, const TuttiWorkload *workload)
{
  const TuttiProgram *first = &workload->programs[0];
  uint64_t counts[TUTTI_ACTION_RECV + 1] = { 0 };
  double host = 0;

  for (size_t i = 0; i < first->actions.length; i++) {
    counts[first->actions.items[i].kind]++;
    host += first->actions.items[i].kind == TUTTI_ACTION_HOST ? first->actions.items[i].seconds : 0;
  }
  tutti_table_integer (table, "collectives", "collectives", counts[TUTTI_ACTION_CALL]);
  tutti_table_integer (table, "sends", counts[TUTTI_ACTION_SEND] > 0 ? "sends" : NULL,
                       counts[TUTTI_ACTION_SEND]);
  tutti_table_integer (table, "receives", NULL, counts[TUTTI_ACTION_RECV]);
  tutti_table_integer (table, "computations", NULL, counts[TUTTI_ACTION_DEVICE]);
  tutti_table_integer (table, "host_computations", NULL, counts[TUTTI_ACTION_HOST]);
  tutti_table_number (table, "host_us", NULL, host * 1e6, 2);
}

static void
add_operator (TuttiTable *table, const TuttiWorkload *workload, const TuttiReplay *replay,
              const TuttiWorkloadGroup *communicator, TuttiOperator op)
{
  const TuttiVolume volume =
      tutti_workload_volume (workload, communicator->name, TUTTI_OPERATOR_BIT (op));

  if (volume.n_calls == 0)
    return;
  tutti_table_add_row (table);
  tutti_table_text (table, "group", "group", communicator->name);
  tutti_table_integer (table, "ranks", "ranks", communicator->size);
  tutti_table_text (table, "op", "op", tutti_operator_names[op]);
  tutti_table_number (table, "count", "calls", volume.n_calls, 0);
  tutti_table_size (table, "bytes", "bytes in all", (uint64_t) volume.bytes);
  tutti_table_number (
      table, "exposed_us", "exposed (us)",
      1e6 * tutti_replay_exposed (replay, workload, communicator->name, TUTTI_OPERATOR_BIT (op)),
      2);
}

/* Returns: (transfer full): a row for each group and operator. */
static TuttiTable *
list_calls (const TuttiWorkload *workload, const TuttiReplay *replay)
{
  g_autofree unsigned *operators = g_new0 (unsigned, workload->communicators.length);
  TuttiTable *table = tutti_table_new ("calls");

  for (size_t i = 0; i < workload->calls.length; i++)
    operators[workload->calls.items[i].communicator] |=
        TUTTI_OPERATOR_BIT (workload->calls.items[i].request.op);
  for (size_t i = 0; i < workload->communicators.length; i++)
    for (TuttiOperator op = 0; op < TUTTI_N_OPERATORS; op++)
      if (operators[i] & TUTTI_OPERATOR_BIT (op))
        add_operator (table, workload, replay, &workload->communicators.items[i], op);
  return table;
}

/* Returns: (transfer full): a row for each different collective. */
static TuttiTable *
list_choices (const TuttiWorkload *workload, const TuttiReplay *replay)
{
  TuttiTable *table = tutti_table_new ("choices");

  for (guint i = 0; i < replay->calls->len; i++) {
    const TuttiReplayedCall *call = &g_array_index (replay->calls, TuttiReplayedCall, i);
    const TuttiRequest *request = &workload->calls.items[call->call].request;
    g_autofree char *hash = g_strdup_printf ("%016" G_GINT64_MODIFIER "x", call->hash);

    tutti_table_add_row (table);
    tutti_table_text (table, "group", NULL,
                      tutti_workload_communicator_of (workload, call->call)->name);
    tutti_table_text (table, "op", NULL, tutti_operator_names[request->op]);
    tutti_table_integer (table, "bytes", NULL, request->bytes);
    tutti_table_text (table, "algo", NULL, call->algo);
    tutti_table_number (table, "split", NULL, call->split, 3);
    tutti_table_integer (table, "loops", NULL, call->n_loops);
    tutti_table_text (table, "schedule_hash", NULL, call->hash != 0 ? hash : NULL);
  }
  return table;
}

/* What only the traces of `tutti record` know. */
static void
add_step_and_memory (TuttiTable *table, const TuttiWorkload *workload, const TuttiReplay *replay,
                     const TuttiCluster *cluster)
{
  const TuttiReplayedStep *step = &replay->step;
  const double needed = workload->peak_memory + cluster->device.reserved_memory;

  if (step->seconds > 0) {
    tutti_table_integer (table, "steps", "steps", MAX (workload->programs[0].marks.length, 1) - 1);
    tutti_table_number (table, "step_time_s", "step (s)", step->seconds, 6);
    tutti_table_number (table, "step_compute_s", "compute (s)", step->compute_seconds, 6);
    tutti_table_number (table, "step_exposed_comm_s", "exposed (s)",
                        MAX (step->seconds - step->free_seconds, 0), 6);
  }
  if (workload->peak_memory > 0)
    tutti_table_number (table, "peak_memory_gb", "peak memory (GB)", workload->peak_memory / 1e9,
                        3);
  if (workload->peak_memory > 0 && cluster->device.memory > 0)
    tutti_table_flag (table, "fits", "fits", needed <= cluster->device.memory);
}

static gboolean
print_step_and_memory (const TuttiWorkload *workload, const TuttiReplay *replay,
                       const TuttiCluster *cluster, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("step");

  tutti_table_add_row (table);
  add_step_and_memory (table, workload, replay, cluster);
  return (replay->step.seconds == 0 && workload->peak_memory == 0) ||
         tutti_table_print_below (table, error);
}

static gboolean
print_replay (const TuttiOptions *options, const TuttiWorkload *workload, const TuttiReplay *replay,
              const TuttiTimes *times, GError **error)
{
  const TuttiTimeInterval interval = tutti_replay_interval (replay, workload, times);
  g_autoptr (TuttiTable) table = tutti_results_new ();
  g_autoptr (TuttiTable) calls = list_calls (workload, replay);
  g_autoptr (GPtrArray) texts = g_ptr_array_new_with_free_func (g_free);

  for (guint i = 0; i < workload->assumptions->len; i++)
    g_ptr_array_add (texts, g_strdup (workload->assumptions->pdata[i]));
  tutti_table_add_row (table);
  tutti_table_text (table, "workload", NULL, options->arguments[0]);
  tutti_table_text (table, "format", "format", workload->format);
  tutti_table_integer (table, "ranks", "ranks", workload->n_ranks);
  add_counts (table, workload);
  tutti_table_number (table, "time_us", "time (us)", replay->seconds * 1e6, 2);
  tutti_results_show_interval (table, interval);
  tutti_table_number (table, "compute_us", "compute (us)", replay->compute_seconds * 1e6, 2);
  tutti_table_number (table, "exposed_comm_us", "exposed (us)",
                      MAX (replay->seconds - replay->free_seconds, 0) * 1e6, 2);
  if (options->format != TUTTI_FORMAT_TABLE)
    add_step_and_memory (table, workload, replay, times->setup->cluster);
  tutti_results_caveats (table, replay->limit, replay->shortcuts, texts);
  tutti_results_interval (table, interval);
  if (options->format == TUTTI_FORMAT_JSON) {
    g_autoptr (TuttiTable) choices = list_choices (workload, replay);
    tutti_table_nest (table, calls);
    tutti_table_nest (table, choices);
  }
  if (!tutti_table_print (table, options->format, error))
    return FALSE;
  if (options->format != TUTTI_FORMAT_TABLE)
    return TRUE;
  if (!print_step_and_memory (workload, replay, times->setup->cluster, error) ||
      !tutti_table_print_below (calls, error))
    return FALSE;
  tutti_caveats_print (texts);
  return TRUE;
}

static gboolean
run_replay (TuttiOptions *options, GError **error)
{
  if (options->arguments[0] == NULL)
    return tutti_refuse (
        error, "no workload given; name a trace, a workload file or a recording's folder");

  g_autoptr (TuttiStudy) study = tutti_workload_study (options, error);
  g_autoptr (TuttiWorkload) workload =
      study != NULL ? tutti_study_load_workload (study, options, options->arguments, error) : NULL;
  if (workload == NULL)
    return FALSE;
  workload->keeps_spans = TRUE;

  TuttiSetup setup = tutti_study_setup (study, options);
  setup.wants_hashes = options->format == TUTTI_FORMAT_JSON;

  g_autoptr (TuttiTimes) times = tutti_times_new (&setup, FALSE);
  tutti_progress (0, "replaying");
  g_autoptr (TuttiReplay) replay = tutti_replay (workload, times, error);
  const char *timeline = tutti_option_text (options, "trace");
  return replay != NULL &&
         (timeline == NULL ||
          tutti_replay_save_timeline (replay, workload, setup.cluster, timeline, error)) &&
         print_replay (options, workload, replay, times, error);
}

const TuttiCommand tutti_replay_command = {
  .name = "replay",
  .brief = "predict a trace, a workload file or a recorded program",
  .arguments = "WORKLOAD",
  .summary = "Predict a Chakra trace (its folder, or any of its files) such as `tutti record` "
             "writes, a SimAI or AICB "
             "workload, or the folder that a program recorded under TUTTI_RECORD.",
  .groups = TUTTI_OPTIONS_WORKLOAD | TUTTI_OPTIONS_ARGUMENTS,
  .own = { { "trace", "FILE", "Write a timeline for ui.perfetto.dev", 0 } },
  .run = run_replay,
};
