#include "sim/capacity/script.h"

#include <math.h>

const char *const tutti_role_names[] = { "tp", "cp", "ep", "dp", "edp", "pp", NULL };

enum { NO_CALL = -1 };

typedef enum { FORWARDS, BACKWARDS } Direction;

/* Indices of the workload's calls, or NO_CALL where a group has one member. */
typedef struct {
  int gather, scatter;
} Pair;

/* The calls that depend on a layer's shape. */
typedef struct {
  Pair context, expert_tokens;
  int dispatch;
} LayerCalls;

typedef struct {
  const TuttiTraining *training;
  TuttiWorkload *workload;
  Pair tokens;
  int handover;
  LayerCalls *layers;
  /* Weights are gathered in communicators of their own, so as not to queue behind gradients. */
  int reducers[2], gatherers[2];
  /* Of the stage that is being written. */
  int stage;
  const GArray *parts, *buckets;
  TuttiActionId last;        /* of the computations and the calls that block them */
  TuttiActionId last_bucket; /* what came last before the present bucket's work */
} Script;

TuttiShape
tutti_role_shape (const TuttiTraining *training, TuttiRole role)
{
  switch (role) {
  case TUTTI_TP:
    return (TuttiShape){ training->tp, 1 };
  case TUTTI_CP:
    return (TuttiShape){ training->cp, training->tp };
  case TUTTI_EP:
    return (TuttiShape){ training->ep, tutti_training_expert_tp (training) };
  case TUTTI_PP:
    return (TuttiShape){ training->pp, tutti_training_stage_size (training) };
  default:
    return tutti_training_replicas (training, role == TUTTI_EDP);
  }
}

static int
add_communicator (Script *script, TuttiRole role)
{
  return tutti_workload_shape (script->workload, tutti_role_names[role],
                               tutti_role_shape (script->training, role));
}

/* Pads to whole blocks, as frameworks do. */
static int
find_call (Script *script, int communicator, TuttiOperator op, double bytes)
{
  const int size = script->workload->communicators.items[communicator].size;
  const double granule = (double) tutti_request_granule (op, TUTTI_BF16, size);
  const TuttiRequest request = { op, TUTTI_BF16,
                                 .bytes = (uint64_t) MIN (ceil (bytes / granule) * granule,
                                                          2.0 * TUTTI_MAX_BYTES),
                                 .skew = op == TUTTI_ALLTOALLV ? script->training->skew : 0 };

  if (size == 1 || bytes == 0)
    return NO_CALL;
  return tutti_workload_call (script->workload,
                              &(TuttiWorkloadCall){ communicator, .request = request });
}

static Pair
find_pair (Script *script, int communicator, double bytes)
{
  const int gather = find_call (script, communicator, TUTTI_ALLGATHER, bytes);

  return (Pair){ gather, find_call (script, communicator, TUTTI_REDUCESCATTER, bytes) };
}

/* Context slices exchange their keys and values, or one state for each sequence. */
static double
context_bytes (const TuttiTraining *training, const TuttiMixer *mixer)
{
  const double keys =
      tutti_training_tokens (training) * mixer->kv_width / CLAMP (mixer->kv_heads, 1, training->tp);

  return (keys + training->micro_batch * mixer->state / training->tp) * training->cp *
         TUTTI_NUMBER_BYTES;
}

static void
list_layer_calls (Script *script)
{
  const TuttiTraining *training = script->training;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double imbalance = tutti_training_imbalance (training);
  const int expert_tp = tutti_training_expert_tp (training);
  const int context = add_communicator (script, TUTTI_CP);
  const int slices = tutti_workload_shape (script->workload, tutti_role_names[TUTTI_TP],
                                           (TuttiShape){ expert_tp, 1 });
  const int experts = add_communicator (script, TUTTI_EP);

  for (int i = 0; i < training->model->n_layers; i++) {
    const TuttiLayer *layer = &training->model->layers[i];
    const double dispatched =
        tokens * layer->feed.active_experts * layer->feed.expert_width * TUTTI_NUMBER_BYTES;
    LayerCalls *calls = &script->layers[i];

    calls->context = find_pair (script, context, context_bytes (training, &layer->mixer));
    calls->expert_tokens = find_pair (script, slices, dispatched * expert_tp * imbalance);
    calls->dispatch = find_call (script, experts,
                                 training->skew > 0 ? TUTTI_ALLTOALLV : TUTTI_ALLTOALL, dispatched);
  }
}

