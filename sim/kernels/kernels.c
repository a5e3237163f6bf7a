#include "sim/kernels/kernels.h"

/* The depth of one step through a tile, the outputs of the largest tile, and the queries of one of
 * attention's tiles. */
#define STEP_DEPTH 64.0
#define FULL_TILE (256.0 * 128)
#define QUERY_TILE 128.0
/* A square tile below this side waits for its operands. */
#define FED_SIDE 128.0

TuttiKernelModel
tutti_kernel_model (const TuttiCluster *cluster, TuttiClock clock)
{
  const TuttiKernelCosts *costs = &cluster->device.kernels;
  const double efficiency =
      clock == TUTTI_BURST ? costs->burst_efficiency : cluster->device.efficiency;
  const double flops = cluster->device.flops * efficiency;

  return (TuttiKernelModel){ flops, costs->fp8_flops > 0 ? costs->fp8_flops * efficiency : flops,
                             cluster->device.flops * costs->burst_efficiency *
                                 costs->attention.efficiency,
                             costs->memory_bandwidth * costs->memory_efficiency, costs };
}

/* The largest of n normal values lies about sqrt (2 ln n) deviations above their mean. */
TuttiKernelModel
tutti_kernel_model_of_job (const TuttiCluster *cluster, double n_devices)
{
  TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);
  const double slower = 1 + model.costs->clock_spread * sqrt (2 * log (n_devices));

  model.flops /= slower;
  model.fp8_flops /= slower;
  model.attention_flops /= slower;
  return model;
}

static double
memory_seconds (const TuttiKernelModel *model, double bytes)
{
  return model->bandwidth > 0 ? bytes / model->bandwidth : 0;
}

/* Two resources work at once, but not perfectly so where both are near their limits. */
static double
overlapped (double first, double second)
{
  return sqrt (hypot (first * first, second * second));
}

double
tutti_elementwise_seconds (const TuttiKernelModel *model, double bytes)
{
  return model->costs->start + memory_seconds (model, bytes);
}

/* Each core computes one tile of the output at a time, so tiles run in waves, and a partial tile or
 * wave takes as long as a full one. The library picks the tile, and may split the depth too. */
static double
tiled_seconds (const TuttiKernelModel *model, TuttiProduct product, double flops, double tile_cost)
{
  static const struct {
    double m, n;
  } tiles[] = { { 256, 128 }, { 128, 256 }, { 192, 128 }, { 128, 192 }, { 128, 128 },
                { 128, 64 },  { 64, 128 },  { 64, 64 },   { 32, 64 },   { 16, 64 } };
  const int cores = model->costs->cores;
  double best = INFINITY;

  if (cores == 0)
    return 2 * product.count * product.m * product.n * product.k / flops;
  for (int n_splits = 1; n_splits <= 4; n_splits *= 2) {
    const double depth = ceil (product.k / n_splits / STEP_DEPTH) * STEP_DEPTH;
    const double partial_sums = product.count * product.m * product.n * n_splits;
    const double joining =
        n_splits > 1 ? tutti_elementwise_seconds (model, 4 * partial_sums) / 2 : 0;

    for (size_t i = 0; i < G_N_ELEMENTS (tiles); i++) {
      const double m = tiles[i].m, n = tiles[i].n;
      const double n_tiles = product.count * ceil (product.m / m) * ceil (product.n / n) * n_splits;
      const double step = MAX (2 * m * n, FED_SIDE * (m + n)) * cores / flops;

      best = MIN (best, ceil (n_tiles / cores) * (step * depth + tile_cost * m * n / FULL_TILE) +
                            joining);
    }
  }
  return best;
}

double
tutti_product_seconds (const TuttiKernelModel *model, TuttiProduct product)
{
  const TuttiKernelCosts *costs = model->costs;
  const double operands = (product.m + product.n) * product.k;
  const double bytes = product.count * (operands * (product.kind == TUTTI_PRODUCT_16_BIT ? 2 : 1) +
                                        product.m * product.n * (product.accumulates ? 8 : 2));
  double flops = model->flops, tile = costs->tile, before = costs->start;

  if (product.kind == TUTTI_PRODUCT_FP8 && costs->fp8_flops > 0)
    flops = model->fp8_flops * costs->fp8_efficiency;
  if (product.kind == TUTTI_PRODUCT_ROW_SCALED) {
    /* A core casts a row at a time, so a few rows take as long as one for each core. */
    const double rows = product.count * product.m + costs->cores;

    flops = model->fp8_flops * costs->row_scaled.efficiency;
    tile = costs->row_scaled.tile;
    before += costs->row_scaled.start;
    before += memory_seconds (model, rows * product.k * costs->row_scaled.cast);
  }
  return before +
         overlapped (tiled_seconds (model, product, flops, tile), memory_seconds (model, bytes));
}

