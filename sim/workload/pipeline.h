/* Pipeline schedules as data: the order in which each stage takes micro-batches through its chunks
 * of the model. Time, memory and pictures all follow from these orders. */
#pragma once

#include <glib.h>

/* In the shortest step that shows how a schedule repeats. */
#define TUTTI_MAX_PIPELINE_PASSES 4000000

typedef enum { TUTTI_1F1B, TUTTI_GPIPE, TUTTI_ZERO_BUBBLE, TUTTI_DUALPIPE } TuttiPipelineKind;

extern const char *const tutti_pipeline_names[];

typedef struct {
  TuttiPipelineKind kind;
  int n_stages, vpp; /* the model is cut into n_stages x vpp chunks */
  int n_micro_batches;
} TuttiPipeline;

/* A backward pass is whole, or split into the gradients of its inputs and those of its weights. */
typedef enum {
  TUTTI_PASS_FORWARD,
  TUTTI_PASS_BACKWARD,
  TUTTI_PASS_INPUTS,
  TUTTI_PASS_WEIGHTS,
  TUTTI_N_PASS_KINDS
} TuttiPassKind;

typedef struct {
  TuttiPassKind kind;
  int chunk, micro_batch;
  gboolean joins_next; /* the two run as one, so that each hides the other's calls */
} TuttiStagePass;

/* The other functions take only a pipeline that has passed this. */
gboolean tutti_pipeline_check (const TuttiPipeline *pipeline, GError **error);

static inline int
tutti_pipeline_chunks (const TuttiPipeline *pipeline)
{
  return pipeline->n_stages * pipeline->vpp;
}

/* Returns: (transfer full): an array of the TuttiStagePass of @stage, in order. */
GArray *tutti_pipeline_order (const TuttiPipeline *pipeline, int stage);

/* Returns: the stage on which @micro_batch goes through @chunk, or -1 if there is no such chunk. */
int tutti_pipeline_stage (const TuttiPipeline *pipeline, int chunk, int micro_batch);

/* Returns: the chunk number @index of @stage, in the order of first use; -1 past the last. */
int tutti_pipeline_held (const TuttiPipeline *pipeline, int stage, int index);

/* Returns: the chunk that @pass takes its input from (@way -1) or hands its result to (@way 1). */
static inline int
tutti_pass_neighbour (const TuttiStagePass *pass, int way)
{
  return pass->kind == TUTTI_PASS_WEIGHTS
             ? -1
             : pass->chunk + (pass->kind == TUTTI_PASS_FORWARD ? way : -way);
}

/* Returns: whether the gradients of a micro-batch in a chunk are complete after @pass. */
static inline gboolean
tutti_pass_ends_backward (const TuttiStagePass *pass)
{
  return pass->kind == TUTTI_PASS_BACKWARD || pass->kind == TUTTI_PASS_WEIGHTS;
}

/* A full pipeline repeats itself once for as many micro-batches as it has stages.
 * Returns: @pipeline with fewer micro-batches, such that @n_periods more of those repeats give it
 * back; or as it is with @n_periods 0, if that would save little. */
TuttiPipeline tutti_pipeline_shorten (const TuttiPipeline *pipeline, int *n_periods);

/* Returns: the most that @stage holds at once, if a micro-batch leaves @kept[c] in chunk c. */
double tutti_pipeline_peak (const TuttiPipeline *pipeline, int stage, const double *kept);

typedef struct {
  double of[TUTTI_N_PASS_KINDS];
} TuttiPassSeconds;

typedef struct {
  TuttiStagePass pass;
  int stage;
  double start, end;
} TuttiTimedPass;

/* Returns: the time of a step in which the passes through chunk c take @seconds[c], and their
 * results travel in no time. Adds a TuttiTimedPass for each to @timeline, unless that is NULL. */
double tutti_pipeline_time (const TuttiPipeline *pipeline, const TuttiPassSeconds *seconds,
                            GArray *timeline);
