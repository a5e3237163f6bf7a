#include "cli/commands/capacity/capacity.h"

#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/workloads.h"
#include "cli/commands/tune/tune.h"
#include "cli/output/console.h"
#include "cli/report/report.h"
#include "sim/capacity/step/placement.h"
#include "sim/capacity/step/step-fit.h"

/* Where the search for a cluster's size ends, unless --nodes says. */
enum { MAX_SEARCHED_DEVICES = 32768 };

typedef struct {
  const TuttiOptions *options;
  TuttiCapacityOptions asked;
  TuttiStudy *study;
  GArray *steps; /* of TuttiTrainingStep, the best first */
  TuttiTrainingStep by_default;
} Capacity;

static void
clear_capacity (Capacity *capacity)
{
  g_clear_pointer (&capacity->steps, g_array_unref);
  tutti_study_free (capacity->study);
  tutti_model_free (capacity->asked.model);
  g_free (capacity->asked.stage_layers);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Capacity, clear_capacity)

static void
settle (int *value, int default_value)
{
  if (*value == TUTTI_OPEN)
    *value = default_value;
}

static void
settle_all_but_dp (TuttiTraining *training)
{
  settle (&training->tp, 1);
  settle (&training->cp, 1);
  settle (&training->pp, 1);
  settle (&training->vpp, 1);
  settle (&training->ep, 1);
  settle (&training->micro_batch, 1);
  settle (&training->zero, 1);
  settle (&training->recompute, TUTTI_RECOMPUTE_NONE);
}

static gboolean
settle_size (Capacity *capacity, GError **error)
{
  TuttiTraining *training = &capacity->asked.search.wanted;
  const int n_devices = tutti_cluster_size (capacity->study->cluster);
  const double replica = (double) training->tp * training->cp * training->pp;
  const gboolean is_open = tutti_options_size_is_open (capacity->options);

  settle (&training->dp, MAX ((int) (n_devices / replica), 1));
  if (!is_open && training->ep > 1 && replica * training->dp * training->ep == n_devices) {
    tutti_note ("expert groups are cut out of the replicas, so --dp %d --ep %d is read as --dp %d",
                training->dp, training->ep, training->dp * training->ep);
    training->dp *= training->ep;
  }

  const double needed = replica * training->dp;
  /* A fit is made to predict other sizes. */
  const gboolean follows_job = capacity->options->nodes == NULL &&
                               capacity->options->plan == NULL &&
                               tutti_step_was_fitted (capacity->study->cluster);
  if (needed > TUTTI_MAX_DEVICES || (needed != n_devices && !is_open && !follows_job))
    return tutti_refuse (error,
                         "tp %d x cp %d x pp %d x dp %d is %.0f devices, but the cluster has %d; "
                         "change those or --nodes",
                         training->tp, training->cp, training->pp, training->dp, needed, n_devices);
  return tutti_training_check (training, error) &&
         tutti_study_fit (capacity->study, (int) needed, error);
}

static TuttiTrainingStep *
best_step (const Capacity *capacity)
{
  return &g_array_index (capacity->steps, TuttiTrainingStep, 0);
}

static gboolean
place_job (Capacity *capacity, GError **error)
{
  TuttiStudy *study = capacity->study;
  const int whole = study->cluster->intra.nodes, used = tutti_placement_nodes (study->cluster);

  if (used == whole || capacity->asked.search.fills_domains || study->plan != NULL)
    return TRUE;

  TuttiCluster *placed = tutti_placement_cluster (study->cluster, error);
  if (placed == NULL)
    return FALSE;
  tutti_note ("the job takes %d of the %d nodes of each domain; --set intra.nodes=%d fills them",
              used, whole, whole);
  tutti_cluster_free (study->cluster);
  study->cluster = placed;
  return TRUE;
}

/* As little as makes the layout fit, and none if nothing does. */
static void
choose_recomputation (TuttiTraining *training, const TuttiCluster *cluster)
{
  const double room = cluster->device.memory;
  TuttiTraining trial = *training;

  for (trial.recompute = 0; room > 0 && trial.recompute <= TUTTI_RECOMPUTE_FULL;
       trial.recompute++) {
    if (tutti_training_memory (&trial, cluster).total > room)
      continue;
    if (trial.recompute != TUTTI_RECOMPUTE_NONE)
      tutti_note ("this layout needs --recompute %s to fit, so that is taken",
                  tutti_recompute_names[trial.recompute]);
    training->recompute = trial.recompute;
    return;
  }
}

