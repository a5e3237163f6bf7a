/* --serve: its options, and the choice of instances. */
#include "base/core/error.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"
#include "cli/options/values.h"
#include "cli/output/console.h"

enum { DEFAULT_INPUT = 1024, DEFAULT_OUTPUT = 256, MAX_LENGTH = 1 << 24 };
/* The largest instance that is searched, unless the cluster has a size. */
enum { MAX_SEARCHED_DEVICES = 64 };

/* Reads @name, or the option of training that means the same. */
static gboolean
read_either (const TuttiOptions *options, const char *name, const char *synonym, int max,
             int *value, GError **error)
{
  if (tutti_option_text (options, name) != NULL && tutti_option_text (options, synonym) != NULL)
    return tutti_refuse (error, "with --serve, --%s means --%s; give only one", synonym, name);
  return tutti_own_int (options, name, 1, max, value, error) &&
         tutti_own_int (options, synonym, 1, max, value, error);
}

static gboolean
read_serving (const TuttiOptions *options, const TuttiTraining *given, TuttiServing *serving,
              GError **error)
{
  int cache = TUTTI_TRAIN_BF16;

  if (options->plan != NULL || options->output != NULL)
    return tutti_refuse (error, "--plan and -o are for training, so they cannot go with --serve");
  if (!tutti_option_name ("--kv-precision", tutti_option_text (options, "kv-precision"),
                          tutti_precision_names, &cache, error))
    return FALSE;
  *serving = (TuttiServing){ { given->model, .tp = given->tp, .cp = 1, .dp = given->dp,
                               .pp = given->pp, .ep = given->ep, .precision = given->precision,
                               .expert_tp = given->expert_tp, .stage_layers = given->stage_layers,
                               .n_stage_layers = given->n_stage_layers, .skew = given->skew,
                               .serving.has_fp8_cache = cache == TUTTI_TRAIN_FP8 },
                             .input_length = DEFAULT_INPUT,
                             .output_length = DEFAULT_OUTPUT };
  return read_either (options, "batch", "global-batch", TUTTI_MAX_SERVED_BATCH, &serving->batch,
                      error) &&
         read_either (options, "input-len", "seq-len", MAX_LENGTH, &serving->input_length, error) &&
         tutti_own_int (options, "output-len", 1, MAX_LENGTH, &serving->output_length, error) &&
         tutti_own_quantity (options, "max-first-token", TUTTI_SECONDS, &serving->max_first_token,
                             error) &&
         tutti_own_quantity (options, "max-token-time", TUTTI_SECONDS, &serving->max_token_time,
                             error);
}

static gboolean
read_prefill (const TuttiOptions *options, TuttiServing *prefill, GError **error)
{
  TuttiTraining *layout = &prefill->layout;

  prefill->pool = TUTTI_PREFILL_ONLY;
  prefill->batch = layout->expert_tp = layout->n_stage_layers = 0;
  prefill->max_token_time = 0;
  layout->tp = layout->ep = layout->pp = layout->dp = TUTTI_OPEN;
  return tutti_own_int (options, "prefill-tp", 1, TUTTI_MAX_DEVICES, &layout->tp, error) &&
         tutti_own_int (options, "prefill-ep", 1, TUTTI_MAX_DEVICES, &layout->ep, error) &&
         tutti_own_int (options, "prefill-pp", 1, TUTTI_MAX_DEVICES, &layout->pp, error);
}

static void
warn_of_misfit (const TuttiInstance *instance, const TuttiCluster *cluster)
{
  const char *pool = instance->serving.pool == TUTTI_PREFILL_ONLY ? "prefill's" : "this";

  if (instance->serving.batch > instance->memory.max_batch)
    tutti_note ("warning: %s layout needs %.1f GB a device, and there are %.1f; the largest batch "
                "that fits is %d",
                pool, instance->memory.total / 1e9, cluster->device.memory / 1e9,
                instance->memory.max_batch);
}

static void
warn_of_limits (const TuttiService *service)
{
  if (!tutti_service_meets_limits (service))
    tutti_note ("warning: the limits are not met: a first token takes %.3g s, and a further one "
                "%.3g s",
                service->prefill.lone_prefill + service->transfer, service->decode.steady_token);
}

