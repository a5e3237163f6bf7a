#include "sim/capacity/step/step-graph.h"

#include <math.h>

const char *const tutti_role_names[] = { "tp", "cp", "ep", "dp", "edp", "pp", NULL };

enum { NO_CALL = -1 };

typedef enum { FORWARDS, AGAIN, BACKWARDS } Direction;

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
  int stage_transfer;
  LayerCalls *layers;
  /* Weights are gathered in communicators of their own, so as not to queue behind gradients. */
  int reducers[2], gatherers[2];
  /* Of the stage that is being written. */
  int stage;
  const GArray *parts, *buckets;
  TuttiActionId last;        /* of the computations and the calls that block them */
  TuttiActionId last_bucket; /* what came last before the present bucket's work */
} StepGraph;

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
add_communicator (StepGraph *graph, TuttiRole role)
{
  return tutti_workload_shape (graph->workload, tutti_role_names[role],
                               tutti_role_shape (graph->training, role));
}

/* Pads to whole blocks, as frameworks do. */
static int
find_call (StepGraph *graph, int communicator, TuttiOperator op, double bytes)
{
  const int size = graph->workload->communicators.items[communicator].size;
  const double granule = (double) tutti_request_granule (op, TUTTI_BF16, size);
  const TuttiRequest request = { op, TUTTI_BF16,
                                 .bytes = (uint64_t) MIN (ceil (bytes / granule) * granule,
                                                          2.0 * TUTTI_MAX_BYTES),
                                 .skew = op == TUTTI_ALLTOALLV ? graph->training->skew : 0 };

  if (size == 1 || bytes == 0)
    return NO_CALL;
  return tutti_workload_call (graph->workload,
                              &(TuttiWorkloadCall){ communicator, .request = request });
}

static Pair
find_pair (StepGraph *graph, int communicator, double bytes)
{
  const int gather = find_call (graph, communicator, TUTTI_ALLGATHER, bytes);

  return (Pair){ gather, find_call (graph, communicator, TUTTI_REDUCESCATTER, bytes) };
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
list_layer_calls (StepGraph *graph)
{
  const TuttiTraining *training = graph->training;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double imbalance = tutti_training_imbalance (training);
  const int expert_tp = tutti_training_expert_tp (training);
  const int context = add_communicator (graph, TUTTI_CP);
  const int slices = tutti_workload_shape (graph->workload, tutti_role_names[TUTTI_TP],
                                           (TuttiShape){ expert_tp, 1 });
  const int experts = add_communicator (graph, TUTTI_EP);

  for (int i = 0; i < training->model->n_layers; i++) {
    const TuttiLayer *layer = &training->model->layers[i];
    const double dispatched =
        tokens * layer->feed.active_experts * layer->feed.expert_width * TUTTI_NUMBER_BYTES;
    LayerCalls *calls = &graph->layers[i];

    calls->context = find_pair (graph, context, context_bytes (training, &layer->mixer));
    calls->expert_tokens = find_pair (graph, slices, dispatched * expert_tp * imbalance);
    calls->dispatch = find_call (graph, experts,
                                 training->skew > 0 ? TUTTI_ALLTOALLV : TUTTI_ALLTOALL, dispatched);
  }
}

static void
list_calls (StepGraph *graph)
{
  const TuttiTraining *training = graph->training;
  const double activations =
      tutti_training_tokens (training) * training->model->hidden * TUTTI_NUMBER_BYTES;

  graph->tokens = find_pair (graph, add_communicator (graph, TUTTI_TP), activations);
  list_layer_calls (graph);
  graph->stage_transfer = find_call (graph, add_communicator (graph, TUTTI_PP), TUTTI_SENDRECV,
                                     activations / training->tp);
  for (int i = 0; i < 2; i++) {
    graph->reducers[i] = add_communicator (graph, TUTTI_DP + i);
    graph->gatherers[i] = add_communicator (graph, TUTTI_DP + i);
  }
}

static TuttiActionId
add (StepGraph *graph, TuttiAction action, TuttiActionId after)
{
  return tutti_workload_add (graph->workload, graph->stage, action, after);
}

static TuttiActionId
start_call (StepGraph *graph, int call, TuttiActionId after)
{
  return call != NO_CALL ? add (graph, (TuttiAction){ TUTTI_ACTION_CALL, .call = call }, after) : 0;
}

static void
block_on (StepGraph *graph, int call)
{
  if (call != NO_CALL)
    graph->last = start_call (graph, call, graph->last);
}

static void
compute (StepGraph *graph, double seconds)
{
  graph->last = add (graph, (TuttiAction){ TUTTI_ACTION_DEVICE, .seconds = seconds }, graph->last);
}

static void
wait_for (StepGraph *graph, TuttiActionId other)
{
  if (other == 0)
    return;
  graph->last = add (graph, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }, graph->last);
  tutti_workload_need (graph->workload, graph->stage, other);
}

