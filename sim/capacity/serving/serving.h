/* Predicts one instance of a served model. docs/reference/serving.md describes the model. */
#pragma once

#include "sim/capacity/training.h"
#include "sim/workload/times.h"

#define TUTTI_MAX_SERVED_BATCH (1 << 20)

typedef enum { TUTTI_BOTH_PHASES, TUTTI_PREFILL_ONLY, TUTTI_DECODE_ONLY } TuttiPoolKind;

typedef struct {
  /* Gives the model, the degrees, the precisions and the skew. */
  TuttiTraining layout;
  TuttiPoolKind pool;
  int input_length, output_length;
  int batch; /* the sequences of all replicas; 0 for the most that fit and meet the limits */
  double max_first_token, max_token_time; /* of lone_prefill and steady_token; 0 for none */
} TuttiServing;

/* Bytes of the fullest device. */
typedef struct {
  double weights, cache, workspace, reserved, total;
  double sequence; /* the cache of one, at its full length */
  double prompt;   /* and as prefill leaves it */
  int max_batch;   /* TUTTI_MAX_SERVED_BATCH where memory sets no limit */
} TuttiServingMemory;

typedef struct {
  TuttiServing serving; /* with its batch */
  int nodes;
  double prefill, lone_prefill; /* the seconds for all prompts, and for one that meets no other */
  double prompt_period;         /* the seconds between two prompts, while they keep coming */
  double token;                 /* the seconds between two tokens of a sequence */
  double steady_token;          /* the same while new prompts keep interrupting */
  double prefill_calls, token_calls; /* the shares of those times that communication takes */
  TuttiServingMemory memory;
  unsigned shortcuts;
} TuttiInstance;

static inline int
tutti_serving_devices (const TuttiServing *serving)
{
  return tutti_training_stage_size (&serving->layout) * serving->layout.pp;
}

gboolean tutti_serving_check (const TuttiServing *serving, GError **error);

/* For at least one sequence. */
TuttiServingMemory tutti_serving_memory (const TuttiServing *serving, const TuttiCluster *cluster);

/* Returns: (transfer full): the part of @cluster, or of a larger one like it, that @n_devices take.
 */
TuttiCluster *tutti_serving_cluster (const TuttiCluster *cluster, int n_devices, GError **error);

/* @serving is checked. It takes as many devices as it needs, whatever the size of the cluster. If
 * no batch fits and meets the limits, the least is predicted. */
gboolean tutti_instance_predict (const TuttiServing *serving, const TuttiSetup *setup,
                                 TuttiInstance *instance, GError **error);

gboolean tutti_instance_meets_limits (const TuttiInstance *instance);

/* Returns: the requests that it ends in a second, or whose phase it ends. */
double tutti_instance_rate (const TuttiInstance *instance);