static GArray *
take_layout (TuttiServing serving, int most_devices, const TuttiSetup *setup, GError **error)
{
  TuttiTraining *layout = &serving.layout;
  TuttiInstance instance;

  layout->tp = MAX (layout->tp, 1);
  layout->ep = MAX (layout->ep, 1);
  layout->pp = MAX (layout->pp, 1);
  if (layout->dp == TUTTI_OPEN)
    layout->dp = tutti_serving_least_dp (layout->tp, layout->ep);
  if (!tutti_serving_check (&serving, error))
    return NULL;
  if (tutti_serving_devices (&serving) > most_devices)
    return tutti_refuse_null (
        error,
        "tp %d x dp %d x pp %d is %d devices, but the cluster has %d; change those or --nodes",
        layout->tp, layout->dp, layout->pp, tutti_serving_devices (&serving), most_devices);
  if (!tutti_instance_predict (&serving, setup, &instance, error))
    return NULL;
  warn_of_misfit (&instance, setup->cluster);
  return g_array_append_val (g_array_new (FALSE, FALSE, sizeof instance), instance);
}

/* Returns: (transfer full): an array of TuttiInstance, the best first. */
static GArray *
find_instances (const TuttiOptions *options, const TuttiServing *wanted, gboolean searches,
                const TuttiSetup *setup, GError **error)
{
  const gboolean is_open = tutti_options_size_is_open (options);
  const int size = tutti_cluster_size (setup->cluster);
  const TuttiServingSearch search = { *wanted, is_open ? MAX (size, MAX_SEARCHED_DEVICES) : size,
                                      tutti_progress };

  if (searches)
    return tutti_search_instances (&search, setup, error);
  return take_layout (*wanted, is_open ? TUTTI_MAX_DEVICES : size, setup, error);
}

static gboolean
check_cluster (const TuttiCluster *cluster, const TuttiServing *serving, GError **error)
{
  if (!tutti_device_check (cluster, error))
    return FALSE;
  if (cluster->device.kernels.memory_bandwidth == 0)
    return tutti_refuse (error, "the time of a token depends on the memory's rate; add "
                                "device.memory_bandwidth, as in --set "
                                "'device.memory_bandwidth=3350 GB/s'");
  return cluster->device.memory > 0 || serving->batch > 0 ||
         tutti_refuse (error, "the cluster has no device.memory, so give --batch");
}

static GArray *
find_prefills (const TuttiOptions *options, TuttiServing wanted, const TuttiSetup *setup,
               GError **error)
{
  if (wanted.output_length == 1)
    return tutti_refuse_null (error, "--output-len 1 leaves nothing for a pool that decodes");
  if (!read_prefill (options, &wanted, error))
    return NULL;

  GArray *instances =
      find_instances (options, &wanted, wanted.layout.tp == TUTTI_OPEN, setup, error);
  if (instances == NULL)
    g_prefix_error (error, "for prefill: ");
  return instances;
}

gboolean
tutti_serve_run (const TuttiOptions *options, const TuttiCapacityOptions *asked, GError **error)
{
  const gboolean is_apart = tutti_option_text (options, "disaggregate") != NULL;
  TuttiServing wanted;

  if (!read_serving (options, &asked->search.wanted, &wanted, error) ||
      (!is_apart && !tutti_options_refuse_any (options, "prefill-tp prefill-ep prefill-pp",
                                               "needs --disaggregate", error)))
    return FALSE;

  g_autoptr (TuttiStudy) study = tutti_workload_study (options, error);
  if (study == NULL || !check_cluster (study->cluster, &wanted, error))
    return FALSE;

  const TuttiSetup setup = tutti_study_setup (study, options);
  g_autoptr (GArray) prefills = is_apart ? find_prefills (options, wanted, &setup, error) : NULL;
  if (is_apart && prefills == NULL)
    return FALSE;
  wanted.pool = is_apart ? TUTTI_DECODE_ONLY : TUTTI_BOTH_PHASES;

  g_autoptr (GArray) instances = find_instances (options, &wanted, asked->searches, &setup, error);
  g_autoptr (GArray) services =
      instances != NULL ? tutti_services_list (instances, prefills, &setup, error) : NULL;
  if (services == NULL)
    return FALSE;
  warn_of_limits (&g_array_index (services, TuttiService, 0));
  g_array_set_size (services, MIN (services->len, (guint) asked->search.n_best));
  return tutti_services_print (services, study->cluster, &asked->budget.prices, options, error);
}