static double
seconds_of (const TuttiPart *part, int half, Direction direction)
{
  const TuttiPartCost *costs = part->costs[half];

  return direction == BACKWARDS
             ? costs[TUTTI_FOR_INPUTS].seconds + costs[TUTTI_FOR_WEIGHTS].seconds
             : costs[direction == AGAIN ? TUTTI_RECOMPUTING : TUTTI_FORWARDS].seconds;
}

static const LayerCalls *
calls_of (const StepGraph *graph, const TuttiPart *part)
{
  return &graph->layers[part->layer - graph->training->model->layers];
}

static void
write_mixer (StepGraph *graph, const TuttiPart *part, Direction direction)
{
  const Pair context = calls_of (graph, part)->context;

  if (part->layer->mixer.heads == 0)
    return;
  block_on (graph, graph->tokens.gather);
  block_on (graph, context.gather);
  compute (graph, seconds_of (part, 0, direction));
  if (direction == BACKWARDS)
    block_on (graph, context.scatter);
  block_on (graph, graph->tokens.scatter);
}

static void
write_feed (StepGraph *graph, const TuttiPart *part, Direction direction)
{
  const LayerCalls *calls = calls_of (graph, part);
  const Pair tokens = part->layer->feed.n_experts > 0 ? calls->expert_tokens : graph->tokens;

  if (!tutti_layer_has_feed (part->layer))
    return;
  block_on (graph, calls->dispatch);
  block_on (graph, tokens.gather);
  compute (graph, seconds_of (part, 1, direction));
  block_on (graph, tokens.scatter);
  block_on (graph, calls->dispatch);
}

static void
write_part (StepGraph *graph, int index, Direction direction)
{
  const TuttiPart *part = &g_array_index (graph->parts, TuttiPart, index);

  if (part->layer == NULL) {
    if (seconds_of (part, 1, direction) > 0)
      compute (graph, seconds_of (part, 1, direction));
    return;
  }
  if (direction == FORWARDS || graph->training->recompute == TUTTI_RECOMPUTE_FULL) {
    write_mixer (graph, part, direction == FORWARDS ? FORWARDS : AGAIN);
    write_feed (graph, part, direction == FORWARDS ? FORWARDS : AGAIN);
  } else if (graph->training->recompute == TUTTI_RECOMPUTE_SELECTIVE) {
    compute (graph, tutti_part_seconds (part, TUTTI_RECOMPUTING));
  }
  if (direction == BACKWARDS) {
    write_feed (graph, part, BACKWARDS);
    write_mixer (graph, part, BACKWARDS);
  }
}

/* Sharded weights are fetched one bucket ahead; the others all from the start of the step. */
static void
gather_weights (StepGraph *graph, const TuttiBucket *bucket)
{
  const TuttiActionId after = graph->training->zero >= 3 ? graph->last_bucket : 0;

  graph->last_bucket = graph->last;
  for (int i = 0; i < 2; i++)
    wait_for (graph,
              start_call (graph,
                          find_call (graph, graph->gatherers[i], TUTTI_ALLGATHER, bucket->bytes[i]),
                          after));
}

