/* What the executors have in common. They cut a call into loops, split each loop into one or two
 * parts, and send each part along its own stage list. They differ in the stage lists, in whether
 * stages end in fences, and in how many loops are in flight. */
#pragma once

#include "algos/executors/stage-list.h"
#include "algos/recipe/algorithm.h"

#define TUTTI_STAGED_OPERATORS                                                                     \
  (TUTTI_OPERATOR_BIT (TUTTI_ALLREDUCE) | TUTTI_OPERATOR_BIT (TUTTI_REDUCE) |                      \
   TUTTI_OPERATOR_BIT (TUTTI_BROADCAST) | TUTTI_OPERATOR_BIT (TUTTI_SCATTER) |                     \
   TUTTI_OPERATOR_BIT (TUTTI_ALLGATHER) | TUTTI_OPERATOR_BIT (TUTTI_ALLGATHERV) |                  \
   TUTTI_OPERATOR_BIT (TUTTI_REDUCESCATTER) | TUTTI_OPERATOR_BIT (TUTTI_REDUCESCATTERV))

#define TUTTI_MAX_PARTS 2

/* The elements of each part of one loop. */
typedef struct {
  uint64_t counts[TUTTI_MAX_PARTS];
} TuttiParts;

typedef struct {
  int n_parts;
  TuttiStageList lists[TUTTI_MAX_PARTS];
  gboolean fenced;
  gboolean overlaps;   /* several loops in flight, each stage following itself from loop to loop */
  uint64_t max_length; /* the executor's own limit on a loop; 0 is none */
  /* Sizes loop @index, which starts at @offset. NULL is even loops. */
  TuttiParts (*size_loop) (const TuttiRecipe *recipe, size_t element_size, uint64_t index,
                           uint64_t offset);
  /* Set by tutti_staged_prepare(). */
  uint64_t even_length, last_offset, alignment, slot_count;
} TuttiStaging;

/* Gives a recipe that names no templates two levels: a mesh or NHR, and then @upper. */
void tutti_staged_default_templates (TuttiRecipe *recipe, const TuttiTemplate *upper);

/* Sets @list to the recipe's templates over the levels that its matcher finds. */
gboolean tutti_staged_list (const TuttiRecipe *recipe, const TuttiCall *call, gboolean grid,
                            TuttiStageList *list, GError **error);

/* Returns: the share for the first stage list at which the two keep the links most evenly busy. */
double tutti_staged_balance (const TuttiRecipe *recipe, TuttiStageList *first,
                             TuttiStageList *second);

/* Completes @recipe, whose split must be settled, and keeps a copy of @staging in it. */
gboolean tutti_staged_prepare (TuttiRecipe *recipe, const TuttiCall *call, TuttiStaging *staging,
                               GError **error);

/* Returns: the parts of loop @index, which starts at @offset. */
TuttiParts tutti_staged_size_loop (const TuttiRecipe *recipe, const TuttiCall *call, uint64_t index,
                                   uint64_t offset);

void tutti_staged_symmetry (const TuttiRecipe *recipe, const TuttiCall *call,
                            TuttiSymmetry *symmetry);
void tutti_staged_start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer);
double tutti_staged_estimate (const TuttiRecipe *recipe, const TuttiCall *call);

/* Those three, in an executor's TuttiAlgorithm. */
#define TUTTI_STAGED_METHODS                                                                       \
  .start = tutti_staged_start, .estimate = tutti_staged_estimate, .symmetry = tutti_staged_symmetry
