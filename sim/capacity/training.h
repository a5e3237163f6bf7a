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

typedef struct {
  const TuttiLanguageModel *model;
  int global_batch, length; /* in sequences, and in tokens */
  int tp, cp, dp, pp, ep;   /* expert groups are cut out of a stage's devices */
  int micro_batch, zero;
  gboolean recomputes;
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

/* A layer, or an end of the model, as one device holds it. */
typedef struct {
  const TuttiLayer *layer; /* NULL for an end */
  double parameters[2];    /* the others, and those of routed experts */
  double activations;      /* bytes that a micro-batch leaves for its backward pass */
  double seconds[2];       /* forwards: the mixer, and the rest */
} TuttiPart;

/* Returns: (transfer full): an array of the TuttiPart of @stage, first to last. */
GArray *tutti_training_parts (const TuttiTraining *training, const TuttiCluster *cluster,
                              int stage);

/* Consecutive parts whose gradients travel together. */
typedef struct {
  int first, last;
  double bytes[2]; /* as in a part's parameters */
} TuttiBucket;

/* Returns: (transfer full): an array of TuttiBucket, in the order of the backward pass. */
GArray *tutti_training_buckets (const TuttiTraining *training, const GArray *parts);

/* Bytes of the fullest device. */
typedef struct {
  double weights, gradients, optimizer, activations, total;
} TuttiMemory;

TuttiMemory tutti_training_memory (const TuttiTraining *training, const TuttiCluster *cluster);

/* Returns: seconds that the step cannot beat, even with free communication. */
double tutti_training_bound (const TuttiTraining *training, const TuttiCluster *cluster);
