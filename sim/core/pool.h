/* Objects of one size that come and go quickly. They end with their arena. */
#pragma once

#include "base/core/arena.h"

/* Zero-initialise it. */
typedef struct {
  void *spare; /* each spare object starts with a pointer to the next */
} TuttiPool;

static inline void *
tutti_pool_take (TuttiPool *pool, TuttiArena *arena, size_t size)
{
  void *object = pool->spare;

  if (object == NULL)
    return tutti_arena_alloc (arena, size);
  __builtin_memcpy (&pool->spare, object, sizeof (void *));
  return object;
}

static inline void
tutti_pool_give (TuttiPool *pool, void *object)
{
  __builtin_memcpy (object, &pool->spare, sizeof (void *));
  pool->spare = object;
}
