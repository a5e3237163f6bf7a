/* The names that HCCL_ALGO knows for tutti's algorithms. HCCL looks one up exactly, and drops
 * without a word any that its engine does not have for the operator. */
#pragma once

#include "algos/call/call.h"
#include "topologies/groups/team.h"

typedef enum {
  TUTTI_HCCL_LEVELS,    /* "allreduce=level0:NA;level1:NHR": the 910B and the A3, in any version */
  TUTTI_HCCL_EXECUTORS, /* "allreduce:parallel{mesh,nhr}": the 950, from 9.2.0-beta.2 */
} TuttiHcclForm;

typedef struct {
  TuttiHcclForm form;
  TuttiEngineKind engine;
  unsigned operators;
  const char *theirs;
  const char *ours;      /* as a complete choice spells it */
  const char *ours_flat; /* for a level: the same where each node has one rank */
} TuttiHcclName;

/* Ends with one whose @theirs is NULL. */
extern const TuttiHcclName tutti_hccl_names[];

/* A cluster that does not name HCCL as its library counts as an Ascend 950. */
TuttiHcclForm tutti_hccl_form (const TuttiCluster *cluster);

/* Returns: what @name runs on @team, or NULL if it has no say there. */
const char *tutti_hccl_name_algo (const TuttiHcclName *name, const TuttiTeam *team);

/* Returns: the name that runs @algo on @team, or NULL. */
const TuttiHcclName *tutti_hccl_name_of (const char *algo, TuttiOperator op, const TuttiTeam *team,
                                         TuttiEngineKind engine);

/* Returns: what the text of @name means under another @engine, or NULL. */
const TuttiHcclName *tutti_hccl_name_under (const TuttiHcclName *name, TuttiOperator op,
                                            TuttiEngineKind engine);
