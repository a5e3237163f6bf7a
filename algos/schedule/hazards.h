/* Remembers who last wrote and who has since read each element, to tell what an access must wait
 * for. Part of the builder. */
#pragma once

#include "algos/schedule/schedule.h"
#include "base/core/intervals.h"
#include "base/core/list.h"

typedef TUTTI_LIST (TuttiOpId) TuttiOpIds;

/* Accesses form chains, newest first, that end at a write. Stretches share their tails. */
typedef struct {
  TuttiOpId op, writer;
  uint64_t earlier;
} TuttiAccess;

/* Zero-initialise it. */
typedef struct {
  TuttiIntervals newest[TUTTI_N_BUFFERS]; /* accesses by number, from 1 */
  TUTTI_LIST (TuttiAccess) accesses;
  uint64_t n_forgotten;
} TuttiHazards;

/* Both add to @needs what @op must follow, perhaps repeatedly and perhaps @op itself. */
void tutti_hazards_read (TuttiHazards *hazards, TuttiOpId op, TuttiRange range, TuttiOpIds *needs);
void tutti_hazards_write (TuttiHazards *hazards, TuttiOpId op, TuttiRange range, TuttiOpIds *needs);

/* Drops the accesses of operations before @op, which need no waiting for any more. */
void tutti_hazards_forget (TuttiHazards *hazards, TuttiOpId op);

void tutti_hazards_clear (TuttiHazards *hazards);
