#include "base/core/error.h"
#include "base/text/units.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"
#include "cli/commands/tune/tune.h"
#include "cli/options/values.h"

enum {
  MAX_BATCH = 1 << 20,
  MAX_LENGTH = 1 << 24,
  DEFAULT_BEST = 5,
  MAX_BEST = 100,
  DEFAULT_BATCH_TOKENS = 1 << 22
};

static gboolean
read_fusion (const char *text, TuttiCapacityOptions *asked, GError **error)
{
  TuttiFusion *fusion = &asked->search.wanted.fusion;
  double sum = 0;

  asked->tunes_fusion = text != NULL && g_ascii_strcasecmp (text, "auto") == 0;
  if (text == NULL || asked->tunes_fusion)
    return TRUE;

  g_auto (GStrv) items = tutti_option_list ("--fusion", (char *[]){ (char *) text, NULL }, error);
  if (items == NULL)
    return FALSE;
  if (g_strv_length (items) > TUTTI_MAX_SEGMENTS)
    return tutti_refuse (error, "--fusion: HCCL takes at most %d segments", TUTTI_MAX_SEGMENTS);
  for (char **item = items; *item != NULL; item++) {
    if (!tutti_option_number ("--fusion", *item, 0, 100, &fusion->percents[fusion->n_segments],
                              error))
      return FALSE;
    sum += fusion->percents[fusion->n_segments++];
  }
  return fabs (sum - 100) < 1e-6 ||
         tutti_refuse (error, "--fusion: the percentages add up to %g, not 100", sum);
}

static gboolean
read_target (const TuttiOptions *options, TuttiCapacityOptions *asked, GError **error)
{
  const TuttiTraining *training = &asked->search.wanted;
  const char *step = tutti_option_text (options, "target-step"),
             *rate = tutti_option_text (options, "target-tokens");
  double tokens = 0;

  if (step != NULL && rate != NULL)
    return tutti_refuse (error, "give --target-step or --target-tokens, not both");
  if (!tutti_option_number ("--target-tokens", rate, 1, 1e15, &tokens, error))
    return FALSE;
  if (tokens > 0)
    asked->target = (double) training->global_batch * training->length / tokens;
  if (step == NULL)
    return TRUE;
  if (!tutti_quantity_parse (step, TUTTI_SECONDS, &asked->target, error))
    return tutti_fail_at (error, "--target-step: ");
  return asked->target > 0 || tutti_refuse (error, "--target-step must be more than 0 s");
}

static gboolean
read_model (const TuttiOptions *options, TuttiCapacityOptions *asked, GError **error)
{
  TuttiTraining *training = &asked->search.wanted;

  if (tutti_option_text (options, "model") == NULL)
    return tutti_refuse (
        error, "no model given; use --model with a config.json or a name such as llama3-70b");
  training->model = asked->model = tutti_model_load (tutti_option_text (options, "model"), error);
  if (asked->model == NULL)
    return tutti_fail_at (error, "--model: ");
  training->length = asked->model->default_length;
  if (!tutti_own_int (options, "seq-len", 1, MAX_LENGTH, &training->length, error))
    return FALSE;
  training->global_batch = CLAMP (DEFAULT_BATCH_TOKENS / training->length, 1, MAX_BATCH);
  return tutti_own_int (options, "global-batch", 1, MAX_BATCH, &training->global_batch, error);
}