static void
reduce_gradients (StepGraph *graph, const TuttiBucket *bucket)
{
  const TuttiOperator op = graph->training->zero == 0 ? TUTTI_ALLREDUCE : TUTTI_REDUCESCATTER;

  for (int i = 0; i < 2; i++)
    start_call (graph, find_call (graph, graph->reducers[i], op, bucket->bytes[i]), graph->last);
}

static TuttiActionId
add_stage_transfer (StepGraph *graph, TuttiActionKind kind, int peer, TuttiActionId after)
{
  if (peer < 0 || peer >= graph->training->pp)
    return 0;
  return add (graph, (TuttiAction){ kind, .call = graph->stage_transfer, .peer = peer }, after);
}

static void
write_forwards (StepGraph *graph, gboolean is_first)
{
  const int zero = graph->training->zero;

  wait_for (graph, add_stage_transfer (graph, TUTTI_ACTION_RECV, graph->stage - 1, 0));
  for (guint i = graph->buckets->len; i-- > 0;) {
    const TuttiBucket *bucket = &g_array_index (graph->buckets, TuttiBucket, i);
    if (zero >= 3 || (zero >= 1 && is_first))
      gather_weights (graph, bucket);
    for (int part = bucket->first; part <= bucket->last; part++)
      write_part (graph, part, FORWARDS);
  }
  add_stage_transfer (graph, TUTTI_ACTION_SEND, graph->stage + 1, graph->last);
}

static void
write_backwards (StepGraph *graph, gboolean is_last)
{
  const int zero = graph->training->zero;

  wait_for (graph, add_stage_transfer (graph, TUTTI_ACTION_RECV, graph->stage + 1, 0));
  for (guint i = 0; i < graph->buckets->len; i++) {
    const TuttiBucket *bucket = &g_array_index (graph->buckets, TuttiBucket, i);
    if (zero >= 3)
      gather_weights (graph, bucket);
    for (int part = bucket->last; part >= bucket->first; part--)
      write_part (graph, part, BACKWARDS);
    if (zero >= 2 || is_last)
      reduce_gradients (graph, bucket);
  }
  add_stage_transfer (graph, TUTTI_ACTION_SEND, graph->stage - 1, graph->last);
}

static void
write_stage (StepGraph *graph, int n_micro_batches)
{
  const int lead = MIN (graph->training->pp - 1 - graph->stage, n_micro_batches);

  graph->last = graph->last_bucket = 0;
  for (int i = 0; i < n_micro_batches + lead && graph->workload->n_actions <= TUTTI_MAX_ACTIONS;
       i++) {
    if (i < n_micro_batches)
      write_forwards (graph, i == 0);
    if (i >= lead)
      write_backwards (graph, i - lead == n_micro_batches - 1);
  }
}

TuttiWorkload *
tutti_step_graph_write (const TuttiTraining *training, const TuttiCluster *cluster,
                        int n_micro_batches)
{
  g_autofree LayerCalls *layers = g_new0 (LayerCalls, training->model->n_layers);
  StepGraph graph = { training, .layers = layers,
                      .workload = tutti_workload_new (
                          "training", tutti_training_stage_size (training) * training->pp,
                          training->pp) };

  list_calls (&graph);
  for (graph.stage = 0; graph.stage < training->pp; graph.stage++) {
    g_autoptr (GArray) parts = tutti_training_parts (training, cluster, graph.stage);
    g_autoptr (GArray) buckets = tutti_training_buckets (training, parts);

    graph.parts = parts;
    graph.buckets = buckets;
    write_stage (&graph, n_micro_batches);
  }
  return graph.workload;
}
