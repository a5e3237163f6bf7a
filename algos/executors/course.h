/* A course is the way of one part of a loop through the levels: the stages that make an operator
 * out of templates. An all-reduce over two levels, for one, is a reduce-scatter on the first, an
 * all-reduce of each slice on the second, and an all-gather on the first. */
#pragma once

#include "algos/template.h"

#define TUTTI_MAX_STAGES (2 * TUTTI_MAX_LEVELS)

typedef struct {
  TuttiPhase phase;
  int depth; /* how many levels have cut the data before */
} TuttiStage;

typedef struct {
  TuttiOperator op;
  TuttiSurvey *survey;
  int order[TUTTI_MAX_LEVELS];                      /* the level at each depth */
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS]; /* by level */
  TuttiLane lane;
  int rings, per_node;
  /* As HCCL's parallel executor: only sliced phases, remainders in the last slice, and a Reduce
   * that is an all-reduce into the scratch. */
  gboolean as_hccl;
  gboolean spares_root; /* the root's seats get no slices, so that its links carry results only */
  /* Set by tutti_course_plot(). */
  int n_stages;
  int runt;          /* a small member of the last level that gets no slice, or TUTTI_NOBODY */
  double runt_saves; /* the share of that level's time which this saves */
  TuttiStage stages[TUTTI_MAX_STAGES];
} TuttiCourse;

/* Returns: a course that takes the levels in order, with a template for each. */
TuttiCourse tutti_course_new (TuttiOperator op, TuttiSurvey *survey,
                              const TuttiTemplate *const *templates);

/* Makes level 1 go before level 0. Needs a grid. */
void tutti_course_swap_levels (TuttiCourse *course);

/* Lists the stages, once the other fields are settled. */
void tutti_course_plot (TuttiCourse *course);

/* Returns: how many loops it takes to keep all stages busy. */
int tutti_course_depth (const TuttiCourse *course);

gboolean tutti_course_streams (const TuttiCourse *course, int stage);

/* The scratch that a part of @count elements needs for homes, and that one stage borrows. */
uint64_t tutti_course_homes (const TuttiCourse *course, uint64_t count);
uint64_t tutti_course_landing (const TuttiCourse *course, int stage, uint64_t count);

/* Returns: the cost of one stage for a part whose vector has @bytes. */
TuttiCost tutti_course_cost (const TuttiCourse *course, int stage, double bytes,
                             const TuttiCosts *device);

/* One rank on a course. */
typedef struct {
  const TuttiCourse *course;
  TuttiPlace place, root;
  TuttiVector vector;
} TuttiRunner;

TuttiRunner tutti_runner_new (const TuttiCourse *course, const TuttiCall *call);

/* Opens the vector of @part, out of @whole; tutti_vector_close() ends it. */
void tutti_runner_begin (TuttiRunner *runner, TuttiBuilder *builder, TuttiScratch *scratch,
                         TuttiSpan part, uint64_t whole);
void tutti_runner_run (TuttiRunner *runner, int stage);