static gboolean
read_layout (const TuttiOptions *options, TuttiTraining *training, GError **error)
{
  static const char *const names[] = { "tp", "pp", "dp", "ep", "cp", "micro-batch" };
  int *const degrees[] = { &training->tp, &training->pp, &training->dp,
                           &training->ep, &training->cp, &training->micro_batch };

  for (size_t i = 0; i < G_N_ELEMENTS (degrees); i++) {
    *degrees[i] = TUTTI_OPEN;
    if (!tutti_own_int (options, names[i], 1, TUTTI_MAX_DEVICES, degrees[i], error))
      return FALSE;
  }
  training->zero = training->recompute = training->vpp = TUTTI_OPEN;
  training->bucket_bytes = TUTTI_DEFAULT_BUCKET;
  if (tutti_option_text (options, "bucket") != NULL &&
      tutti_option_text (options, "fusion") != NULL)
    return tutti_refuse (error, "give --bucket or --fusion, not both");
  return tutti_own_int (options, "zero", 0, 3, &training->zero, error) &&
         tutti_own_int (options, "vpp", 1, TUTTI_MAX_DEVICES, &training->vpp, error) &&
         tutti_own_int (options, "etp", 1, TUTTI_MAX_DEVICES, &training->expert_tp, error) &&
         tutti_own_int (options, "shards", 1, TUTTI_MAX_DEVICES, &training->shards, error) &&
         tutti_option_number ("--skew", tutti_option_text (options, "skew"), 0, TUTTI_MAX_SKEW,
                              &training->skew, error) &&
         tutti_option_size ("--bucket", tutti_option_text (options, "bucket"), 0,
                            &training->bucket_bytes, error);
}

static gboolean
read_name (const TuttiOptions *options, const char *name, const char *const *names, int *value,
           GError **error)
{
  g_autofree char *option = g_strconcat ("--", name, NULL);

  return tutti_option_name (option, tutti_option_text (options, name), names, value, error);
}

static gboolean
read_methods (const TuttiOptions *options, TuttiTraining *training, GError **error)
{
  static const char *const switch_names[] = { "off", "on", NULL };
  static const char *const kernel_names[] = { "fused", "native", NULL };

  /* Those who ask for FSDP mostly run PyTorch's own layers under it. */
  training->has_native_kernels = training->zero == 3;
  training->is_sequence_parallel = TRUE;
  return read_name (options, "recompute", tutti_recompute_names, &training->recompute, error) &&
         read_name (options, "kernels", kernel_names, &training->has_native_kernels, error) &&
         read_name (options, "precision", tutti_precision_names, &training->precision, error) &&
         read_name (options, "attention", tutti_attention_names, &training->attention, error) &&
         read_name (options, "schedule", tutti_pipeline_names, &training->schedule, error) &&
         read_name (options, "sequence-parallel", switch_names, &training->is_sequence_parallel,
                    error);
}

static gboolean
read_stage_layers (const char *text, TuttiCapacityOptions *asked, GError **error)
{
  TuttiTraining *training = &asked->search.wanted;

  if (text == NULL)
    return TRUE;

  g_auto (GStrv) items =
      tutti_option_list ("--stage-layers", (char *[]){ (char *) text, NULL }, error);
  if (items == NULL)
    return FALSE;
  training->n_stage_layers = (int) g_strv_length (items);
  training->stage_layers = asked->stage_layers = g_new0 (int, training->n_stage_layers);
  for (int i = 0; i < training->n_stage_layers; i++)
    if (!tutti_option_int ("--stage-layers", items[i], 0, training->model->n_layers,
                           &asked->stage_layers[i], error))
      return FALSE;
  return TRUE;
}

/* Stacks that lack flash attention are older than these overlaps too, and PyTorch's own layers wait
 * for their tensor group. Whoever cuts the gradients
 * into buckets means them to overlap. */
static unsigned
default_overlaps (const TuttiOptions *options, const TuttiTraining *training)
{
  if (training->attention == TUTTI_FLASH_ATTENTION)
    return training->has_native_kernels ? ~(1U << TUTTI_TP) : ~0U;
  return tutti_option_text (options, "bucket") != NULL ||
                 tutti_option_text (options, "fusion") != NULL || training->zero == 3
             ? 1U << TUTTI_DP
             : 0;
}