static void
list_calls (Script *script)
{
  const TuttiTraining *training = script->training;
  const double activations =
      tutti_training_tokens (training) * training->model->hidden * TUTTI_NUMBER_BYTES;

  script->tokens = find_pair (script, add_communicator (script, TUTTI_TP), activations);
  list_layer_calls (script);
  script->handover = find_call (script, add_communicator (script, TUTTI_PP), TUTTI_SENDRECV,
                                activations / training->tp);
  for (int i = 0; i < 2; i++) {
    script->reducers[i] = add_communicator (script, TUTTI_DP + i);
    script->gatherers[i] = add_communicator (script, TUTTI_DP + i);
  }
}

static TuttiActionId
add (Script *script, TuttiAction action, TuttiActionId after)
{
  return tutti_workload_add (script->workload, script->stage, action, after);
}

static TuttiActionId
start_call (Script *script, int call, TuttiActionId after)
{
  return call != NO_CALL ? add (script, (TuttiAction){ TUTTI_ACTION_CALL, .call = call }, after)
                         : 0;
}

static void
block_on (Script *script, int call)
{
  if (call != NO_CALL)
    script->last = start_call (script, call, script->last);
}

static void
compute (Script *script, double seconds)
{
  script->last =
      add (script, (TuttiAction){ TUTTI_ACTION_DEVICE, .seconds = seconds }, script->last);
}

static void
wait_for (Script *script, TuttiActionId other)
{
  if (other == 0)
    return;
  script->last = add (script, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }, script->last);
  tutti_workload_need (script->workload, script->stage, other);
}

static double
seconds_of (const TuttiPart *part, int half, Direction direction)
{
  return part->seconds[half] * (direction == BACKWARDS ? 2 : 1);
}

static const LayerCalls *
calls_of (const Script *script, const TuttiPart *part)
{
  return &script->layers[part->layer - script->training->model->layers];
}

static void
write_mixer (Script *script, const TuttiPart *part, Direction direction)
{
  const Pair context = calls_of (script, part)->context;

  if (part->layer->mixer.heads == 0)
    return;
  block_on (script, script->tokens.gather);
  block_on (script, context.gather);
  compute (script, seconds_of (part, 0, direction));
  if (direction == BACKWARDS)
    block_on (script, context.scatter);
  block_on (script, script->tokens.scatter);
}

static void
write_feed (Script *script, const TuttiPart *part, Direction direction)
{
  const LayerCalls *calls = calls_of (script, part);
  const Pair tokens = part->layer->feed.n_experts > 0 ? calls->expert_tokens : script->tokens;

  if (!tutti_layer_has_feed (part->layer))
    return;
  block_on (script, calls->dispatch);
  block_on (script, tokens.gather);
  compute (script, seconds_of (part, 1, direction));
  block_on (script, tokens.scatter);
  block_on (script, calls->dispatch);
}

static void
write_part (Script *script, int index, Direction direction)
{
  const TuttiPart *part = &g_array_index (script->parts, TuttiPart, index);

  if (part->layer == NULL) {
    if (part->seconds[1] > 0)
      compute (script, seconds_of (part, 1, direction));
    return;
  }
  if (direction == FORWARDS || script->training->recomputes) {
    write_mixer (script, part, FORWARDS);
    write_feed (script, part, FORWARDS);
  }
  if (direction == BACKWARDS) {
    write_feed (script, part, BACKWARDS);
    write_mixer (script, part, BACKWARDS);
  }
}