/* Leaves the step unpredicted. */
static gboolean
take_layout (Capacity *capacity, GError **error)
{
  TuttiTraining *training = &capacity->asked.search.wanted;
  const gboolean may_recompute = training->recompute == TUTTI_OPEN;

  settle_all_but_dp (training);
  if (!settle_size (capacity, error) || !place_job (capacity, error))
    return FALSE;
  if (may_recompute)
    choose_recomputation (training, capacity->study->cluster);

  const double needed = tutti_training_memory (training, capacity->study->cluster).total;
  const double room = capacity->study->cluster->device.memory;
  if (room > 0 && needed > room)
    tutti_note ("warning: this layout needs %.1f GB a device, and there are %.1f; try --recompute "
                "full, --zero 3 or --search",
                needed / 1e9, room / 1e9);
  capacity->steps = g_array_new (FALSE, FALSE, sizeof (TuttiTrainingStep));
  g_array_append_vals (capacity->steps, &(TuttiTrainingStep){ .training = *training }, 1);
  return TRUE;
}

static gboolean
search_nodes (Capacity *capacity, const TuttiSetup *setup, GError **error)
{
  TuttiCapacityOptions *asked = &capacity->asked;
  const int per_node = setup->cluster->devices_per_node;
  const int most_nodes = capacity->options->nodes != NULL
                             ? setup->cluster->nodes
                             : MAX (MAX_SEARCHED_DEVICES / per_node, 1);

  if (setup->plan != NULL)
    return tutti_refuse (error, "--plan is for one size of cluster, so it cannot go with a target");
  if (!asked->searches)
    settle_all_but_dp (&asked->search.wanted);
  capacity->steps = tutti_search_nodes (&asked->search, setup, asked->target, most_nodes, error);
  if (capacity->steps != NULL && asked->search.skips_sizes)
    tutti_note ("many sizes fell short, so not all were tried; a smaller one may also do");
  return capacity->steps != NULL &&
         tutti_study_resize (capacity->study, best_step (capacity)->nodes, per_node, error) &&
         place_job (capacity, error);
}

static gboolean
find_layouts (Capacity *capacity, GError **error)
{
  TuttiLayoutSearch *search = &capacity->asked.search;

  if (capacity->asked.searches && capacity->asked.target == 0 && !place_job (capacity, error))
    return FALSE;

  const TuttiSetup setup = tutti_study_setup (capacity->study, capacity->options);
  search->progress = tutti_progress;
  if (capacity->asked.target > 0)
    return search_nodes (capacity, &setup, error);
  if (!capacity->asked.searches)
    return take_layout (capacity, error);
  capacity->steps = tutti_search_layouts (search, &setup, error);
  if (capacity->steps != NULL)
    tutti_note (
        "%d layouts fit; the %d most promising were estimated, and the best of those simulated",
        search->n_fitting, search->n_estimated);
  return capacity->steps != NULL;
}

static gboolean
predict_best (Capacity *capacity, const TuttiSetup *setup, gboolean tunes_fusion, GError **error)
{
  g_autoptr (TuttiTimes) times = tutti_times_new (setup, FALSE);
  const TuttiTraining training = best_step (capacity)->training;

  tutti_progress (0, tunes_fusion ? "tuning the fusion" : "simulating the step");
  if (tunes_fusion)
    return tutti_fusion_tune (&training, times, best_step (capacity), &capacity->by_default, error);
  return tutti_step_predict (&training, times, best_step (capacity), error);
}

static gboolean
write_plan (Capacity *capacity, TuttiSetup *setup, GError **error)
{
  g_autoptr (TuttiWorkload) workload =
      tutti_step_graph_short (&best_step (capacity)->training, setup->cluster);
  const TuttiTuneOptions how = { .n_workers = capacity->asked.search.n_workers };
  gboolean is_deployed[TUTTI_N_DEPLOYMENTS] = { FALSE };

  g_clear_pointer (&capacity->study->plan, tutti_plan_free);
  if (!tutti_study_take_calls (capacity->study, setup, workload, error))
    return FALSE;

  g_autoptr (TuttiTable) tuned =
      tutti_study_tune (capacity->study, &how, capacity->options->output, is_deployed, error);
  if (tuned != NULL)
    tutti_note_deployments (is_deployed, capacity->options->output);
  setup->plan = capacity->study->plan;
  return tuned != NULL;
}

static gboolean
refine_best (Capacity *capacity, GError **error)
{
  TuttiSetup setup = tutti_study_setup (capacity->study, capacity->options);

  if (capacity->asked.tunes_fusion && !predict_best (capacity, &setup, TRUE, error))
    return FALSE;
  if (capacity->options->output != NULL && !write_plan (capacity, &setup, error))
    return FALSE;
  return (best_step (capacity)->seconds > 0 && capacity->options->output == NULL) ||
         predict_best (capacity, &setup, FALSE, error);
}

