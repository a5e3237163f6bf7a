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

typedef enum {
  MODEL,
  GLOBAL_BATCH,
  SEQ_LEN,
  TP,
  PP,
  DP,
  EP,
  CP,
  MICRO_BATCH,
  ZERO,
  RECOMPUTE,
  SKEW,
  BUCKET,
  FUSION,
  TOP,
  TARGET_STEP,
  TARGET_TOKENS,
  JOBS,
  N_TEXTS
} Text;

static const struct {
  const char *name, *placeholder, *help;
} own_options[N_TEXTS] = {
  { "model", "NAME|FILE",
    "A Hugging Face config.json, or llama3-8b, llama3-70b, llama3-405b, gpt3-175b, mixtral-8x7b or "
    "deepseek-v3" },
  { "global-batch", "N", "Sequences a step (default: 4 Mi tokens)" },
  { "seq-len", "N", "Tokens a sequence (default: the model's, up to 8192)" },
  { "tp", "N", "Tensor-parallel degree" },
  { "pp", "N", "Pipeline stages" },
  { "dp", "N", "Data-parallel replicas (default: the devices that are left)" },
  { "ep", "N", "Expert-parallel degree, cut out of the replicas" },
  { "cp", "N", "Context-parallel degree" },
  { "micro-batch", "N", "Sequences a micro-batch (default 1)" },
  { "zero", "0..3", "ZeRO stage; 3 is FSDP (default 1)" },
  { "recompute", "none|full", "Whether layers run forwards again in the backward pass" },
  { "skew", "X", "Zipf exponent of the load in an expert group (default 0, even)" },
  { "bucket", "SIZE", "Least gradient bytes a call (default 100MiB)" },
  { "fusion", "auto|PERCENT,...",
    "Instead, segments for set_split_strategy_by_size; auto tunes them" },
  { "top", "N", "Layouts that a search lists (default 5)" },
  { "target-step", "TIME", "Find the fewest nodes, up to --nodes, whose step is this short" },
  { "target-tokens", "N", "The same for so many tokens a second" },
  { "jobs", "N", "Simulations at once (default: one a core)" },
};

static gboolean
read_int (char **texts, Text which, int least, int most, int *value, GError **error)
{
  g_autofree char *option = g_strconcat ("--", own_options[which].name, NULL);

  return tutti_option_int (option, texts[which], least, most, value, error);
}

