/* Memory that is handed out in pieces and given back all at once. */
#pragma once

#include <stddef.h>

typedef struct TuttiArenaBlock TuttiArenaBlock;

/* Zero-initialise it. */
typedef struct {
  TuttiArenaBlock *block;
  size_t used;
} TuttiArena;

/* Returns: uninitialised memory, aligned to 8 bytes. */
void *tutti_arena_alloc (TuttiArena *arena, size_t size);
void *tutti_arena_copy (TuttiArena *arena, const void *data, size_t size);

/* Takes everything back, keeping the largest block for the next use. */
void tutti_arena_reset (TuttiArena *arena);
void tutti_arena_clear (TuttiArena *arena);
