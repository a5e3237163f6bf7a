/* The calls are those of Megatron-LM, and the further overlaps those of Transformer Engine. */
#include "sim/capacity/step/passes.h"

#include "topologies/network/tiers.h"

#include <math.h>

/* The share of a half's products that take gathered tokens: 1/2 to 3/4 in common layers. The others
 * give the partial sums. */
#define OPENING_SHARE 0.6

typedef struct {
  TuttiPassWork *work;
  const TuttiTraining *training;
  const TuttiPart *part;
  int domain_size;
  int count; /* of equal parts */
  TuttiHalf half;
} HalfWriter;

TuttiRequest
tutti_step_request (TuttiOperator op, TuttiShape shape, double bytes)
{
  const double granule = (double) tutti_request_granule (op, TUTTI_BF16, shape.size);
  const double padded = MIN (ceil (bytes / granule) * granule, 2.0 * TUTTI_MAX_BYTES);

  return (TuttiRequest){ op, TUTTI_BF16, .bytes = shape.size > 1 ? (uint64_t) padded : 0,
                         .shape = shape };
}

TuttiRequest
tutti_bucket_request (const TuttiTraining *training, const TuttiBucket *bucket,
                      TuttiBucketCall call, gboolean of_experts)
{
  const TuttiParameterBytes each = tutti_parameter_bytes (training);
  const TuttiShape shards = tutti_training_shards (training, of_experts);
  const TuttiShape copies = { tutti_training_replicas (training, of_experts).size / shards.size,
                              shards.stride * shards.size };
  const double parameters = bucket->parameters[of_experts];

  if (call == TUTTI_GATHER_WEIGHTS)
    return tutti_step_request (TUTTI_ALLGATHER, shards, parameters * each.gathered);
  if (call == TUTTI_SUM_SHARDS)
    return tutti_step_request (TUTTI_REDUCESCATTER, shards, parameters * each.reduced);
  return tutti_step_request (TUTTI_ALLREDUCE, copies, parameters * each.reduced / shards.size);
}

static void
add_call (const HalfWriter *writer, TuttiRole role, TuttiRequest request, int count, double beside)
{
  TuttiPassWork *work = writer->work;

  if (request.bytes == 0)
    return;
  for (TuttiPassCall *call = work->calls.items; call < work->calls.items + work->calls.length;
       call++) {
    if (call->role == role && call->request.op == request.op &&
        call->request.bytes == request.bytes && call->request.shape.size == request.shape.size &&
        call->beside == beside) {
      call->count += count * writer->count;
      return;
    }
  }
  *tutti_list_push (work->calls) = (TuttiPassCall){ role, request, beside, count * writer->count };
}

static const TuttiPartCost *
cost_of (const HalfWriter *writer, TuttiPartPhase phase)
{
  return &writer->part->costs[writer->half][phase];
}

static TuttiRequest
tensor_request (const TuttiTraining *training, TuttiOperator op)
{
  return tutti_step_request (op, tutti_role_shape (training, TUTTI_TP),
                             tutti_hidden_bytes (training));
}

/* Layers in fp8 cast their tokens before they gather them. */
static TuttiRequest
gather_request (const HalfWriter *writer)
{
  const TuttiTraining *training = writer->training;
  const gboolean is_cast = training->precision == TUTTI_TRAIN_FP8 && writer->part->layer != NULL;

  return tutti_step_request (TUTTI_ALLGATHER, tutti_role_shape (training, TUTTI_TP),
                             tutti_hidden_bytes (training) / (is_cast ? 2 : 1));
}

/* The product is cut into a piece for each slice, and all pieces but one run beside the call.
 * Only layers do that. */
static void
add_pipelined (const HalfWriter *writer, TuttiRequest request, double product)
{
  const int tp = writer->training->tp;
  const gboolean overlaps =
      tutti_training_overlaps (writer->training, TUTTI_TP) && writer->part->layer != NULL;

  add_call (writer, TUTTI_TP, request, 1, overlaps ? product * (tp - 1) / tp : 0);
}

/* The embedding only gives partial sums, and the head only takes tokens. */
static double
opening_share (const HalfWriter *writer)
{
  return writer->part->layer != NULL ? OPENING_SHARE : 1;
}

static void
add_tensor_forwards (const HalfWriter *writer, TuttiPartPhase phase, gboolean opens,
                     gboolean closes)
{
  const TuttiTraining *training = writer->training;
  const double products = cost_of (writer, phase)->projections;
  const double opening = products * opening_share (writer);

  if (opens && training->is_sequence_parallel)
    add_pipelined (writer, gather_request (writer), opening);
  if (closes && training->is_sequence_parallel)
    add_pipelined (writer, tensor_request (training, TUTTI_REDUCESCATTER), products - opening);
  else if (closes)
    add_call (writer, TUTTI_TP, tensor_request (training, TUTTI_ALLREDUCE), 1, 0);
}

