/* `run --transport vendor`: the machine's GPUs under NCCL or RCCL, which chooses its own
 * algorithms. */
#include "base/core/error.h"
#include "cli/commands/run/run.h"
#include "cli/output/results.h"
#include "exec/bootstrap/launcher.h"
#include "exec/gpu/bench.h"
#include "exec/gpu/queue.h"
#include "topologies/description/load.h"

#include <string.h>

/* Those of nccl-tests. */
enum { DEFAULT_WARMUP = 5, DEFAULT_ITERS = 20 };

static gboolean
check_options (const TuttiOptions *options, GError **error)
{
  const gboolean names_algorithm =
      options->algo != NULL && g_ascii_strcasecmp (options->algo, "vendor") != 0;

  if (tutti_is_launched ())
    return tutti_refuse (error, "--transport vendor drives one machine's GPUs from one process; "
                                "start it without a launcher");
  if (names_algorithm || options->plan != NULL || options->split != NULL || options->loop != NULL ||
      options->parameters != NULL || options->shapes != NULL || options->deterministic)
    return tutti_refuse (error,
                         "with --transport vendor the library chooses for itself, so leave out "
                         "--algo, --plan, --split, --loop, "
                         "--param, --group and --deterministic; `tutti export` hands it a plan");
  return TRUE;
}

static gboolean
run_case (TuttiGpuBench *bench, TuttiRequest request, TuttiTable *table, uint64_t *wrong,
          GError **error)
{
  g_autoptr (TuttiCalls) calls = tutti_calls_new (&request, bench->n_ranks, error);
  double seconds;

  if (calls == NULL)
    return FALSE;
  const TuttiCall call = tutti_calls_get (calls, 0);
  bench->calls = calls;
  if (!tutti_gpu_check_call (&call, error) || !tutti_gpu_bench (bench, &seconds, wrong, error))
    return FALSE;

  request.bytes = tutti_calls_bytes (calls);
  tutti_results_begin_request (table, &request);
  tutti_table_text (table, "algo", "algo", "vendor");
  tutti_results_request_time (table, &request, seconds);
  tutti_table_text (table, "transport", "transport", "vendor");
  tutti_table_integer (table, "iters", NULL, bench->iters);
  tutti_table_integer (table, "wrong", "wrong", *wrong);
  tutti_table_text (table, "schedule_hash", NULL, NULL);
  tutti_results_call (table, &request, 1, bench->n_ranks);
  return TRUE;
}

gboolean
tutti_run_vendor (const TuttiOptions *options, const TuttiRunSettings *settings, const char *sizes,
                  GError **error)
{
  TuttiGpuRuntime runtime;
  int n_devices = 0;

  if (!check_options (options, error) || !tutti_gpu_runtime_load (&runtime, &n_devices, error))
    return FALSE;

  g_autoptr (TuttiCluster) all = tutti_cluster_of_hosts (1, n_devices, error);
  g_autoptr (TuttiStudy) study =
      all != NULL
          ? tutti_study_new (
                options, &(TuttiStudyRules){ options->ranks == NULL ? all : NULL, .sizes = sizes },
                error)
          : NULL;
  if (study == NULL)
    return FALSE;
  if (study->cluster->nodes > 1 || study->cluster->devices_per_node > n_devices)
    return tutti_refuse (
        error, "the options ask for %d nodes of %d devices, and this is one machine with %d GPUs",
        study->cluster->nodes, study->cluster->devices_per_node, n_devices);

  TuttiGpuBench bench = { &runtime,
                          NULL,
                          study->cluster->devices_per_node,
                          settings->warmup >= 0 ? settings->warmup : DEFAULT_WARMUP,
                          settings->iters >= 0 ? settings->iters : DEFAULT_ITERS,
                          settings->ranks.timeout };
  g_autoptr (TuttiTable) table = tutti_results_new ();
  uint64_t all_wrong = 0, wrong = 0;
  for (guint i = 0; i < study->cases->len; i++, all_wrong += wrong)
    if (!run_case (&bench, tutti_study_case (study, i)->request, table, &wrong, error))
      return FALSE;
  return tutti_table_print (table, settings->format, error) &&
         (all_wrong == 0 || tutti_fail (error, TUTTI_ERROR_FAULTY,
                                        "%" G_GUINT64_FORMAT " elements were wrong", all_wrong));
}