static gboolean
read_overlaps (const TuttiOptions *options, TuttiTraining *training, GError **error)
{
  static const char *const names[] = { "all", "none", "tp", "cp", "ep", "dp", "pp", NULL };
  static const unsigned bits[] = {
    ~0U, 0, 1U << TUTTI_TP, 1U << TUTTI_CP, 1U << TUTTI_EP, 1U << TUTTI_DP, 1U << TUTTI_PP
  };
  const char *text = tutti_option_text (options, "overlap");

  if (text == NULL) {
    training->overlaps = default_overlaps (options, training);
    return TRUE;
  }

  g_auto (GStrv) items = tutti_option_list ("--overlap", (char *[]){ (char *) text, NULL }, error);
  for (char **item = items; item != NULL && *item != NULL; item++) {
    int index = 0;
    if (!tutti_option_name ("--overlap", *item, names, &index, error))
      return FALSE;
    training->overlaps |= bits[index];
  }
  return items != NULL;
}

gboolean
tutti_options_refuse_any (const TuttiOptions *options, const char *names, const char *why,
                          GError **error)
{
  g_auto (GStrv) words = g_strsplit (names, " ", -1);

  for (char **name = words; *name != NULL; name++)
    if (tutti_option_text (options, *name) != NULL)
      return tutti_refuse (error, "--%s %s", *name, why);
  return TRUE;
}

gboolean
tutti_own_quantity (const TuttiOptions *options, const char *name, TuttiUnit unit, double *value,
                    GError **error)
{
  const char *text = tutti_option_text (options, name);

  if (text == NULL)
    return TRUE;
  if (!tutti_quantity_parse (text, unit, value, error))
    return tutti_fail_at (error, "--%s: ", name);
  return *value > 0 || tutti_refuse (error, "--%s must be more than 0", name);
}

gboolean
tutti_device_check (const TuttiCluster *cluster, GError **error)
{
  return cluster->device.flops > 0 ||
         tutti_refuse (error, "the cluster does not say how fast a device computes; add "
                              "device.flops, as in --set 'device.flops=989 TFLOP/s'");
}

/* No option is silently ignored. */
static gboolean
check_mode (const TuttiOptions *options, GError **error)
{
  if (tutti_option_text (options, "serve") != NULL)
    return tutti_options_refuse_any (
        options,
        "cp micro-batch zero recompute attention kernels sequence-parallel vpp schedule shards "
        "overlap bucket fusion measured-step fit target-step target-tokens tokens device-mtbf "
        "node-mtbf storage-rate checkpoint-time checkpoint-interval restart compare devices",
        "is for training, so it cannot go with --serve", error);
  return tutti_options_refuse_any (options,
                                   "batch input-len output-len kv-precision max-first-token "
                                   "max-token-time disaggregate prefill-tp prefill-ep prefill-pp",
                                   "needs --serve", error) &&
         (tutti_option_text (options, "compare") != NULL ||
          tutti_options_refuse_any (options, "devices", "needs --compare", error));
}

gboolean
tutti_capacity_options_read (const TuttiOptions *options, TuttiCapacityOptions *asked,
                             GError **error)
{
  asked->search.n_best = DEFAULT_BEST;
  for (char **setting = options->settings; setting != NULL && *setting != NULL; setting++)
    asked->search.fills_domains |= g_str_has_prefix (*setting, "intra.nodes");
  asked->searches =
      tutti_option_text (options, "search") != NULL ||
      (tutti_option_text (options, "tp") == NULL && tutti_option_text (options, "pp") == NULL &&
       tutti_option_text (options, "dp") == NULL);
  return check_mode (options, error) && read_model (options, asked, error) &&
         tutti_budget_read (options, &asked->budget, error) &&
         read_layout (options, &asked->search.wanted, error) &&
         read_methods (options, &asked->search.wanted, error) &&
         read_overlaps (options, &asked->search.wanted, error) &&
         read_stage_layers (tutti_option_text (options, "stage-layers"), asked, error) &&
         read_fusion (tutti_option_text (options, "fusion"), asked, error) &&
         read_target (options, asked, error) && tutti_measured_step_read (options, asked, error) &&
         tutti_own_int (options, "top", 1, MAX_BEST, &asked->search.n_best, error) &&
         tutti_own_int (options, "jobs", 1, TUTTI_MAX_WORKERS, &asked->search.n_workers, error);
}