/* The inputs' gradients are summed beside the product for the weights. With sequence parallelism
 * that product needs the tokens again, which are gathered beside the product for the inputs. */
static void
add_tensor_backwards (const HalfWriter *writer, TuttiPassKind kind, gboolean opens, gboolean closes)
{
  const TuttiTraining *training = writer->training;
  const double inputs = cost_of (writer, TUTTI_FOR_INPUTS)->projections;
  const double weights =
      kind == TUTTI_PASS_BACKWARD ? cost_of (writer, TUTTI_FOR_WEIGHTS)->projections : 0;
  const TuttiOperator sum = training->is_sequence_parallel ? TUTTI_REDUCESCATTER : TUTTI_ALLREDUCE;

  if (closes && training->is_sequence_parallel)
    add_pipelined (writer, gather_request (writer), inputs * (1 - opening_share (writer)));
  if (opens && training->is_sequence_parallel)
    add_call (writer, TUTTI_TP, gather_request (writer), 1, inputs * opening_share (writer));
  if (opens)
    add_call (writer, TUTTI_TP, tensor_request (training, sum), 1,
              weights * opening_share (writer));
}

/* Keys and values go round a ring, or one state for each sequence does, while a slice attends to
 * those that it has. Backwards their gradients travel with them. */
static void
add_context_ring (const HalfWriter *writer, TuttiPartPhase phase)
{
  const TuttiTraining *training = writer->training;
  const TuttiMixer *mixer = &writer->part->layer->mixer;
  const double keys =
      tutti_training_tokens (training) * mixer->kv_width / CLAMP (mixer->kv_heads, 1, training->tp);
  const double bytes = (keys + training->micro_batch * mixer->state / training->tp) *
                       TUTTI_NUMBER_BYTES * (phase == TUTTI_FOR_INPUTS ? 2 : 1);
  const double attention =
      tutti_training_overlaps (training, TUTTI_CP) ? cost_of (writer, phase)->independent : 0;

  add_call (writer, TUTTI_CP,
            tutti_step_request (TUTTI_SENDRECV, tutti_role_shape (training, TUTTI_CP), bytes),
            training->cp - 1, attention / training->cp);
}

/* Between domains tokens travel as in DeepEP: once to each domain that has any of their experts.
 * A router that limits a token to some groups of experts is taken to group them by domain.
 * Returns: the copies of a token, on average. */
static double
count_copies (const HalfWriter *writer, double n_domains)
{
  const TuttiFeedForward *feed = &writer->part->layer->feed;
  const double open = feed->active_groups > 0 ? MIN (feed->active_groups, n_domains) : n_domains;

  if (n_domains <= 1 || n_domains >= writer->training->ep)
    return feed->active_experts;
  return open * (1 - pow (1 - 1 / open, feed->active_experts));
}

static void
add_exchange (const HalfWriter *writer, double bytes, double beside)
{
  const TuttiTraining *training = writer->training;
  TuttiRequest request = tutti_step_request (training->skew > 0 ? TUTTI_ALLTOALLV : TUTTI_ALLTOALL,
                                             tutti_role_shape (training, TUTTI_EP), bytes);

  request.skew = training->skew;
  add_call (writer, TUTTI_EP, request, 1, beside);
}

/* Tokens go to their experts and back, beside the shared experts. DeepEP sends them there in fp8.
 * The slices of an expert pool the
 * tokens that they got. */
static void
add_expert_calls (const HalfWriter *writer, TuttiPartPhase phase)
{
  const TuttiTraining *training = writer->training;
  const TuttiFeedForward *feed = &writer->part->layer->feed;
  const TuttiShape slices = { tutti_training_expert_tp (training), 1 };
  const double a_copy =
      tutti_training_tokens (training) / training->tp * feed->expert_width * TUTTI_NUMBER_BYTES;
  const double n_domains = (double) training->ep * slices.size / writer->domain_size;
  const double sent = a_copy * count_copies (writer, n_domains);
  const double pooled =
      a_copy * feed->active_experts * slices.size * tutti_training_imbalance (training);
  const gboolean is_cast = training->precision == TUTTI_TRAIN_FP8 && n_domains > 1;
  const double shared =
      tutti_training_overlaps (training, TUTTI_EP) ? cost_of (writer, phase)->independent : 0;

  add_exchange (writer, is_cast ? sent / 2 : sent, shared / 2);
  add_exchange (writer, sent, shared / 2);
  add_call (writer, TUTTI_TP, tutti_step_request (TUTTI_ALLGATHER, slices, pooled), 1, 0);
  add_call (writer, TUTTI_TP, tutti_step_request (TUTTI_REDUCESCATTER, slices, pooled), 1, 0);
}

