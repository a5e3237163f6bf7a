/* Takes actors through a workload's programs: it says what may start, and remembers what waited for
 * what. Whoever plays the workload keeps the time. */
#pragma once

#include "sim/workload/workload.h"

typedef struct TuttiCast TuttiCast;

/* One actor's go at one action. */
typedef struct TuttiTurn {
  TuttiCast *cast;
  const TuttiAction *action;
  int actor;
  uint32_t n_unmet;
  double started;
  struct TuttiTurn *cause; /* whose end let it start */
} TuttiTurn;

/* Must not finish @turn before it returns. */
typedef void (*TuttiTurnFunc) (TuttiTurn *turn, void *data);

/* Each program gets an equal share of the actors, in order. */
TuttiCast *tutti_cast_new (const TuttiWorkload *workload, int n_actors, TuttiTurnFunc start,
                           void *data);
void tutti_cast_free (TuttiCast *cast);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCast, tutti_cast_free)

void *tutti_cast_data (const TuttiCast *cast);

void tutti_cast_begin (TuttiCast *cast);
void tutti_cast_finish (TuttiTurn *turn, double now);

/* A receive that was waiting when @send started spent that time because of the send. */
void tutti_cast_blame (TuttiTurn *recv, TuttiTurn *send);

/* Gives the time of the last end, and adds to @on_path the seconds that each call takes of the
 * chain of waits that leads there. Refuses if actions are left. */
gboolean tutti_cast_close (const TuttiCast *cast, double *seconds, double *on_path, GError **error);
