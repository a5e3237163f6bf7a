/* Which choice serves a call: the plan's entry, with whatever else has been asked for on top. Every
 * command and library asks here, so that they all reach the same answer. */
#pragma once

#include "algos/call/request.h"
#include "algos/recipe/recipe.h"
#include "algos/select/plan.h"

typedef struct {
  const TuttiPlan *plan; /* or NULL */
  TuttiChoice asked;     /* wins over the plan */
  TuttiLimits limits;    /* those in force, which need not be the plan's */
} TuttiSelector;

typedef enum {
  TUTTI_UNPLANNED, /* there is no plan, or it does not cover the call */
  TUTTI_PLANNED,
  TUTTI_OTHER_ALGORITHM_ASKED,
  TUTTI_PLAN_NOT_DETERMINISTIC, /* the entry does not reduce in rank order, and the limits say to */
} TuttiPlanUse;

typedef struct {
  TuttiChoice choice;
  TuttiPlanUse use;
  const TuttiPlanEntry *entry; /* that covers the call, be it followed or not; or NULL */
} TuttiSelection;

/* Returns: the entry that covers a call of @bytes, as tutti_call_bytes() counts them, or NULL.
 * Where each rank knows only its own size, that is the entry for the largest sizes. */
const TuttiPlanEntry *tutti_select_entry (const TuttiPlan *plan, TuttiShape shape, TuttiOperator op,
                                          uint64_t bytes);

/* @call is any rank's. Refuses an entry that needs more scratch than the limits allow, since its
 * loops would silently become shorter than they were tuned. */
gboolean tutti_select (const TuttiSelector *selector, const TuttiTeam *team, const TuttiCall *call,
                       TuttiSelection *selection, GError **error);

/* The same for all teams of the @request's shape. */
gboolean tutti_select_for_request (const TuttiSelector *selector, const TuttiCluster *cluster,
                                   const TuttiRequest *request, TuttiSelection *selection,
                                   GError **error);
