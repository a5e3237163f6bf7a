/* The seconds that kernels take on one device, from their shapes. Sizes count numbers, and may be
 * means. docs/internals/training-accuracy.md describes the model and gives its error. */
#pragma once

#include "topologies/cluster/cluster.h"

/* A long job meets the power limit, and runs at a lower clock than a kernel that is timed alone. */
typedef enum { TUTTI_SUSTAINED, TUTTI_BURST } TuttiClock;

/* With the rates that are reached at one clock. */
typedef struct {
  double flops, fp8_flops, attention_flops, bandwidth;
  const TuttiKernelCosts *costs; /* the cluster's */
} TuttiKernelModel;

TuttiKernelModel tutti_kernel_model (const TuttiCluster *cluster, TuttiClock clock);

/* For the slowest of @n_devices, for which all others of a job wait. */
TuttiKernelModel tutti_kernel_model_of_job (const TuttiCluster *cluster, double n_devices);

typedef enum {
  TUTTI_PRODUCT_16_BIT,
  TUTTI_PRODUCT_FP8,        /* of operands that are fp8 already, as in training */
  TUTTI_PRODUCT_ROW_SCALED, /* casts its input to fp8, with a scale a row, as in serving */
} TuttiProductKind;

/* One kernel for @count products of an @m x @k input and a @k x @n weight. */
typedef struct {
  double count, m, n, k;
  TuttiProductKind kind;
  gboolean accumulates; /* into fp32, as the gradient of a weight does */
} TuttiProduct;

double tutti_product_seconds (const TuttiKernelModel *model, TuttiProduct product);

/* Of any kernel that only reads and writes @bytes: a norm, an activation, a cast, the optimizer. */
double tutti_elementwise_seconds (const TuttiKernelModel *model, double bytes);

/* Which tokens a token sees: all, or the earlier ones; and of those only the last @window, or those
 * of its chunk of that size. A window of 0 is no limit. */
typedef struct {
  gboolean is_causal, is_chunked;
  int window;
} TuttiMask;

/* The mean over a sequence of @length. */
double tutti_mask_tokens_seen (TuttiMask mask, double length);

/* For @n_queries of the @length tokens of each sequence, spread evenly over it. */
typedef struct {
  double n_sequences, n_heads, n_queries, length;
  double key_size, value_size;
  TuttiMask mask;
} TuttiAttentionShape;

typedef struct {
  double forwards, backwards;
} TuttiAttentionSeconds;

/* One kernel, which keeps the scores on the chip and skips what the mask hides. */
TuttiAttentionSeconds tutti_fused_attention_seconds (const TuttiKernelModel *model,
                                                     TuttiAttentionShape shape);

/* Two products, a softmax and a dropout, over all scores in memory. */
TuttiAttentionSeconds tutti_unfused_attention_seconds (const TuttiKernelModel *model,
                                                       TuttiAttentionShape shape);

enum { TUTTI_UNFUSED_FORWARD_KERNELS = 5, TUTTI_UNFUSED_BACKWARD_KERNELS = 7 };

/* One new token a sequence, against @context cached tokens of @token_bytes each. */
typedef struct {
  double n_sequences, n_heads, context;
  double key_size, value_size, token_bytes;
} TuttiDecodeShape;

double tutti_decode_attention_seconds (const TuttiKernelModel *model, TuttiDecodeShape shape);

/* The host works ahead of the device, so a run of kernels takes the longer of this and their own
 * time. */
static inline double
tutti_issue_seconds (const TuttiKernelModel *model, double n_kernels)
{
  return n_kernels * model->costs->issue;
}

/* Returns: the share of its speed that a device loses while a call runs beside its computation.
 * NCCL and RCCL take 16 to 32 of some 130 cores, and some of the memory's bandwidth. HCCL's calls
 * run on engines of their own. */
static inline double
tutti_call_share (const TuttiCluster *cluster)
{
  return cluster->library == TUTTI_LIBRARY_NCCL || cluster->library == TUTTI_LIBRARY_RCCL ? 0.2 : 0;
}