/* Sharded weights are fetched one bucket ahead; the others all from the start of the step. */
static void
gather_weights (Script *script, const TuttiBucket *bucket)
{
  const TuttiActionId after = script->training->zero >= 3 ? script->last_bucket : 0;

  script->last_bucket = script->last;
  for (int i = 0; i < 2; i++)
    wait_for (script, start_call (script,
                                  find_call (script, script->gatherers[i], TUTTI_ALLGATHER,
                                             bucket->bytes[i]),
                                  after));
}

static void
reduce_gradients (Script *script, const TuttiBucket *bucket)
{
  const TuttiOperator op = script->training->zero == 0 ? TUTTI_ALLREDUCE : TUTTI_REDUCESCATTER;

  for (int i = 0; i < 2; i++)
    start_call (script, find_call (script, script->reducers[i], op, bucket->bytes[i]),
                script->last);
}

static TuttiActionId
hand_over (Script *script, TuttiActionKind kind, int peer, TuttiActionId after)
{
  if (peer < 0 || peer >= script->training->pp)
    return 0;
  return add (script, (TuttiAction){ kind, .call = script->handover, .peer = peer }, after);
}

static void
write_forwards (Script *script, gboolean is_first)
{
  const int zero = script->training->zero;

  wait_for (script, hand_over (script, TUTTI_ACTION_RECV, script->stage - 1, 0));
  for (guint i = script->buckets->len; i-- > 0;) {
    const TuttiBucket *bucket = &g_array_index (script->buckets, TuttiBucket, i);
    if (zero >= 3 || (zero >= 1 && is_first))
      gather_weights (script, bucket);
    for (int part = bucket->first; part <= bucket->last; part++)
      write_part (script, part, FORWARDS);
  }
  hand_over (script, TUTTI_ACTION_SEND, script->stage + 1, script->last);
}

static void
write_backwards (Script *script, gboolean is_last)
{
  const int zero = script->training->zero;

  wait_for (script, hand_over (script, TUTTI_ACTION_RECV, script->stage + 1, 0));
  for (guint i = 0; i < script->buckets->len; i++) {
    const TuttiBucket *bucket = &g_array_index (script->buckets, TuttiBucket, i);
    if (zero >= 3)
      gather_weights (script, bucket);
    for (int part = bucket->last; part >= bucket->first; part--)
      write_part (script, part, BACKWARDS);
    if (zero >= 2 || is_last)
      reduce_gradients (script, bucket);
  }
  hand_over (script, TUTTI_ACTION_SEND, script->stage - 1, script->last);
}

static void
write_stage (Script *script, int n_micro_batches)
{
  const int lead = MIN (script->training->pp - 1 - script->stage, n_micro_batches);

  script->last = script->last_bucket = 0;
  for (int i = 0; i < n_micro_batches + lead && script->workload->n_actions <= TUTTI_MAX_ACTIONS;
       i++) {
    if (i < n_micro_batches)
      write_forwards (script, i == 0);
    if (i >= lead)
      write_backwards (script, i - lead == n_micro_batches - 1);
  }
}

TuttiWorkload *
tutti_script_write (const TuttiTraining *training, const TuttiCluster *cluster, int n_micro_batches)
{
  g_autofree LayerCalls *layers = g_new0 (LayerCalls, training->model->n_layers);
  Script script = { training, .layers = layers,
                    .workload = tutti_workload_new (
                        "training", tutti_training_stage_size (training) * training->pp,
                        training->pp) };

  list_calls (&script);
  for (script.stage = 0; script.stage < training->pp; script.stage++) {
    g_autoptr (GArray) parts = tutti_training_parts (training, cluster, script.stage);
    g_autoptr (GArray) buckets = tutti_training_buckets (training, parts);

    script.parts = parts;
    script.buckets = buckets;
    write_stage (&script, n_micro_batches);
  }
  return script.workload;
}
