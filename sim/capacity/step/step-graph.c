#include "sim/capacity/step/step-graph.h"

#include "sim/capacity/step/passes.h"

#include <string.h>

/* The calls of a bucket: of routed experts second. 0 is none. */
typedef struct {
  TuttiActionId of[2];
} BucketActions;

/* What a stage has done with a chunk. */
typedef struct {
  BucketActions *gathers; /* for each bucket, until the first forward pass has waited for them */
  int n_left;             /* backward passes */
} ChunkState;

typedef struct {
  const TuttiStages *stages;
  const TuttiTraining *training;
  const TuttiPipeline *pipeline;
  TuttiWorkload *workload;
  gboolean merges;
  /* Of the stage that is being written. */
  int stage;
  ChunkState *chunks;
  TUTTI_LIST (TuttiActionId) last; /* what the next action waits for */
  BucketActions sums[2];           /* the latest, within shards and over copies */
  double host_wait;
} StepGraph;

static int
find_communicator (StepGraph *graph, TuttiRole role, TuttiShape shape)
{
  for (size_t i = 0; i < graph->workload->communicators.length; i++) {
    const TuttiWorkloadGroup *group = &graph->workload->communicators.items[i];
    if (group->shape.size == shape.size && group->shape.stride == shape.stride &&
        g_str_equal (group->name, tutti_role_names[role]))
      return (int) i;
  }
  return tutti_workload_shape (graph->workload, tutti_role_names[role], shape);
}

static int
find_call (StepGraph *graph, TuttiRole role, TuttiRequest request)
{
  const TuttiWorkloadCall call = { find_communicator (graph, role, request.shape),
                                   .request = request };

  return tutti_workload_call (graph->workload, &call);
}

/* Starts @action when the stage has come this far. */
static TuttiActionId
start (StepGraph *graph, TuttiAction action)
{
  const TuttiActionId id = tutti_workload_add (graph->workload, graph->stage, action, 0);

  for (size_t i = 0; i < graph->last.length; i++)
    tutti_workload_need (graph->workload, graph->stage, graph->last.items[i]);
  return id;
}

static void
wait_for (StepGraph *graph, TuttiActionId action)
{
  if (action != 0)
    *tutti_list_push (graph->last) = action;
}

/* The stage goes on from @action, which start() gave. */
static void
follow (StepGraph *graph, TuttiActionId action)
{
  if (action != 0)
    graph->last.length = 0;
  wait_for (graph, action);
}

static TuttiActionId
start_time (StepGraph *graph, TuttiActionKind kind, double seconds)
{
  return seconds > 0 ? start (graph, (TuttiAction){ kind, .seconds = seconds }) : 0;
}

static TuttiActionId
start_call (StepGraph *graph, TuttiRole role, TuttiRequest request, int count)
{
  if (request.bytes == 0)
    return 0;
  return start (graph, (TuttiAction){ TUTTI_ACTION_CALL, .call = find_call (graph, role, request),
                                      .n_repeats = count - 1 });
}

/* The host runs ahead of the device, but no further than this work. */
static void
write_work (StepGraph *graph, const TuttiPassWork *work)
{
  const TuttiActionId issuing = start_time (graph, TUTTI_ACTION_HOST, work->host);

  graph->host_wait += MAX (work->host - work->device, 0);
  follow (graph, start_time (graph, TUTTI_ACTION_DEVICE, tutti_pass_work_alone (work)));
  for (size_t i = 0; i < work->calls.length; i++) {
    const TuttiPassCall *call = &work->calls.items[i];
    const int at_once = graph->merges ? call->count : 1;

    for (int n_done = 0; n_done < call->count; n_done += at_once) {
      const TuttiActionId beside = start_time (graph, TUTTI_ACTION_DEVICE, call->beside * at_once);
      follow (graph, start_call (graph, call->role, call->request, at_once));
      wait_for (graph, beside);
    }
  }
  wait_for (graph, issuing);
}

