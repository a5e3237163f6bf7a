/* How a model is cut into the chunks of a pipeline, and their gradients into buckets. */
#pragma once

#include "sim/capacity/parts.h"

/* Consecutive parts whose gradients travel together. */
typedef struct {
  int first, last;
  double parameters[2]; /* as in a part */
} TuttiBucket;

typedef struct {
  int first, last; /* parts; none if @last is before @first */
  GArray *buckets; /* of TuttiBucket, in the order of the backward pass */
} TuttiChunk;

typedef struct {
  const TuttiTraining *training;
  const TuttiCluster *cluster;
  TuttiPipeline pipeline;
  int n_parts;
  const TuttiPart **parts; /* the embedding, the layers and the head; equal layers share one */
  TuttiChunk *chunks;
  GPtrArray *distinct_parts;
} TuttiStages;

/* Borrows both. @training is checked. */
TuttiStages *tutti_stages_new (const TuttiTraining *training, const TuttiCluster *cluster);
void tutti_stages_free (TuttiStages *stages);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiStages, tutti_stages_free)

int tutti_stages_count_layers (const TuttiStages *stages, int chunk);

/* Returns: those of @parameters that one device keeps if they are sharded. */
double tutti_stages_shard (const TuttiStages *stages, const double parameters[2]);

/* Returns: the parameters whose optimizer's state a device of @stage keeps. */
double tutti_stages_updated (const TuttiStages *stages, int stage);
