/* What another library can be told to do, so that a search for it stays within that. */
#pragma once

#include "algos/select/auto.h"

typedef enum { TUTTI_FOR_TUTTI, TUTTI_FOR_HCCL, TUTTI_FOR_NCCL } TuttiTarget;

extern const char *const tutti_target_names[];

/* One call, as a search sees it. */
typedef struct {
  const TuttiTeam *team;
  TuttiCall call;
  TuttiLimits limits;
} TuttiSubject;

/* tutti_candidates(), of those that @target can express. */
GArray *tutti_target_candidates (TuttiTarget target, const TuttiSubject *subject,
                                 const TuttiChoice *wanted, GError **error);

/* Moves the loop of @choice to the nearest that @target can be given. */
void tutti_target_round_loop (TuttiTarget target, const TuttiSubject *subject, TuttiChoice *choice);