static void
write_parts (StepGraph *graph, TuttiPassKind kind, int first, int last)
{
  g_auto (TuttiPassWork) work = { 0 };

  tutti_pass_work_add (&work, graph->stages, kind, first, last);
  write_work (graph, &work);
}

/* Returns: bucket number @index of @chunk, in the order of a pass of @kind. */
static const TuttiBucket *
bucket_at (const TuttiChunk *chunk, TuttiPassKind kind, guint index)
{
  return &g_array_index (chunk->buckets, TuttiBucket,
                         kind == TUTTI_PASS_FORWARD ? chunk->buckets->len - 1 - index : index);
}

static BucketActions
start_bucket (StepGraph *graph, const TuttiBucket *bucket, TuttiBucketCall call)
{
  BucketActions actions;

  for (int i = 0; i < 2; i++)
    actions.of[i] = start_call (graph, TUTTI_DP + i,
                                tutti_bucket_request (graph->training, bucket, call, i), 1);
  return actions;
}

static void
wait_for_bucket (StepGraph *graph, BucketActions actions)
{
  for (int i = 0; i < 2; i++)
    wait_for (graph, actions.of[i]);
}

/* Shards are summed over their copies only once, after the last micro-batch. */
static void
sum_gradients (StepGraph *graph, const TuttiBucket *bucket, gboolean is_last)
{
  const BucketActions shards = start_bucket (graph, bucket, TUTTI_SUM_SHARDS);
  const size_t n_before = graph->last.length;

  wait_for_bucket (graph, shards);

  const BucketActions copies =
      is_last ? start_bucket (graph, bucket, TUTTI_SUM_COPIES) : (BucketActions){ 0 };
  if (tutti_training_overlaps (graph->training, TUTTI_DP))
    graph->last.length = n_before;
  else
    wait_for_bucket (graph, copies);
  for (int i = 0; i < 2; i++) {
    graph->sums[0].of[i] = MAX (graph->sums[0].of[i], shards.of[i]);
    graph->sums[1].of[i] = MAX (graph->sums[1].of[i], copies.of[i]);
  }
}

/* FSDP fetches weights one bucket ahead, and keeps those that the backward pass starts with. */
static void
write_sharded_pass (StepGraph *graph, const TuttiStagePass *pass, gboolean is_last)
{
  const TuttiChunk *chunk = &graph->stages->chunks[pass->chunk];
  const guint ahead = tutti_training_overlaps (graph->training, TUTTI_DP);
  guint n_fetched = pass->kind != TUTTI_PASS_FORWARD;
  BucketActions gathers[2] = { 0 };

  for (guint i = 0; i < chunk->buckets->len; i++) {
    const TuttiBucket *bucket = bucket_at (chunk, pass->kind, i);

    for (; n_fetched <= i + ahead && n_fetched < chunk->buckets->len; n_fetched++)
      gathers[n_fetched % 2] =
          start_bucket (graph, bucket_at (chunk, pass->kind, n_fetched), TUTTI_GATHER_WEIGHTS);
    wait_for_bucket (graph, gathers[i % 2]);
    write_parts (graph, pass->kind, bucket->first, bucket->last);
    if (tutti_pass_ends_backward (pass))
      sum_gradients (graph, bucket, is_last);
  }
}

