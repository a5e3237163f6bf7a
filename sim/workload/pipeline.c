/* Below, p is the number of stages, v of chunks a stage and m of micro-batches. F, B and W are a
 * stage's times forwards, backwards for inputs, and backwards for weights. */
#include "sim/workload/pipeline.h"

#include "base/core/error.h"

const char *const tutti_pipeline_names[] = { "1f1b", "gpipe", "zero-bubble", "dualpipe", NULL };

/* Micro-batches go through a stage's chunks in rounds of at least p, lest the first stage wait for
 * the last. The rounds share out the micro-batches that are left over. */
typedef struct {
  int size, n_larger;
} Rounds;

static Rounds
rounds_of (const TuttiPipeline *pipeline)
{
  const int n_rounds = MAX (pipeline->n_micro_batches / pipeline->n_stages, 1);

  return (Rounds){ pipeline->n_micro_batches / n_rounds, pipeline->n_micro_batches % n_rounds };
}

typedef struct {
  const TuttiPipeline *pipeline;
  int stage;
  GArray *passes;
  Rounds rounds;
} StageOrder;

/* Returns: the stage's pass number @index of its direction. */
static TuttiStagePass
pass_at (const StageOrder *order, TuttiPassKind kind, int index)
{
  const int vpp = order->pipeline->vpp;
  const int in_larger = order->rounds.n_larger * (order->rounds.size + 1) * vpp;
  const int size = order->rounds.size + (index < in_larger);
  const int place = (index < in_larger ? index : index - in_larger) % (size * vpp);
  const int own = kind == TUTTI_PASS_FORWARD ? place / size : vpp - 1 - place / size;

  return (TuttiStagePass){ kind, own * order->pipeline->n_stages + order->stage,
                           .micro_batch = (index - place) / vpp + place % size };
}

/* Some forward passes to warm up, then one forwards and one backwards, then the rest. With a @lag
 * of 0 or more, each backward pass leaves its weights until so many more have gone by. */
static void
alternate (StageOrder *order, int n_warm_up, int lag)
{
  const int all = order->pipeline->n_micro_batches * order->pipeline->vpp;
  TuttiStagePass *next = (void *) g_array_set_size (order->passes, (lag < 0 ? 2 : 3) * all)->data;
  int n_forwards = 0, n_backwards = 0, n_weights = 0;

  while (n_forwards < MIN (n_warm_up, all))
    *next++ = pass_at (order, TUTTI_PASS_FORWARD, n_forwards++);
  while (n_backwards < all) {
    if (n_forwards < all)
      *next++ = pass_at (order, TUTTI_PASS_FORWARD, n_forwards++);
    *next++ = pass_at (order, lag < 0 ? TUTTI_PASS_BACKWARD : TUTTI_PASS_INPUTS, n_backwards++);
    if (lag >= 0 && n_backwards > lag)
      *next++ = pass_at (order, TUTTI_PASS_WEIGHTS, n_weights++);
  }
  while (lag >= 0 && n_weights < all)
    *next++ = pass_at (order, TUTTI_PASS_WEIGHTS, n_weights++);
}

static int
count_later_stages (const StageOrder *order)
{
  return order->pipeline->n_stages - 1 - order->stage;
}

/* The forward passes of the first round, before it reaches the stage's last chunk. */
static int
count_earlier_chunks (const StageOrder *order)
{
  return (order->pipeline->vpp - 1) * (order->rounds.size + (order->rounds.n_larger > 0));
}

/* GPipe (Huang et al., 2019): all forward passes, and then all backward passes.
 * The bubble is (p - 1) (F + B + W) / v, and a stage holds all m micro-batches. */
static void
write_gpipe (StageOrder *order)
{
  alternate (order, G_MAXINT, -1);
}

/* 1F1B, plain and interleaved (Narayanan et al., 2021). The bubble is that of GPipe. The first
 * stage holds p micro-batches, or p (1 + (p - 1) / (p v)) if interleaved. */
