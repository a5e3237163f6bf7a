/* Prefill and decode are forward passes through the parts that training has. Engines replay
 * recorded graphs, so the host costs nothing. */
#include "sim/capacity/serving/serving.h"

#include "base/core/error.h"
#include "sim/capacity/cache.h"
#include "sim/capacity/step/passes.h"
#include "sim/capacity/step/placement.h"
#include "topologies/cluster/nodes.h"
#include "topologies/description/load.h"

/* The most tokens of prompts that an engine takes through the model at once. */
enum { PASS_TOKENS = 8192 };

/* Seconds of one pass: through all stages, on the slowest, and in calls. */
typedef struct {
  double all, slowest, calls;
} PassTime;

typedef struct {
  const TuttiServing *serving;
  TuttiTimes *times;
  unsigned shortcuts;
  GError *error; /* the first */
} PassTimer;

static int
divide_up (int whole, int part)
{
  return (whole + part - 1) / part;
}

/* For @n_sequences of each replica, with @length new tokens after @context cached ones. */
static TuttiTraining
describe_pass (const TuttiServing *serving, int n_sequences, int length, double context)
{
  TuttiTraining pass = serving->layout;

  pass.cp = pass.vpp = 1;
  pass.micro_batch = n_sequences;
  pass.global_batch = n_sequences * pass.dp;
  pass.length = length;
  pass.bucket_bytes = TUTTI_DEFAULT_BUCKET;
  pass.serving.is_on = TRUE;
  pass.serving.context = context;
  return pass;
}

gboolean
tutti_serving_check (const TuttiServing *serving, GError **error)
{
  const TuttiTraining pass = describe_pass (serving, 1, 1, 0);

  if ((double) pass.tp * pass.dp * pass.pp > TUTTI_MAX_DEVICES)
    return tutti_refuse (error, "tp %d x dp %d x pp %d is more than the limit of %d devices",
                         pass.tp, pass.dp, pass.pp, TUTTI_MAX_DEVICES);
  return tutti_training_check (&pass, error);
}

/* The embedding and the head stay in 16 bits. Each slice has a compressing matrix whole. */
static double
weight_bytes (const TuttiTraining *pass, const TuttiPart *part)
{
  double parameters = part->parameters[0] + part->parameters[1];

  if (part->layer == NULL)
    return parameters * TUTTI_NUMBER_BYTES;
  for (int i = 0; i < TUTTI_MAX_PROJECTIONS; i++) {
    const TuttiProjection *each = &part->layer->mixer.projections[i];
    if (each->kind == TUTTI_COMPRESSING)
      parameters += each->inputs * each->outputs * (1 - 1.0 / pass->tp);
  }
  return parameters * (pass->precision == TUTTI_TRAIN_FP8 ? 1 : TUTTI_NUMBER_BYTES);
}

/* Only one layer's tensors exist at a time. */
static TuttiServingMemory
stage_memory (const TuttiServing *serving, const TuttiStages *stages, int stage)
{
  const TuttiTraining *pass = stages->training;
  const double device = stages->cluster->device.memory;
  const int length =
      serving->input_length + (serving->pool == TUTTI_PREFILL_ONLY ? 0 : serving->output_length);
  TuttiServingMemory memory = { .reserved = stages->cluster->device.reserved_memory };

  for (int i = stages->chunks[stage].first; i <= stages->chunks[stage].last; i++) {
    const TuttiPart *part = stages->parts[i];

    memory.weights += weight_bytes (pass, part);
    if (part->layer == NULL)
      continue;
    memory.workspace = MAX (memory.workspace, part->activations);
    memory.sequence += tutti_cache_bytes (pass, &part->layer->mixer, length);
    memory.prompt += tutti_cache_bytes (pass, &part->layer->mixer, serving->input_length);
  }

  const double fixed = memory.weights + memory.workspace + memory.reserved;
  const double most =
      device > 0 ? floor ((device - fixed) / MAX (memory.sequence, 1)) * pass->dp : INFINITY;
  memory.max_batch = (int) CLAMP (most, 0, TUTTI_MAX_SERVED_BATCH);
  memory.cache = memory.sequence * divide_up (MAX (serving->batch, 1), pass->dp);
  memory.total = fixed + memory.cache;
  return memory;
}

