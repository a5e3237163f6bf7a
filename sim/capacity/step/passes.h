/* The work of a pass through some parts of a model: the computation, the calls that it makes, and
 * how much of the computation runs beside each call. */
#pragma once

#include "algos/call/request.h"
#include "base/core/list.h"
#include "sim/capacity/step/stages.h"

/* A call that the pass waits for, @count times. */
typedef struct {
  TuttiRole role;
  TuttiRequest request;
  double beside; /* seconds of computation, each time */
  int count;
} TuttiPassCall;

typedef struct {
  double device, host; /* seconds in all */
  TUTTI_LIST (TuttiPassCall) calls;
} TuttiPassWork;

/* Adds to @work a pass through the parts from @first to @last. */
void tutti_pass_work_add (TuttiPassWork *work, const TuttiStages *stages, TuttiPassKind kind,
                          int first, int last);

/* Makes of @work, which holds a forward and a backward pass, what DualPipe runs as one. */
void tutti_pass_work_join (TuttiPassWork *work, const TuttiTraining *training);

/* Returns: the seconds of computation that have no call beside them. */
double tutti_pass_work_alone (const TuttiPassWork *work);

void tutti_pass_work_clear (TuttiPassWork *work);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiPassWork, tutti_pass_work_clear)

/* Returns: a call padded to whole blocks, as frameworks do; of 0 bytes if it has nothing to do. */
TuttiRequest tutti_step_request (TuttiOperator op, TuttiShape shape, double bytes);

/* The calls of a bucket between replicas, of routed experts or of the other parameters. Gradients
 * are summed within a group of shards, and then each shard over its copies. */
typedef enum { TUTTI_GATHER_WEIGHTS, TUTTI_SUM_SHARDS, TUTTI_SUM_COPIES } TuttiBucketCall;

TuttiRequest tutti_bucket_request (const TuttiTraining *training, const TuttiBucket *bucket,
                                   TuttiBucketCall call, gboolean of_experts);

/* Returns: the bytes of a micro-batch between two layers. */
static inline double
tutti_hidden_bytes (const TuttiTraining *training)
{
  return tutti_training_tokens (training) * training->model->hidden * TUTTI_NUMBER_BYTES;
}
