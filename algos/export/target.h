/* What a library can be told to do, so that a search for it stays within that. */
#pragma once

#include "algos/select/auto.h"

/* One call, as a search sees it. */
typedef struct {
  const TuttiTeam *team;
  TuttiCall call;
  TuttiLimits limits;
  gboolean is_free; /* the search may leave what the target can do */
} TuttiSubject;

/* tutti_candidates(), of those that the subject's target can run. For `vendor` on GPUs, these are
 * the algorithms and protocols that a tuner plug-in can force. */
GArray *tutti_target_candidates (const TuttiSubject *subject, const TuttiChoice *wanted,
                                 GError **error);

/* Moves the loop of @choice to the nearest that the target can be given. */
void tutti_target_round_loop (const TuttiSubject *subject, TuttiChoice *choice);

/* How a choice reaches a job. */
typedef enum {
  TUTTI_DEPLOY_NOTHING, /* it is what the library does anyway */
  TUTTI_DEPLOY_PLAN,    /* tutti's own libraries read the plan */
  TUTTI_DEPLOY_PRELOAD,
  TUTTI_DEPLOY_TUNER,
  TUTTI_DEPLOY_EXPORT,
  TUTTI_DEPLOY_IMPOSSIBLE,
  TUTTI_N_DEPLOYMENTS
} TuttiDeployment;

extern const char *const tutti_deployment_names[];

TuttiDeployment tutti_target_deployment (const TuttiSubject *subject, const TuttiRecipe *recipe);
