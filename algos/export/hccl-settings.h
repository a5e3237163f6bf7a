/* HCCL's variables, and what HCCL does under them. They hold for every call of a job. */
#pragma once

#include "algos/export/hccl-names.h"
#include "algos/recipe/recipe.h"
#include "algos/select/plan.h"

typedef struct {
  const TuttiHcclName *names[TUTTI_N_OPERATORS]; /* NULL where HCCL chooses */
  double split;                                  /* NAN if not set */
  TuttiEngineKind engine;                        /* TUTTI_ENGINE_DEFAULT if not set */
  uint64_t buffer_mib;                           /* 0 if not set */
  gboolean deterministic;
} TuttiHcclSettings;

static inline TuttiHcclSettings
tutti_hccl_defaults (gboolean deterministic)
{
  return (TuttiHcclSettings){ .split = NAN,
                              .engine = TUTTI_ENGINE_DEFAULT,
                              .deterministic = deterministic };
}

/* Returns: (transfer full): what HCCL runs for @call, or NULL if tutti has no model of it. The
 * cluster of @team names HCCL as its library. */
TuttiRecipe *tutti_hccl_recipe (const TuttiHcclSettings *settings, const TuttiTeam *team,
                                const TuttiCall *call);

/* The quick estimate for a call in fp32, or infinity. */
double tutti_hccl_seconds (const TuttiHcclSettings *settings, const TuttiTeam *team,
                           TuttiOperator op, uint64_t bytes);

/* Returns: (transfer full): a call that a job on @cluster may make and that @settings would slow,
 * in words; or NULL. It tries the plan's groups and the usual ones, from 1 KiB to 16 GiB. */
char *tutti_hccl_find_slowdown (const TuttiHcclSettings *settings, const TuttiCluster *cluster,
                                const TuttiPlan *plan);

/* Returns: (transfer full): lines for a shell to source. */
char *tutti_hccl_print (const TuttiHcclSettings *settings, TuttiHcclForm form);
