#include "cli/commands/run/run.h"

#include "base/core/error.h"
#include "cli/commands/run/launched.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/values.h"
#include "exec/bootstrap/launcher.h"
#include "topologies/description/load.h"

#define DEFAULT_SIZES "1KiB,64KiB,1MiB,16MiB"
#define MAX_CALLS 10000000

static gboolean
read_settings (const TuttiOptions *options, TuttiRunSettings *settings, GError **error)
{
  static const char *const memory_names[] = { "malloc", "registered", "gpu", NULL };
  enum { MALLOC, REGISTERED, GPU };
  const char *transport = tutti_option_text (options, "transport");
  const gboolean by_vendor = transport != NULL && g_ascii_strcasecmp (transport, "vendor") == 0;
  int memory = by_vendor ? GPU : MALLOC;

  if (!tutti_option_name ("--memory", tutti_option_text (options, "memory"), memory_names, &memory,
                          error))
    return FALSE;
  settings->is_shared = memory == REGISTERED;
  settings->on_gpus = by_vendor || memory == GPU;
  if (by_vendor)
    transport = NULL;
  if (settings->on_gpus && transport != NULL && g_ascii_strcasecmp (transport, "auto") != 0)
    return tutti_refuse (error, "--transport: with --memory gpu, NCCL or RCCL picks the transport");
  return tutti_own_int (options, "iters", 1, MAX_CALLS, &settings->iters, error) &&
         tutti_own_int (options, "warmup", 0, MAX_CALLS, &settings->warmup, error) &&
         tutti_ranks_read_settings (transport, tutti_option_text (options, "timeout"),
                                    &settings->ranks, error);
}

typedef struct {
  const TuttiOptions *options;
  const TuttiRunSettings *settings;
  const TuttiStudy *study; /* NULL under a launcher */
} Run;

static gboolean
run_local_rank (TuttiEngine *engine, void *data, GError **error)
{
  const Run *run = data;

  return tutti_run_rank (engine, run->study, run->settings, error);
}

static gboolean
run_locally (const TuttiOptions *options, const TuttiRunSettings *settings, GError **error)
{
  g_autoptr (TuttiStudy) study = tutti_study_new (
      options, &(TuttiStudyRules){ .sizes = DEFAULT_SIZES, .place = TUTTI_ON_HOST }, error);

  return study != NULL && tutti_ranks_check_count (tutti_cluster_size (study->cluster), error) &&
         tutti_run_check_cases (study, NULL, error) &&
         tutti_ranks_start (study->cluster, &settings->ranks, run_local_rank,
                            &(Run){ options, settings, study }, error);
}

static gboolean
check_launched_cases (const TuttiEngine *engine, const TuttiStudy *study, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  const uint64_t machine = tutti_engine_card (engine, tutti_engine_rank (engine))->machine;
  g_autofree gboolean *is_here = g_new (gboolean, n_ranks);

  for (int rank = 0; rank < n_ranks; rank++)
    is_here[rank] = tutti_engine_card (engine, rank)->machine == machine;
  return tutti_run_check_cases (study, is_here, error);
}

static gboolean
run_joined (TuttiEngine *engine, void *data, GError **error)
{
  const Run *run = data;
  const TuttiStudyRules rules = { .sizes = DEFAULT_SIZES, .place = TUTTI_ON_HOST };
  g_autoptr (TuttiStudy) study = tutti_run_launched_study (engine, run->options, rules, error);

  return study != NULL && check_launched_cases (engine, study, error) &&
         tutti_run_rank (engine, study, run->settings, error);
}

static gboolean
run_run (TuttiOptions *options, GError **error)
{
  TuttiRunSettings settings = { .iters = -1, .warmup = -1, .format = options->format };

  if (!read_settings (options, &settings, error))
    return FALSE;

  g_autofree char *terms = g_strdup_printf ("iters %d, warmup %d", settings.iters, settings.warmup);
  if (settings.on_gpus)
    return tutti_on_gpus (options, (TuttiStudyRules){ .sizes = DEFAULT_SIZES }, &settings.ranks,
                          terms, tutti_run_on_gpus, &settings, error);
  if (!tutti_is_launched ())
    return run_locally (options, &settings, error);
  return tutti_ranks_join (terms, &settings.ranks, run_joined, &(Run){ options, &settings, NULL },
                           error);
}

const TuttiCommand tutti_run_command = {
.name = "run",
.brief = "run collectives for real, time them and check every element",
.summary = "Run collectives for real, time them and check them.",
                             .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_RANKS,
.own = {
    TUTTI_TRANSPORT_OPTION,
    { "memory", "KIND", "Where buffers come from: malloc (default), registered or gpu", 0 },
    { "iters", "N", "Timed calls (default: by their speed)", 0 },
    { "warmup", "N", "Calls before those (default: by size)", 0 },
    TUTTI_TIMEOUT_OPTION,
},
.run = run_run,
};