static void
add_calls (const HalfWriter *writer, TuttiPassKind kind, TuttiPartPhase phase, gboolean is_first)
{
  const TuttiLayer *layer = writer->part->layer;
  const gboolean opens = layer != NULL || !is_first, closes = layer != NULL || is_first;
  const TuttiTraining *training = writer->training;
  const gboolean has_experts =
      layer != NULL && writer->half == TUTTI_FEED && layer->feed.n_experts > 0;
  /* In a server each slice has all of its group's tokens, and the group sums the results. So tokens
   * travel only if some of their experts are in other groups. */
  const gboolean travels =
      !training->serving.is_on || training->ep * tutti_training_expert_tp (training) > training->tp;

  if (layer != NULL && writer->half == TUTTI_MIXER)
    add_context_ring (writer, phase);
  if (has_experts && travels)
    add_expert_calls (writer, phase);
  if (has_experts && !training->serving.is_on)
    return;
  if (phase == TUTTI_FOR_INPUTS)
    add_tensor_backwards (writer, kind, opens, closes);
  else
    add_tensor_forwards (writer, phase, opens, closes);
}

static gboolean
has_half (const TuttiPart *part, TuttiHalf half)
{
  if (part->layer == NULL)
    return half == TUTTI_FEED;
  return half == TUTTI_MIXER ? part->layer->mixer.heads > 0 : tutti_layer_has_feed (part->layer);
}

static void
add_half (const HalfWriter *writer, TuttiPassKind kind, gboolean is_first)
{
  static const unsigned phases[TUTTI_N_PASS_KINDS] = {
    [TUTTI_PASS_FORWARD] = 1 << TUTTI_FORWARDS,
    [TUTTI_PASS_BACKWARD] = 1 << TUTTI_RECOMPUTING | 1 << TUTTI_FOR_INPUTS | 1 << TUTTI_FOR_WEIGHTS,
    [TUTTI_PASS_INPUTS] = 1 << TUTTI_RECOMPUTING | 1 << TUTTI_FOR_INPUTS,
    [TUTTI_PASS_WEIGHTS] = 1 << TUTTI_FOR_WEIGHTS,
  };
  const gboolean calls_again =
      writer->training->recompute == TUTTI_RECOMPUTE_FULL && writer->part->layer != NULL;

  for (TuttiPartPhase phase = 0; phase < TUTTI_N_PART_PHASES; phase++) {
    if (!(phases[kind] & 1U << phase))
      continue;
    writer->work->device += cost_of (writer, phase)->seconds * writer->count;
    writer->work->host += cost_of (writer, phase)->host * writer->count;
    if (has_half (writer->part, writer->half) && phase != TUTTI_FOR_WEIGHTS &&
        (phase != TUTTI_RECOMPUTING || calls_again))
      add_calls (writer, kind, phase, is_first);
  }
}

void
tutti_pass_work_add (TuttiPassWork *work, const TuttiStages *stages, TuttiPassKind kind, int first,
                     int last)
{
  while (first <= last) {
    HalfWriter writer = { work, stages->training, stages->parts[first],
                          tutti_domain_size (stages->cluster), .count = 1 };

    while (first + writer.count <= last && stages->parts[first + writer.count] == writer.part)
      writer.count++;
    for (writer.half = 0; writer.half < TUTTI_N_HALVES; writer.half++)
      add_half (&writer, kind, first == 0);
    first += writer.count;
  }
}

double
tutti_pass_work_alone (const TuttiPassWork *work)
{
  double seconds = work->device;

  for (size_t i = 0; i < work->calls.length; i++)
    seconds -= work->calls.items[i].beside * work->calls.items[i].count;
  return MAX (seconds, 0);
}

/* The experts' calls share out all computation that has no other call beside it. */
void
tutti_pass_work_join (TuttiPassWork *work, const TuttiTraining *training)
{
  TuttiPassCall *const calls = work->calls.items;
  double bytes = 0;

  if (training->ep == 1 || !tutti_training_overlaps (training, TUTTI_EP))
    return;
  for (size_t i = 0; i < work->calls.length; i++) {
    if (calls[i].role == TUTTI_EP) {
      bytes += (double) calls[i].request.bytes * calls[i].count;
      calls[i].beside = 0;
    }
  }

  const double alone = tutti_pass_work_alone (work);
  for (size_t i = 0; i < work->calls.length; i++)
    if (calls[i].role == TUTTI_EP)
      calls[i].beside = alone * (double) calls[i].request.bytes / bytes;
}

void
tutti_pass_work_clear (TuttiPassWork *work)
{
  g_free (work->calls.items);
}