/* A pass goes bucket by bucket only if it waits for weights, or hands on gradients. */
static void
write_pass (StepGraph *graph, const TuttiStagePass *pass)
{
  const TuttiTraining *training = graph->training;
  const TuttiChunk *chunk = &graph->stages->chunks[pass->chunk];
  ChunkState *state = &graph->chunks[pass->chunk];
  const gboolean is_last = tutti_pass_ends_backward (pass) && --state->n_left == 0;
  const gboolean sums = tutti_training_frees_gradients (training)
                            ? tutti_pass_ends_backward (pass)
                            : is_last && tutti_training_overlaps (training, TUTTI_DP);

  if (tutti_training_frees_weights (training)) {
    write_sharded_pass (graph, pass, is_last);
    return;
  }
  if (!sums && state->gathers == NULL) {
    write_parts (graph, pass->kind, chunk->first, chunk->last);
    return;
  }
  for (guint i = 0; i < chunk->buckets->len; i++) {
    const TuttiBucket *bucket = bucket_at (chunk, pass->kind, i);
    if (state->gathers != NULL)
      wait_for_bucket (graph, state->gathers[i]);
    write_parts (graph, pass->kind, bucket->first, bucket->last);
    if (sums)
      sum_gradients (graph, bucket, is_last);
  }
  g_clear_pointer (&state->gathers, g_free);
}

/* A chunk's first and last passes are never among those that DualPipe joins. */
static void
write_joined_passes (StepGraph *graph, const TuttiStagePass *passes)
{
  g_auto (TuttiPassWork) work = { 0 };

  for (int i = 0; i < 2; i++) {
    const TuttiChunk *chunk = &graph->stages->chunks[passes[i].chunk];
    tutti_pass_work_add (&work, graph->stages, passes[i].kind, chunk->first, chunk->last);
    graph->chunks[passes[i].chunk].n_left -= tutti_pass_ends_backward (&passes[i]);
  }
  tutti_pass_work_join (&work, graph->training);
  write_work (graph, &work);
}

/* Each device of a tensor group hands on its own share of the tokens. Without sequence parallelism
 * the receivers then gather them. Plain 1F1B waits for its sends. */
static void
write_transfer (StepGraph *graph, const TuttiStagePass *pass, TuttiActionKind kind)
{
  const TuttiTraining *training = graph->training;
  const int other = tutti_pass_neighbour (pass, kind == TUTTI_ACTION_SEND ? 1 : -1);
  const int peer = tutti_pipeline_stage (graph->pipeline, other, pass->micro_batch);
  const double bytes = tutti_hidden_bytes (training);

  if (peer < 0 || peer == graph->stage)
    return;

  const TuttiRequest request = tutti_step_request (
      TUTTI_SENDRECV, tutti_role_shape (training, TUTTI_PP), bytes / training->tp);
  const TuttiAction action = { kind, .call = find_call (graph, TUTTI_PP, request), .peer = peer,
                               .tag = 2 * MIN (other, pass->chunk) +
                                      (pass->kind == TUTTI_PASS_FORWARD) };
  if (kind == TUTTI_ACTION_SEND) {
    const TuttiActionId send = start (graph, action);
    if (!tutti_training_overlaps (training, TUTTI_PP) ||
        (training->schedule == TUTTI_1F1B && training->vpp == 1))
      follow (graph, send);
    return;
  }
  wait_for (graph, tutti_workload_add (graph->workload, graph->stage, action, 0));
  if (!training->is_sequence_parallel)
    follow (graph, start_call (graph, TUTTI_TP,
                               tutti_step_request (TUTTI_ALLGATHER,
                                                   tutti_role_shape (training, TUTTI_TP), bytes),
                               1));
}

/* The weights that the last step's optimizer left in shards. */
static void
gather_all_weights (StepGraph *graph, int index)
{
  const TuttiChunk *chunk = &graph->stages->chunks[index];
  BucketActions *gathers = g_new (BucketActions, chunk->buckets->len);

  for (guint i = 0; i < chunk->buckets->len; i++) {
    gathers[i] =
        start_bucket (graph, bucket_at (chunk, TUTTI_PASS_FORWARD, i), TUTTI_GATHER_WEIGHTS);
    if (!tutti_training_overlaps (graph->training, TUTTI_DP)) {
      follow (graph, start (graph, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }));
      wait_for_bucket (graph, gathers[i]);
    }
  }
  graph->chunks[index].gathers = gathers;
}