static void
write_1f1b (StageOrder *order)
{
  const int a_later_stage = order->pipeline->vpp > 1 ? 2 : 1;

  alternate (order, count_earlier_chunks (order) + a_later_stage * count_later_stages (order), -1);
}

/* ZB-H1 (Qi et al., 2024): 1F1B, in which later stages put off their weights' gradients to fill
 * the bubble at the end. The bubble is (p - 1) (F + B - W) / v, and a stage holds p micro-batches.
 */
static void
write_zero_bubble (StageOrder *order)
{
  alternate (order, count_earlier_chunks (order) + count_later_stages (order), order->stage);
}

/* A stage of DualPipe is early in one direction, and late in the other. */
typedef enum { EARLY, LATE } Side;

typedef struct {
  StageOrder *order;
  int n_forwards[2], n_backwards[2];
  guint next_split; /* the passes before this one have had their weights done */
} DualOrder;

/* Even micro-batches start at the first stage, and odd ones at the last. */
static void
add_dual (DualOrder *dual, TuttiPassKind kind, Side side, gboolean joins_next)
{
  const int stage = dual->order->stage, mirror = count_later_stages (dual->order);
  const int chunk = side == EARLY ? MIN (stage, mirror) : MAX (stage, mirror);
  int *count = kind == TUTTI_PASS_FORWARD ? dual->n_forwards : dual->n_backwards;
  const TuttiStagePass pass = { kind, chunk, 2 * count[side]++ + (chunk != stage), joins_next };

  g_array_append_val (dual->order->passes, pass);
}

static void
add_joined (DualOrder *dual, Side forwards)
{
  add_dual (dual, TUTTI_PASS_FORWARD, forwards, TRUE);
  add_dual (dual, TUTTI_PASS_BACKWARD, forwards == EARLY ? LATE : EARLY, FALSE);
}

static void
add_oldest_weights (DualOrder *dual)
{
  TuttiStagePass pass;

  do
    pass = g_array_index (dual->order->passes, TuttiStagePass, dual->next_split++);
  while (pass.kind != TUTTI_PASS_INPUTS);
  pass.kind = TUTTI_PASS_WEIGHTS;
  g_array_append_val (dual->order->passes, pass);
}

/* DualPipe (DeepSeek-V3, 2024): micro-batches enter from both ends, so every stage holds two
 * chunks, and joins a forward pass of one direction with a backward pass of the other. Where B
 * equals F, the bubble is (p / 2 - 1) (2 F + B - W). A stage holds p + 1 micro-batches. */
static void
write_dualpipe (StageOrder *order)
{
  const int p = order->pipeline->n_stages;
  const int outer = MIN (order->stage, count_later_stages (order)) + 1, inner = p / 2 - outer;
  DualOrder dual = { .order = order };

  for (int i = 0; i < 2 * inner; i++)
    add_dual (&dual, TUTTI_PASS_FORWARD, EARLY, FALSE);
  for (int i = 0; i < 2 * outer; i++)
    add_dual (&dual, TUTTI_PASS_FORWARD, i % 2 == 0 ? EARLY : LATE, FALSE);
  for (int i = 0; i < inner; i++) {
    add_dual (&dual, TUTTI_PASS_INPUTS, LATE, FALSE);
    add_oldest_weights (&dual);
    add_dual (&dual, TUTTI_PASS_FORWARD, LATE, FALSE);
  }
  for (int i = 0; i < order->pipeline->n_micro_batches / 2 - p + outer; i++) {
    add_joined (&dual, EARLY);
    /* In the middle, the first forward pass need not wait for the other's gradient. */
    if (i == 0 && inner == 0)
      g_array_index (order->passes, TuttiStagePass, order->passes->len - 2).joins_next = FALSE;
    add_joined (&dual, LATE);
  }
  for (int i = 0; i < inner; i++) {
    add_dual (&dual, TUTTI_PASS_BACKWARD, LATE, FALSE);
    add_joined (&dual, LATE);
  }
  for (int i = 0; i < 2 * outer; i++)
    add_dual (&dual, i < outer ? TUTTI_PASS_BACKWARD : TUTTI_PASS_INPUTS, i % 2 == 0 ? LATE : EARLY,
              FALSE);
  for (int i = 0; i < inner; i++) {
    add_oldest_weights (&dual);
    add_dual (&dual, TUTTI_PASS_INPUTS, EARLY, FALSE);
  }
  for (int i = 0; i < outer; i++)
    add_oldest_weights (&dual);
}