static gboolean
read_fusion (char *text, TuttiQuestion *question, GError **error)
{
  TuttiFusion *fusion = &question->search.wanted.fusion;
  double sum = 0;

  question->tunes_fusion = text != NULL && g_ascii_strcasecmp (text, "auto") == 0;
  if (text == NULL || question->tunes_fusion)
    return TRUE;

  g_auto (GStrv) items = tutti_option_list ("--fusion", (char *[]){ text, NULL }, error);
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
read_target (char **texts, TuttiQuestion *question, GError **error)
{
  const TuttiTraining *training = &question->search.wanted;
  double tokens = 0;

  if (texts[TARGET_STEP] != NULL && texts[TARGET_TOKENS] != NULL)
    return tutti_refuse (error, "give --target-step or --target-tokens, not both");
  if (!tutti_option_number ("--target-tokens", texts[TARGET_TOKENS], 1, 1e15, &tokens, error))
    return FALSE;
  if (tokens > 0)
    question->target = (double) training->global_batch * training->length / tokens;
  if (texts[TARGET_STEP] == NULL)
    return TRUE;
  if (!tutti_quantity_parse (texts[TARGET_STEP], TUTTI_SECONDS, &question->target, error)) {
    g_prefix_error (error, "--target-step: ");
    return FALSE;
  }
  return question->target > 0 || tutti_refuse (error, "--target-step must be more than 0 s");
}

static gboolean
read_model (char **texts, TuttiQuestion *question, GError **error)
{
  TuttiTraining *training = &question->search.wanted;

  if (texts[MODEL] == NULL)
    return tutti_refuse (
        error, "no model given; use --model with a config.json or a name such as llama3-70b");
  training->model = question->model = tutti_model_load (texts[MODEL], error);
  if (question->model == NULL) {
    g_prefix_error (error, "--model: ");
    return FALSE;
  }
  training->length = question->model->default_length;
  if (!read_int (texts, SEQ_LEN, 1, MAX_LENGTH, &training->length, error))
    return FALSE;
  training->global_batch = CLAMP (DEFAULT_BATCH_TOKENS / training->length, 1, MAX_BATCH);
  return read_int (texts, GLOBAL_BATCH, 1, MAX_BATCH, &training->global_batch, error);
}

static gboolean
read_layout (char **texts, TuttiTraining *training, GError **error)
{
  static const char *const recompute_names[] = { "none", "full", NULL };
  int *const degrees[] = { &training->tp, &training->pp, &training->dp,
                           &training->ep, &training->cp, &training->micro_batch };

  for (Text which = TP; which <= MICRO_BATCH; which++) {
    *degrees[which - TP] = TUTTI_OPEN;
    if (!read_int (texts, which, 1, TUTTI_MAX_DEVICES, degrees[which - TP], error))
      return FALSE;
  }
  training->zero = training->recomputes = TUTTI_OPEN;
  training->bucket_bytes = TUTTI_DEFAULT_BUCKET;
  if (texts[BUCKET] != NULL && texts[FUSION] != NULL)
    return tutti_refuse (error, "give --bucket or --fusion, not both");
  return read_int (texts, ZERO, 0, 3, &training->zero, error) &&
         tutti_option_name ("--recompute", texts[RECOMPUTE], recompute_names, &training->recomputes,
                            error) &&
         tutti_option_number ("--skew", texts[SKEW], 0, TUTTI_MAX_SKEW, &training->skew, error) &&
         tutti_option_size ("--bucket", texts[BUCKET], 0, &training->bucket_bytes, error);
}

static gboolean
read_texts (char **texts, TuttiQuestion *question, GError **error)
{
  question->search.n_best = DEFAULT_BEST;
  question->searches |= texts[TP] == NULL && texts[PP] == NULL && texts[DP] == NULL;
  return read_model (texts, question, error) &&
         read_layout (texts, &question->search.wanted, error) &&
         read_fusion (texts[FUSION], question, error) && read_target (texts, question, error) &&
         read_int (texts, TOP, 1, MAX_BEST, &question->search.n_best, error) &&
         read_int (texts, JOBS, 1, TUTTI_MAX_WORKERS, &question->search.n_workers, error);
}

gboolean
tutti_question_parse (TuttiQuestion *question, TuttiOptions *options, char **argv, GError **error)
{
  char *texts[N_TEXTS] = { NULL };
  GOptionEntry entries[N_TEXTS + 2] = {
    [N_TEXTS] = { "search", 0, 0, G_OPTION_ARG_NONE, &question->searches,
                  "Search what the options leave open; the default without --tp, --pp and --dp",
                  NULL },
  };
  const TuttiUsage usage = {
    .summary = "Predict a training step, or search its layout or its cluster's size. -o writes a "
               "plan for all of its groups.",
    .groups = TUTTI_OPTIONS_WORKLOAD | TUTTI_OPTIONS_OUTPUT | TUTTI_OPTIONS_REPORT,
    .entries = entries,
  };

  for (Text i = 0; i < N_TEXTS; i++)
    entries[i] =
        (GOptionEntry){ own_options[i].name,       i == JOBS ? 'j' : 0, 0,
                        G_OPTION_ARG_FILENAME,     &texts[i],           own_options[i].help,
                        own_options[i].placeholder };

  const gboolean valid =
      tutti_options_parse (options, &usage, argv, error) && read_texts (texts, question, error);
  for (Text i = 0; i < N_TEXTS; i++)
    g_free (texts[i]);
  return valid;
}