static double
most_tokens_seen (TuttiMask mask, double length)
{
  return mask.window > 0 ? MIN (mask.window, length) : length;
}

double
tutti_mask_tokens_seen (TuttiMask mask, double length)
{
  const double window = most_tokens_seen (mask, length), rest = fmod (length, window);

  if (mask.is_chunked)
    return ((length - rest) * window + rest * rest) / length / (mask.is_causal ? 2 : 1);
  return mask.is_causal ? window - window * window / 2 / length : window;
}

/* A score takes two products on the matrix units, and meanwhile an exponential on the others. That
 * draws less power than a plain product, so the limit is only a cap on its rate. */
static double
score_seconds (const TuttiKernelModel *model, double key_size, double value_size)
{
  const double flops = 2 * (key_size + value_size);

  return MAX (hypot (flops, model->costs->attention.softmax) / model->attention_flops,
              flops / model->flops);
}

/* A core takes a tile of queries through all of its keys. Tiles differ in length, so they form no
 * waves, but the kernel lasts at least as long as the longest. */
TuttiAttentionSeconds
tutti_fused_attention_seconds (const TuttiKernelModel *model, TuttiAttentionShape shape)
{
  const TuttiKernelCosts *costs = model->costs;
  const double score = score_seconds (model, shape.key_size, shape.value_size);
  const double seen = tutti_mask_tokens_seen (shape.mask, shape.length);
  const double n_heads = shape.n_sequences * shape.n_heads;
  double seconds = n_heads * shape.n_queries * seen * score;

  if (costs->cores > 0) {
    const double key = QUERY_TILE * score * costs->cores, tile = costs->attention.tile;
    const double masked = shape.mask.is_causal ? QUERY_TILE / 2 : 0;
    const double n_tiles = n_heads * ceil (shape.n_queries / QUERY_TILE);

    seconds = hypot (n_tiles / costs->cores * ((seen + masked) * key + tile),
                     most_tokens_seen (shape.mask, shape.length) * key + tile);
  }
  return (TuttiAttentionSeconds){ costs->attention.start + seconds,
                                  costs->attention.start + seconds * costs->attention.backward };
}

TuttiAttentionSeconds
tutti_unfused_attention_seconds (const TuttiKernelModel *model, TuttiAttentionShape shape)
{
  /* The bytes that each kernel reads and writes for a score. A dropout has a mask of one byte. */
  enum { SOFTMAX = 4, SOFTMAX_BACKWARDS = 6, DROPOUT = 5 };
  const double count = shape.n_sequences * shape.n_heads;
  const double queries = shape.n_queries, keys = shape.length, scores = count * queries * keys;
  const double dropout = tutti_elementwise_seconds (model, DROPOUT * scores);
  /* The heads' outputs are copied into the order of the tokens. */
  const double copy = tutti_elementwise_seconds (model, 4 * count * queries * shape.value_size);
  const double sizes[] = { shape.key_size, shape.value_size };
  double to_scores[2], to_queries[2], to_keys[2];

  for (int i = 0; i < 2; i++) {
    to_scores[i] =
        tutti_product_seconds (model, (TuttiProduct){ count, queries, keys, .k = sizes[i] });
    to_queries[i] =
        tutti_product_seconds (model, (TuttiProduct){ count, queries, sizes[i], .k = keys });
    to_keys[i] =
        tutti_product_seconds (model, (TuttiProduct){ count, keys, sizes[i], .k = queries });
  }
  return (TuttiAttentionSeconds){
    to_scores[0] + tutti_elementwise_seconds (model, SOFTMAX * scores) + dropout + to_queries[1] +
        copy,
    copy + to_scores[1] + to_keys[1] + dropout +
        tutti_elementwise_seconds (model, SOFTMAX_BACKWARDS * scores) + to_queries[0] + to_keys[0],
  };
}

/* The cache is cut among all cores, however few the sequences are. */
double
tutti_decode_attention_seconds (const TuttiKernelModel *model, TuttiDecodeShape shape)
{
  const double tokens = shape.n_sequences * shape.context;
  const double score = score_seconds (model, shape.key_size, shape.value_size);

  return model->costs->decode_start +
         overlapped (memory_seconds (model, tokens * shape.token_bytes),
                     tokens * shape.n_heads * score);
}
