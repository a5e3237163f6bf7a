/* How a model is trained, and how its work is cut up. Devices are numbered by tensor slice first,
 * then by context slice, replica and pipeline stage. docs/reference/capacity.md describes the
 * model. */
#pragma once

#include "sim/capacity/model.h"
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
typedef enum { TUTTI_1F1B, TUTTI_GPIPE, TUTTI_ZERO_BUBBLE, TUTTI_DUALPIPE } TuttiPipelineKind;

extern const char *const tutti_precision_names[],
    *const tutti_recompute_names[], *const tutti_attention_names[], *const tutti_pipeline_names[];

typedef struct {
  const TuttiLanguageModel *model;
  int global_batch, length; /* in sequences, and in tokens */
  int tp, cp, dp, pp, ep;   /* expert groups are cut out of a stage's devices */
  int micro_batch, zero;
  int vpp; /* chunks a stage */
  /* Numbers of the enumerations above, so that a search can leave them open. */
  int precision, recompute, attention, schedule;
  gboolean is_sequence_parallel;
  double skew;
  uint64_t bucket_bytes;
  TuttiFusion fusion; /* with segments, in place of the buckets */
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

/* The tokens of a micro-batch that one tensor-parallel group works on. */
static inline double
tutti_training_tokens (const TuttiTraining *training)
{
  return (double) training->micro_batch * training->length / training->cp;
}

/* Into how many slices an expert is cut: as many as the rest, if there are devices enough. */
int tutti_training_expert_tp (const TuttiTraining *training);

/* The groups that hold the same weights. */
TuttiShape tutti_training_replicas (const TuttiTraining *training, gboolean of_experts);

/* The tokens of the busiest device of an expert group, over the mean. */
double tutti_training_imbalance (const TuttiTraining *training);