/* A plan that was just written has left its calls in the study. */
static gboolean
write_report (Capacity *capacity, GError **error)
{
  TuttiStudy *study = capacity->study;
  const TuttiSetup setup = tutti_study_setup (study, capacity->options);
  g_autoptr (TuttiTable) table =
      tutti_steps_table (capacity->steps, NULL, study->cluster, &capacity->asked.budget);
  g_autoptr (TuttiWorkload) workload =
      tutti_step_graph_short (&best_step (capacity)->training, study->cluster);
  g_autoptr (TuttiTable) passes = tutti_passes_table (&best_step (capacity)->training, &setup);

  if (capacity->options->output == NULL && !tutti_study_take_calls (study, &setup, workload, error))
    return FALSE;
  if (!tutti_study_follow_plan (study, TRUE, error))
    return FALSE;
  return tutti_report_write (
      &(TuttiReport){ .results = table, .study = study, .lists_calls = TRUE, .passes = passes },
      capacity->options, error);
}

static gboolean
run_capacity (TuttiOptions *options, GError **error)
{
  g_auto (Capacity) capacity = { .options = options };

  if (!tutti_capacity_options_read (options, &capacity.asked, error))
    return FALSE;
  if (tutti_option_text (options, "serve") != NULL)
    return tutti_serve_run (options, &capacity.asked, error);
  if (tutti_option_text (options, "compare") != NULL)
    return tutti_compare_run (options, &capacity.asked, error);
  capacity.study = tutti_workload_study (capacity.options, error);
  if (capacity.study == NULL || !tutti_device_check (capacity.study->cluster, error))
    return FALSE;

  /* A fitted file keeps whole nodes and domains, whatever part of them the timed job takes. */
  g_autoptr (cJSON) description = cJSON_Duplicate (capacity.study->cluster->json, TRUE);
  return find_layouts (&capacity, error) &&
         (capacity.asked.fit_path == NULL ||
          tutti_measured_step_fit (&capacity.asked, options, description, capacity.study,
                                   best_step (&capacity), error)) &&
         refine_best (&capacity, error) &&
         tutti_steps_print (
             capacity.steps, capacity.asked.tunes_fusion ? &capacity.by_default : NULL,
             capacity.study->cluster, &capacity.asked.budget, capacity.options->format, error) &&
         (capacity.options->report == NULL || write_report (&capacity, error));
}

static TuttiWorkload *
write_step (Capacity *capacity, gboolean merges, GError **error)
{
  double host_wait;

  capacity->asked.search.fills_domains = TRUE;
  if (capacity->asked.searches || capacity->asked.tunes_fusion)
    return tutti_refuse_null (error, "nothing is searched here; give the layout, such as --tp 8 "
                                     "--pp 4, and no --fusion auto");
  if (!tutti_device_check (capacity->study->cluster, error) || !take_layout (capacity, error))
    return NULL;

  g_autoptr (TuttiStages) stages =
      tutti_stages_new (&best_step (capacity)->training, capacity->study->cluster);
  g_autoptr (TuttiWorkload) workload =
      tutti_step_graph_write (stages, &stages->pipeline, merges, &host_wait);
  return tutti_workload_check (workload, error) ? g_steal_pointer (&workload) : NULL;
}

TuttiWorkload *
tutti_capacity_step (const TuttiOptions *options, TuttiStudy *study, gboolean merges,
                     GError **error)
{
  g_auto (Capacity) capacity = { .options = options };

  if (!tutti_options_refuse_any (options,
                                 "serve compare target-step target-tokens measured-step fit tokens",
                                 "is not for a job that shares the fabric", error) ||
      !tutti_capacity_options_read (options, &capacity.asked, error))
    return NULL;
  capacity.study = study;

  TuttiWorkload *workload = write_step (&capacity, merges, error);
  capacity.study = NULL;
  return workload;
}