GArray *
tutti_pipeline_order (const TuttiPipeline *pipeline, int stage)
{
  static void (*const writers[]) (StageOrder *) = { [TUTTI_1F1B] = write_1f1b,
                                                    [TUTTI_GPIPE] = write_gpipe,
                                                    [TUTTI_ZERO_BUBBLE] = write_zero_bubble,
                                                    [TUTTI_DUALPIPE] = write_dualpipe };
  StageOrder order = { pipeline, stage,
                       g_array_sized_new (FALSE, FALSE, sizeof (TuttiStagePass),
                                          2 * pipeline->n_micro_batches * pipeline->vpp),
                       .rounds = rounds_of (pipeline) };

  writers[pipeline->kind](&order);
  return order.passes;
}

int
tutti_pipeline_stage (const TuttiPipeline *pipeline, int chunk, int micro_batch)
{
  if (chunk < 0 || chunk >= tutti_pipeline_chunks (pipeline))
    return -1;
  return pipeline->kind == TUTTI_DUALPIPE && micro_batch % 2 == 1 ? pipeline->n_stages - 1 - chunk
                                                                  : chunk % pipeline->n_stages;
}

int
tutti_pipeline_held (const TuttiPipeline *pipeline, int stage, int index)
{
  const int mirror = pipeline->n_stages - 1 - stage;

  if (pipeline->kind == TUTTI_DUALPIPE)
    return index == 0 ? MIN (stage, mirror) : index == 1 ? MAX (stage, mirror) : -1;
  return index < pipeline->vpp ? index * pipeline->n_stages + stage : -1;
}

TuttiPipeline
tutti_pipeline_shorten (const TuttiPipeline *pipeline, int *n_periods)
{
  const int period = pipeline->n_stages, left_over = pipeline->n_micro_batches % period;
  /* With fewer rounds than there are left over, interleaved rounds would be larger. */
  const int n_kept = MAX (pipeline->vpp > 1 ? left_over : 0, 2);
  TuttiPipeline shorter = *pipeline;

  *n_periods = pipeline->n_micro_batches / period - n_kept;
  if (*n_periods <= n_kept + 1)
    *n_periods = 0;
  shorter.n_micro_batches -= *n_periods * period;
  return shorter;
}

gboolean
tutti_pipeline_check (const TuttiPipeline *pipeline, GError **error)
{
  const int p = pipeline->n_stages, m = pipeline->n_micro_batches;
  int n_periods;

  if (pipeline->kind == TUTTI_DUALPIPE && (p % 2 != 0 || pipeline->vpp > 1))
    return tutti_refuse (error, "dualpipe needs an even pp and vpp 1, not pp %d and vpp %d", p,
                         pipeline->vpp);
  if (pipeline->kind == TUTTI_DUALPIPE && (m % 2 != 0 || m < 2 * p))
    return tutti_refuse (
        error, "dualpipe on %d stages needs an even number of micro-batches from %d on, not %d", p,
        2 * p, m);
  return 2.0 * tutti_pipeline_shorten (pipeline, &n_periods).n_micro_batches * p * pipeline->vpp <=
             TUTTI_MAX_PIPELINE_PASSES ||
         tutti_refuse (error,
                       "a pipeline of %d stages of %d chunks takes more than the limit of %d "
                       "million passes to fill and drain",
                       p, pipeline->vpp, TUTTI_MAX_PIPELINE_PASSES / 1000000);
}
