/* Adds up the kernels of half a layer, or of an end of the model, in all phases of training. */
#pragma once

#include "sim/capacity/training.h"
#include "sim/kernels/kernels.h"

/* The backward pass finds the gradients of the inputs, and those of the weights. */
typedef enum {
  TUTTI_FORWARDS,
  TUTTI_FOR_INPUTS,
  TUTTI_FOR_WEIGHTS,
  TUTTI_RECOMPUTING,
  TUTTI_N_PART_PHASES
} TuttiPartPhase;

typedef struct {
  double seconds; /* of the device; includes the next two */
  /* Matrix products that follow or precede a tensor group's call, and can run beside it. */
  double projections;
  /* What can run beside a context or expert group's call: attention itself in the mixer, and
   * shared experts in the rest. */
  double independent;
  double host; /* seconds to issue the kernels */
} TuttiPartCost;

typedef struct {
  const TuttiTraining *training;
  TuttiKernelModel model;
  TuttiPartCost *costs; /* by phase */
  /* Those of a tensor group, and those that a device has between the group's sliced products. */
  double tokens, own_tokens;
  double kept, dropped; /* bytes for the backward pass; selective recomputation frees the latter */
  double widest;        /* the bytes of the largest output, whose gradient needs as many */
} TuttiKernelList;

TuttiKernelList tutti_kernel_list (const TuttiTraining *training, const TuttiCluster *cluster,
                                   TuttiPartCost *costs);

enum {
  TUTTI_IS_PROJECTION = 1, /* as in TuttiPartCost */
  TUTTI_IS_INDEPENDENT = 2,
  TUTTI_IS_SELECTED = 4, /* selective recomputation runs it again */
  TUTTI_STAYS_16_BIT = 8,
  TUTTI_STAYS_FUSED = 16, /* among native kernels too */
};

/* Adds @n_kernels that take @seconds together. */
void tutti_list_add (TuttiKernelList *list, TuttiPartPhase phase, double seconds, double n_kernels,
                     unsigned flags);

/* @count products of @rows tokens with a weight, and those of the backward pass. */
void tutti_list_product (TuttiKernelList *list, double count, double rows, double inputs,
                         double outputs, unsigned flags);

/* The bytes that an element-wise operation reads and writes for each number, and its kernels. */
typedef struct {
  double forwards, backwards;
  int n_forwards, n_backwards;
} TuttiElementwise;

void tutti_list_elementwise (TuttiKernelList *list, TuttiElementwise operation, double numbers,
                             unsigned flags);

/* Keeps @bytes for the backward pass, unless they are selected and so are recomputed. */
void tutti_list_keep (TuttiKernelList *list, double bytes, unsigned flags);