TuttiServingMemory
tutti_serving_memory (const TuttiServing *serving, const TuttiCluster *cluster)
{
  const TuttiTraining pass = describe_pass (serving, 1, PASS_TOKENS, 0);
  g_autoptr (TuttiStages) stages = tutti_stages_new (&pass, cluster);
  TuttiServingMemory fullest = stage_memory (serving, stages, 0);

  for (int stage = 1; stage < pass.pp; stage++) {
    const TuttiServingMemory memory = stage_memory (serving, stages, stage);
    const int max_batch = MIN (fullest.max_batch, memory.max_batch);
    const double prompt = MAX (fullest.prompt, memory.prompt);

    if (memory.total > fullest.total)
      fullest = memory;
    fullest.max_batch = max_batch;
    fullest.prompt = prompt;
  }
  return fullest;
}

TuttiCluster *
tutti_serving_cluster (const TuttiCluster *cluster, int n_devices, GError **error)
{
  const int per_node = MIN (cluster->devices_per_node, n_devices);
  const TuttiClusterOverrides size = { n_devices / per_node,
                                       .devices_per_node =
                                           per_node < cluster->devices_per_node ? per_node : 0 };

  if (n_devices == tutti_cluster_size (cluster))
    return tutti_placement_cluster (cluster, error);
  if (n_devices % per_node != 0 || tutti_nodes_differ_in_size (cluster))
    return tutti_refuse_null (error, "%d devices do not fill whole nodes of %d devices each",
                              n_devices, per_node);

  g_autoptr (TuttiCluster) sized = tutti_cluster_from_json (cluster->json, &size, error);
  if (sized == NULL)
    g_prefix_error (error, "on %d x %d devices: ", size.nodes, per_node);
  return sized != NULL ? tutti_placement_cluster (sized, error) : NULL;
}

static double
call_seconds (PassTimer *timer, TuttiRequest request)
{
  const TuttiTiming *timing = request.bytes > 0 && timer->error == NULL
                                  ? tutti_times_get (timer->times, &request, &timer->error)
                                  : NULL;

  if (timing == NULL)
    return 0;
  timer->shortcuts |= timing->alone.approximations;
  return timing->alone.seconds;
}

/* A stage hands on its tokens, a share from each slice, and the last gathers the logits. */
static double
handover_seconds (PassTimer *timer, const TuttiTraining *pass, gboolean is_last)
{
  const double logits = (double) pass->micro_batch * pass->model->vocabulary * TUTTI_NUMBER_BYTES;
  const double bytes = is_last ? logits : tutti_hidden_bytes (pass);
  const TuttiRequest send = tutti_step_request (TUTTI_SENDRECV, tutti_role_shape (pass, TUTTI_PP),
                                                is_last ? 0 : bytes / pass->tp);

  return call_seconds (timer, send) +
         call_seconds (
             timer, tutti_step_request (TUTTI_ALLGATHER, tutti_role_shape (pass, TUTTI_TP), bytes));
}

static PassTime
time_pass (PassTimer *timer, int n_sequences, int length, double context)
{
  const TuttiTraining pass = describe_pass (timer->serving, n_sequences, length, context);
  g_autoptr (TuttiStages) stages = tutti_stages_new (&pass, timer->times->setup->cluster);
  PassTime time = { 0 };

  for (int stage = 0; stage < pass.pp; stage++) {
    const TuttiChunk *chunk = &stages->chunks[stage];
    g_auto (TuttiPassWork) work = { 0 };
    double calls = handover_seconds (timer, &pass, stage == pass.pp - 1);

    tutti_pass_work_add (&work, stages, TUTTI_PASS_FORWARD, chunk->first, chunk->last);
    for (size_t i = 0; i < work.calls.length; i++)
      calls += work.calls.items[i].count * call_seconds (timer, work.calls.items[i].request);
    time.all += work.device + calls;
    time.slowest = MAX (time.slowest, work.device + calls);
    time.calls += calls;
  }
  return time;
}

static int
count_pass_prompts (const TuttiServing *serving)
{
  return MAX (PASS_TOKENS / serving->input_length, 1);
}

