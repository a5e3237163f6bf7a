#include "cli/commands/run/gpu.h"

#include "base/core/error.h"
#include "cli/commands/run/launched.h"
#include "exec/bootstrap/launcher.h"

typedef struct {
  const TuttiOptions *options;
  TuttiStudyRules rules;
  double timeout;
  TuttiGpuMain gpu_main;
  void *data;
} GpuCommand;

static gboolean
run_all_ranks (GpuCommand *command, GError **error)
{
  int n_devices;

  if (!tutti_gpu_count (&n_devices, error))
    return FALSE;

  g_autoptr (TuttiCluster) machine = tutti_cluster_of_hosts (1, n_devices, error);
  command->rules.cluster = command->options->ranks == NULL ? machine : NULL;
  g_autoptr (TuttiStudy) study =
      machine != NULL ? tutti_study_new (command->options, &command->rules, error) : NULL;
  if (study == NULL)
    return FALSE;

  g_autoptr (TuttiGpuBench) bench =
      tutti_gpu_bench_new (tutti_cluster_size (study->cluster), command->timeout, error);
  return bench != NULL && command->gpu_main (bench, study, command->data, error);
}

static gboolean
run_one_rank (TuttiEngine *engine, void *data, GError **error)
{
  const GpuCommand *command = data;
  g_autoptr (TuttiStudy) study =
      tutti_run_launched_study (engine, command->options, command->rules, error);

  if (study == NULL)
    return FALSE;

  const TuttiShape everyone = { tutti_engine_size (engine), 1 };
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (study->cluster, everyone, 0);
  g_autoptr (TuttiPeers) peers = tutti_peers_new (engine, team, 0, command->timeout, error);
  if (peers == NULL)
    return FALSE;

  g_autoptr (GError) failure = NULL;
  g_autoptr (TuttiGpuBench) bench =
      tutti_gpu_bench_join (engine, peers, command->timeout, &failure);
  if (bench != NULL)
    command->gpu_main (bench, study, command->data, &failure);
  /* Wrong results are known to all, and no rank may end the job before they are out. */
  if (failure == NULL)
    return tutti_peers_barrier (peers, error);
  if (g_error_matches (failure, TUTTI_ERROR, TUTTI_ERROR_FAULTY))
    tutti_peers_barrier (peers, NULL);
  else
    tutti_comm_abort (peers->comm, failure);
  return tutti_propagate (error, g_steal_pointer (&failure));
}

gboolean
tutti_on_gpus (const TuttiOptions *options, TuttiStudyRules rules,
               const TuttiRankSettings *settings, const char *terms, TuttiGpuMain gpu_main,
               void *data, GError **error)
{
  GpuCommand command = { options, rules, settings->timeout, gpu_main, data };
  g_autofree char *all_terms = g_strconcat ("on GPUs, ", terms, NULL);

  command.rules.place = TUTTI_ON_GPUS;
  return tutti_is_launched ()
             ? tutti_ranks_join (all_terms, settings, run_one_rank, &command, error)
             : run_all_ranks (&command, error);
}