static void
begin_stage (StepGraph *graph, const GArray *order)
{
  graph->last.length = 0;
  graph->host_wait = 0;
  memset (graph->sums, 0, sizeof graph->sums);
  for (int i = 0, chunk; (chunk = tutti_pipeline_held (graph->pipeline, graph->stage, i)) >= 0; i++)
    if (graph->training->zero >= 1 && !tutti_training_frees_weights (graph->training))
      gather_all_weights (graph, chunk);
  for (guint i = 0; i < order->len; i++) {
    const TuttiStagePass *pass = &g_array_index (order, TuttiStagePass, i);
    graph->chunks[pass->chunk].n_left += tutti_pass_ends_backward (pass);
  }
}

static void
end_stage (StepGraph *graph)
{
  const TuttiTraining *training = graph->training;
  const gboolean has_summed =
      tutti_training_frees_gradients (training) || tutti_training_overlaps (training, TUTTI_DP);

  for (int i = 0, index; (index = tutti_pipeline_held (graph->pipeline, graph->stage, i)) >= 0;
       i++) {
    const TuttiChunk *chunk = &graph->stages->chunks[index];
    for (guint j = 0; j < chunk->buckets->len && !has_summed; j++) {
      follow (graph, start (graph, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }));
      sum_gradients (graph, bucket_at (chunk, TUTTI_PASS_BACKWARD, j), TRUE);
    }
    g_clear_pointer (&graph->chunks[index].gathers, g_free);
  }
  for (int i = 0; i < 2; i++)
    wait_for_bucket (graph, graph->sums[i]);
  start_time (graph, TUTTI_ACTION_DEVICE,
              tutti_optimizer_seconds (training, graph->stages->cluster,
                                       tutti_stages_updated (graph->stages, graph->stage)));
}

static void
write_stage (StepGraph *graph)
{
  g_autoptr (GArray) order = tutti_pipeline_order (graph->pipeline, graph->stage);

  begin_stage (graph, order);
  for (guint i = 0; i < order->len && graph->workload->n_actions <= TUTTI_MAX_ACTIONS;) {
    const TuttiStagePass *passes = &g_array_index (order, TuttiStagePass, i);
    const int n_passes = 1 + passes->joins_next;

    for (int j = 0; j < n_passes; j++)
      write_transfer (graph, &passes[j], TUTTI_ACTION_RECV);
    if (passes->joins_next)
      write_joined_passes (graph, passes);
    else
      write_pass (graph, passes);
    for (int j = 0; j < n_passes; j++)
      write_transfer (graph, &passes[j], TUTTI_ACTION_SEND);
    i += n_passes;
  }
  end_stage (graph);
}

TuttiWorkload *
tutti_step_graph_write (const TuttiStages *stages, const TuttiPipeline *pipeline, gboolean merges,
                        double *host_wait)
{
  const TuttiTraining *training = stages->training;
  g_autofree ChunkState *chunks = g_new0 (ChunkState, tutti_pipeline_chunks (pipeline));
  StepGraph graph = { stages,
                      training,
                      pipeline,
                      tutti_workload_new ("training",
                                          tutti_training_stage_size (training) * training->pp,
                                          training->pp),
                      merges,
                      .chunks = chunks };

  graph.workload->call_share = tutti_call_share (stages->cluster);
  *host_wait = 0;
  for (graph.stage = 0; graph.stage < training->pp; graph.stage++) {
    write_stage (&graph);
    *host_wait = MAX (*host_wait, graph.host_wait);
  }
  g_free (graph.last.items);
  return graph.workload;
}

TuttiWorkload *
tutti_step_graph_short (const TuttiTraining *training, const TuttiCluster *cluster)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, cluster);
  int n_periods;
  const TuttiPipeline shorter = tutti_pipeline_shorten (&stages->pipeline, &n_periods);
  double host_wait;

  return tutti_step_graph_write (stages, &shorter, TRUE, &host_wait);
}
