/* What a layer, or an end of the model, costs and holds on one device, for one micro-batch. */
#pragma once

#include "sim/capacity/kernel-list.h"

/* Calls go between the halves of a layer. An end of the model has only the second. */
typedef enum { TUTTI_MIXER, TUTTI_FEED, TUTTI_N_HALVES } TuttiHalf;

typedef struct {
  const TuttiLayer *layer; /* NULL for an end */
  double parameters[2];    /* the others, and those of routed experts */
  double activations;      /* bytes that a micro-batch leaves for its backward pass */
  double workspace;        /* bytes more, only while a pass is in this part */
  TuttiPartCost costs[TUTTI_N_HALVES][TUTTI_N_PART_PHASES];
} TuttiPart;

TuttiPart tutti_layer_part (const TuttiTraining *training, const TuttiCluster *cluster,
                            const TuttiLayer *layer);
TuttiPart tutti_embedding_part (const TuttiTraining *training, const TuttiCluster *cluster);
TuttiPart tutti_head_part (const TuttiTraining *training, const TuttiCluster *cluster);

static inline double
tutti_part_seconds (const TuttiPart *part, TuttiPartPhase phase)
{
  return part->costs[TUTTI_MIXER][phase].seconds + part->costs[TUTTI_FEED][phase].seconds;
}

/* Bytes for one parameter, before any sharding. */
typedef struct {
  double weight, gradient, optimizer; /* in memory */
  double gathered, reduced;           /* in the calls between replicas */
} TuttiParameterBytes;

TuttiParameterBytes tutti_parameter_bytes (const TuttiTraining *training);

/* For a device that updates @n_parameters. */
double tutti_optimizer_seconds (const TuttiTraining *training, const TuttiCluster *cluster,
                                double n_parameters);

/* What a device holds beside the @needed bytes of tensors: the driver's context, the libraries'
 * buffers, and the allocator's cache. */
double tutti_reserved_bytes (const TuttiTraining *training, const TuttiCluster *cluster,
                             double needed);