const TuttiCommand tutti_capacity_command = {
  .name = "capacity",
  .brief = "predict training or serving, its layout and its cost",
  .summary = "Predict a training step, or search its layout or its cluster's size. -o writes a "
             "plan for all of its groups. --tokens adds the days and the cost of a run, and --serve "
             "predicts serving.",
  .groups = TUTTI_OPTIONS_WORKLOAD | TUTTI_OPTIONS_OUTPUT | TUTTI_OPTIONS_REPORT,
  .own = {
  { "model", "NAME|FILE",
    "A Hugging Face config.json, or llama3-8b, llama3-70b, llama3-405b, gpt3-175b, mixtral-8x7b or "
    "deepseek-v3", 0 },
  { "global-batch", "N", "Sequences a step (default: 4 Mi tokens)", 0 },
  { "seq-len", "N", "Tokens a sequence (default: the model's, up to 8192)", 0 },
  { "tp", "N", "Tensor-parallel degree", 0 },
  { "pp", "N", "Pipeline stages", 0 },
  { "dp", "N", "Data-parallel replicas (default: the devices that are left)", 0 },
  { "ep", "N", "Expert-parallel degree, cut out of the replicas", 0 },
  { "cp", "N", "Context-parallel degree", 0 },
  { "micro-batch", "N", "Sequences a micro-batch (default 1)", 0 },
  { "zero", "0..3", "ZeRO stage; 3 is FSDP (default 1)", 0 },
  { "recompute", "WHAT", "What runs again in the backward pass: none (default), selective or full", 0 },
  { "precision", "TYPE", "Of the matrix products: bf16 (default), fp16 or fp8", 0 },
  { "attention", "KIND", "flash (default) or unfused", 0 },
  { "kernels", "fused|native", "Transformer Engine's, or PyTorch's own (the default with --zero 3)", 0 },
  { "sequence-parallel", "on|off", "Whether a tensor group also cuts up norms (default on)", 0 },
  { "vpp", "N", "Chunks a pipeline stage (default 1)", 0 },
  { "schedule", "NAME", "Of the pipeline: 1f1b (default), gpipe, zero-bubble or dualpipe", 0 },
  { "stage-layers", "N,...", "The layers of each stage, or of each chunk (default: balanced)", 0 },
  { "etp", "N", "Slices of an expert (default: what of tp is not in ep)", 0 },
  { "shards", "N", "Replicas that share out what ZeRO shards (default: all)", 0 },
  { "overlap", "GROUP,...", "Whose calls run beside computation: all, none, or some of tp, cp, ep, dp and pp", 0 },
  { "skew", "X", "Zipf exponent of the load in an expert group (default 0, even)", 0 },
  { "bucket", "SIZE", "Least gradient bytes a call (default 100MiB)", 0 },
  { "fusion", "auto|PERCENT,...",
    "Instead, segments for set_split_strategy_by_size; auto tunes them", 0 },
  { "measured-step", "TIME", "How long a step of this layout really took, for --fit", 0 },
  { "fit", "FILE", "Write a cluster file whose device is fitted to that step", 0 },
  { "top", "N", "Layouts that a search lists (default 5)", 0 },
  { "target-step", "TIME", "Find the fewest nodes, up to --nodes, whose step is this short", 0 },
  { "target-tokens", "N", "The same for so many tokens a second", 0 },
  { "tokens", "N", "The tokens of the whole run, such as 15T, for its days and cost", 0 },
  { "hourly-price", "X", "The price of a device for an hour", 0 },
  { "price", "X", "Instead, the price to buy a device, with its share of nodes and network", 0 },
  { "lifetime", "TIME", "Over which --price is written off (default 4y)", 0 },
  { "power", "WATTS", "What a device draws, with its share of nodes, network and cooling", 0 },
  { "energy-price", "X", "The price of a kWh", 0 },
  { "device-mtbf", "TIME", "The mean time between failures of one device, such as 50000h", 0 },
  { "node-mtbf", "TIME", "The same for one node", 0 },
  { "storage-rate", "RATE", "At which the whole job writes or reads a checkpoint", 0 },
  { "checkpoint-time", "TIME", "Instead, how long a checkpoint stops the job", 0 },
  { "checkpoint-interval", "TIME", "The work between checkpoints (default: the best)", 0 },
  { "restart", "TIME", "From a failure until the job reads its checkpoint (default 10min)", 0 },
  { "compare", "CLUSTER,...", "Search these for cost against time; prices and power may be lists too", 0 },
  { "devices", "N,...", "The sizes for --compare", 0 },
  { "serve", NULL, "Predict serving in place of training", 0 },
  { "batch", "N", "Sequences served at once (default: the most that fit and meet the limits)", 0 },
  { "input-len", "N", "Tokens of a prompt (default 1024)", 0 },
  { "output-len", "N", "Tokens of an answer (default 256)", 0 },
  { "kv-precision", "TYPE", "Of the KV cache: bf16 (default), fp16 or fp8", 0 },
  { "max-first-token", "TIME", "The limit for the first token of a prompt that meets no queue", 0 },
  { "max-token-time", "TIME", "The limit for each further token", 0 },
  { "disaggregate", NULL, "Prefill in a pool of its own; --tp, --ep and so on are then for decode", 0 },
  { "prefill-tp", "N", "--tp for that pool (default: searched)", 0 },
  { "prefill-ep", "N", "--ep for it", 0 },
  { "prefill-pp", "N", "--pp for it", 0 },
TUTTI_JOBS_OPTION,
  { "search", NULL, "Search what the options leave open; the default without --tp, --pp and --dp", 0 },
  },
  .run = run_capacity,
};
