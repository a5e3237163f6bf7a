/* A communicator's tasks by their calls, so that a repeated call chooses, builds and allocates
 * nothing. */
#pragma once

#include "algos/recipe/recipe.h"
#include "exec/engine/engine.h"

typedef struct TuttiCache TuttiCache;

/* Says how to do a call that the cache has not seen. All ranks must answer alike. */
typedef gboolean (*TuttiChoose) (void *data, const TuttiCall *call, TuttiChoice *choice,
                                 GError **error);

typedef struct {
  TuttiRecipe *recipe;
  TuttiTask *task;
} TuttiPrepared;

/* Borrows @comm and @team. Without @choose, every call uses `auto`. */
TuttiCache *tutti_cache_new (TuttiComm *comm, const TuttiTeam *team, TuttiLimits limits,
                             TuttiChoose choose, void *data);

/* Release all that was acquired first. */
void tutti_cache_free (TuttiCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCache, tutti_cache_free)

/* Checks @call, and returns a task for it that is the caller's alone until it is released. */
TuttiPrepared *tutti_cache_acquire (TuttiCache *cache, const TuttiCall *call, GError **error);

/* The task must not be running. */
void tutti_cache_release (TuttiCache *cache, TuttiPrepared *prepared);

/* Acquires, starts, waits and releases. */
gboolean tutti_cache_run (TuttiCache *cache, const TuttiCall *call, const TuttiBuffers *buffers,
                          GError **error);
