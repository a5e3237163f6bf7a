/* A stage list is the way of one part of a loop through the levels: the stages that make an
 * operator out of templates. An all-reduce over two levels, for one, is a reduce-scatter on the
 * first, an all-reduce of each slice on the second, and an all-gather on the first. */
#pragma once

#include "algos/templates/template.h"

#define TUTTI_MAX_STAGES (2 * TUTTI_MAX_LEVELS)

typedef struct {
  TuttiPhase phase;
  int depth; /* how many levels have cut the data before */
} TuttiStage;

typedef struct {
  TuttiOperator op;
  TuttiLevelProfile *profile;
  int order[TUTTI_MAX_LEVELS];                      /* the level at each depth */
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS]; /* by level */
  TuttiLane lane;
  int rings, per_node;
  /* As HCCL's parallel executor: only sliced phases, remainders in the last slice, and a Reduce
   * that is an all-reduce into the scratch. */
  gboolean as_hccl;
  gboolean spares_root; /* the root's slots get no slices, so that its links carry results only */
  /* Set by tutti_stage_list_build(). */
  int n_stages;
  int smallest;          /* a small member of the last level that gets no slice, or TUTTI_NOBODY */
  double smallest_saves; /* the share of that level's time which this saves */
  TuttiStage stages[TUTTI_MAX_STAGES];
} TuttiStageList;

/* Returns: a stage list that takes the levels in order, with a template for each. */
TuttiStageList tutti_stage_list_new (TuttiOperator op, TuttiLevelProfile *profile,
                                     const TuttiTemplate *const *templates);

/* Makes level 1 go before level 0. Needs a grid. */
void tutti_stage_list_swap_levels (TuttiStageList *list);

/* Lists the stages, once the other fields are settled. */
void tutti_stage_list_build (TuttiStageList *list);

/* Returns: how many loops it takes to keep all stages busy. */
int tutti_stage_list_depth (const TuttiStageList *list);

gboolean tutti_stage_list_streams (const TuttiStageList *list, int stage);

/* The scratch that a part of @count elements needs for homes, and that one stage borrows. */
uint64_t tutti_stage_list_staging (const TuttiStageList *list, uint64_t count);
uint64_t tutti_stage_list_recv_buffer (const TuttiStageList *list, int stage, uint64_t count);

/* Returns: the cost of one stage for a part whose vector has @bytes. */
TuttiCost tutti_stage_list_cost (const TuttiStageList *list, int stage, double bytes,
                                 const TuttiCosts *device);

/* One rank on a stage list. */
typedef struct {
  const TuttiStageList *list;
  TuttiPlace place, root;
  TuttiBufferView view;
} TuttiStageWriter;

TuttiStageWriter tutti_stage_writer_new (const TuttiStageList *list, const TuttiCall *call);

/* Opens the vector of @part, out of @whole; tutti_view_close() ends it. */
void tutti_stage_writer_begin (TuttiStageWriter *writer, TuttiBuilder *builder,
                               TuttiLoopScratch *scratch, TuttiSpan part, uint64_t whole);
void tutti_stage_writer_run (TuttiStageWriter *writer, int stage);
