/* Finds the races of one rank. Two accesses to an element, one of them a write, must be ordered by
 * the rank's own needs and window. An order that arises only through other ranks does not count. */
#pragma once

#include "algos/schedule/schedule.h"

typedef struct TuttiRaces TuttiRaces;

TuttiRaces *tutti_races_new (int rank);
void tutti_races_free (TuttiRaces *races);

/* All operations before @first_open are complete before any that is added from now on starts. */
void tutti_races_slide (TuttiRaces *races, TuttiOpId first_open);

/* Give well-formed operations in order. @op is borrowed until the window slides past it. Also
 * refuses a target that overlaps itself, or part of a source. */
gboolean tutti_races_add (TuttiRaces *races, const TuttiOp *op, GError **error);
