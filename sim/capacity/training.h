/* How a model is trained, and how its work is cut up. Devices are numbered by tensor slice first,
 * then by context slice, replica and pipeline stage. docs/reference/capacity.md describes the
 * model. */
#pragma once

#include "sim/capacity/model.h"
#include "sim/workload/pipeline.h"
#include "topologies/groups/team.h"

/* Of a weight, a gradient or an activation: bf16. */
#define TUTTI_NUMBER_BYTES 2
#define TUTTI_MAX_SEGMENTS 8
#define TUTTI_DEFAULT_BUCKET ((uint64_t) 100 << 20)

/* Percentages of the gradients' bytes, in the order in which they become ready. */
typedef struct {
  int n_segments;
  double percents[TUTTI_MAX_SEGMENTS];
} TuttiFusion;

typedef enum { TUTTI_TRAIN_BF16, TUTTI_TRAIN_FP16, TUTTI_TRAIN_FP8 } TuttiPrecision;
typedef enum {
  TUTTI_RECOMPUTE_NONE,
  TUTTI_RECOMPUTE_SELECTIVE,
  TUTTI_RECOMPUTE_FULL
} TuttiRecompute;
typedef enum { TUTTI_FLASH_ATTENTION, TUTTI_UNFUSED_ATTENTION } TuttiAttention;

/* The groups that make calls. EDP holds the replicas of an expert. */
typedef enum {
  TUTTI_TP,
  TUTTI_CP,
  TUTTI_EP,
  TUTTI_DP,
  TUTTI_EDP,
  TUTTI_PP,
  TUTTI_N_ROLES
} TuttiRole;

extern const char *const tutti_precision_names[],
    *const tutti_recompute_names[], *const tutti_attention_names[], *const tutti_role_names[];

typedef struct {
  const TuttiLanguageModel *model;
  int global_batch, length; /* in sequences, and in tokens */
  int tp, cp, dp, pp, ep;   /* expert groups are cut out of a stage's devices */
  int micro_batch, zero;
  int vpp; /* chunks a stage */
  /* Numbers of the enumerations above, so that a search can leave them open. */
  int precision, recompute, attention, schedule;
  gboolean is_sequence_parallel;
  gboolean has_native_kernels; /* PyTorch's own, in place of those of Transformer Engine */
  int expert_tp, shards;       /* 0 for the default */
  unsigned overlaps; /* a bit for each role whose calls run beside computation where they can */
  const int *stage_layers; /* for each stage, or else for each chunk; none to balance them */
  int n_stage_layers;
  double skew;
  uint64_t bucket_bytes;
  TuttiFusion fusion; /* with segments, in place of the buckets */
  /* A served model makes only forward passes, of @length new tokens a sequence. */
  struct {
    gboolean is_on, has_fp8_cache;
    double context; /* the tokens that are cached already; 0 for a prompt */
  } serving;
} TuttiTraining;

/* Refuses degrees that do not divide what they cut. */
gboolean tutti_training_check (const TuttiTraining *training, GError **error);

static inline int
tutti_training_stage_size (const TuttiTraining *training)
{
  return training->tp * training->cp * training->dp;
}

static inline int
tutti_training_micro_batches (const TuttiTraining *training)
{
  return training->global_batch / training->dp / training->micro_batch;
}

static inline TuttiPipeline
tutti_training_pipeline (const TuttiTraining *training)
{
  return (TuttiPipeline){ training->schedule, training->pp, training->vpp,
                          tutti_training_micro_batches (training) };
}

static inline gboolean
tutti_training_overlaps (const TuttiTraining *training, TuttiRole role)
{
  return (training->overlaps & 1U << role) != 0;
}

/* Whether a device keeps only its shard between passes. A pipeline keeps both whole for the step,
 * or it would move them for each of its many micro-batches. */
static inline gboolean
tutti_training_frees_gradients (const TuttiTraining *training)
{
  return training->zero >= 2 && training->pp == 1;
}

static inline gboolean
tutti_training_frees_weights (const TuttiTraining *training)
{
  return training->zero >= 3 && training->pp == 1;
}

/* The tokens of a micro-batch that one tensor-parallel group works on. */
static inline double
tutti_training_tokens (const TuttiTraining *training)
{
  return (double) training->micro_batch * training->length / training->cp;
}

/* Into how many slices an expert is cut: by default, the devices of a tensor group first share
 * out whole experts. */
int tutti_training_expert_tp (const TuttiTraining *training);

/* The groups that hold the same weights. */
TuttiShape tutti_training_replicas (const TuttiTraining *training, gboolean of_experts);

/* The groups of replicas that share out what ZeRO shards. */
TuttiShape tutti_training_shards (const TuttiTraining *training, gboolean of_experts);

TuttiShape tutti_role_shape (const TuttiTraining *training, TuttiRole role);

/* The tokens of the busiest device of an expert group, over the mean. */
double tutti_training_imbalance (const TuttiTraining *training);