/* Passes follow each other through the stages. */
static void
time_prefill (PassTimer *timer, int n_prompts, TuttiInstance *instance)
{
  const TuttiServing *serving = timer->serving;
  const int length = serving->input_length;
  const int a_pass = MIN (count_pass_prompts (serving), divide_up (n_prompts, serving->layout.pp));
  const int n_full = n_prompts / a_pass, rest = n_prompts % a_pass;
  const PassTime full = time_pass (timer, a_pass, length, 0);
  const double last = rest > 0 ? time_pass (timer, rest, length, 0).slowest : 0;

  instance->prefill = full.all + (n_full - 1) * full.slowest + last;
  instance->prompt_period = full.slowest / a_pass / serving->layout.dp;
  instance->lone_prefill = time_pass (timer, 1, length, 0).all;
  instance->prefill_calls = full.calls / full.all;
}

/* Each stage works on a part of the batch, whose sequences have their mean length. */
static void
time_decode (PassTimer *timer, int n_sequences, TuttiInstance *instance)
{
  const TuttiServing *serving = timer->serving;
  const int a_pass = divide_up (n_sequences, serving->layout.pp);
  const PassTime pass =
      time_pass (timer, a_pass, 1, serving->input_length + serving->output_length / 2.0);

  instance->token = MAX (pass.all, divide_up (n_sequences, a_pass) * pass.slowest);
  instance->token_calls = pass.calls / pass.all;
}

static TuttiInstance
predict_batch (PassTimer *timer, int batch)
{
  const TuttiServing *serving = timer->serving;
  const TuttiCluster *cluster = timer->times->setup->cluster;
  const int a_replica = divide_up (batch, serving->layout.dp);
  TuttiInstance instance = { *serving, .nodes = cluster->nodes };

  instance.serving.batch = batch;
  if (serving->pool != TUTTI_DECODE_ONLY)
    time_prefill (timer, a_replica, &instance);
  if (serving->pool != TUTTI_PREFILL_ONLY)
    time_decode (timer, a_replica, &instance);
  /* During one answer, each other sequence of the replica is replaced once. */
  instance.steady_token = instance.token;
  if (serving->pool == TUTTI_BOTH_PHASES && serving->output_length > 1)
    instance.steady_token +=
        instance.prefill * (1 - 1.0 / a_replica) / (serving->output_length - 1);
  instance.memory = tutti_serving_memory (&instance.serving, cluster);
  instance.shortcuts = timer->shortcuts;
  return instance;
}

gboolean
tutti_instance_meets_limits (const TuttiInstance *instance)
{
  const TuttiServing *serving = &instance->serving;

  return (serving->max_first_token == 0 || instance->lone_prefill <= serving->max_first_token) &&
         (serving->max_token_time == 0 || instance->steady_token <= serving->max_token_time);
}

/* Prefill alone needs no more prompts than fill a pass on each stage. */
static int
choose_batch (PassTimer *timer)
{
  const TuttiServing *serving = timer->serving;
  const int dp = serving->layout.dp;
  int low = 1;
  int high = MAX (tutti_serving_memory (serving, timer->times->setup->cluster).max_batch / dp, 1);

  if (serving->pool == TUTTI_PREFILL_ONLY)
    return dp * MIN (high, count_pass_prompts (serving) * serving->layout.pp);
  while (serving->max_token_time > 0 && low < high) {
    const int middle = (low + high + 1) / 2;

    if (predict_batch (timer, middle * dp).steady_token <= serving->max_token_time)
      low = middle;
    else
      high = middle - 1;
  }
  return dp * high;
}

gboolean
tutti_instance_predict (const TuttiServing *serving, const TuttiSetup *setup,
                        TuttiInstance *instance, GError **error)
{
  g_autoptr (TuttiCluster) cluster =
      tutti_serving_cluster (setup->cluster, tutti_serving_devices (serving), error);
  TuttiSetup own = *setup;

  if (cluster == NULL)
    return FALSE;
  own.cluster = cluster;

  g_autoptr (TuttiTimes) times = tutti_times_new (&own, FALSE);
  PassTimer timer = { serving, .times = times };
  times->is_brief = setup->fold != TUTTI_FOLD_OFF;
  *instance = predict_batch (&timer, serving->batch > 0 ? serving->batch : choose_batch (&timer));
  if (timer.error != NULL)
    g_propagate_error (error, timer.error);
  return timer.error == NULL;
}

/* Prefill gives the first token. */
double
tutti_instance_rate (const TuttiInstance *instance)
{
  const TuttiServing *serving = &instance->serving;

  if (serving->pool == TUTTI_PREFILL_ONLY)
    return 1 / instance->prompt_period;
  return serving->batch / (instance->prefill + (serving->output_length - 1) * instance->token);
}
