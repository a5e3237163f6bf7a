#include "base/core/arena.h"

#include <glib.h>
#include <string.h>

enum { FIRST_BLOCK_SIZE = 1024, ALIGNMENT = 8 };

struct TuttiArenaBlock {
  TuttiArenaBlock *previous;
  size_t size;
  char data[];
};

void *
tutti_arena_alloc (TuttiArena *arena, size_t size)
{
  size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (arena->block == NULL || size > arena->block->size - arena->used) {
    const size_t grown = size + (arena->block != NULL ? 2 * arena->block->size : FIRST_BLOCK_SIZE);
    TuttiArenaBlock *block = g_malloc (sizeof *block + grown);
    block->previous = arena->block;
    block->size = grown;
    *arena = (TuttiArena){ block, 0 };
  }
  arena->used += size;
  return arena->block->data + arena->used - size;
}

void *
tutti_arena_copy (TuttiArena *arena, const void *data, size_t size)
{
  return size > 0 ? memcpy (tutti_arena_alloc (arena, size), data, size) : NULL;
}

static void
free_blocks (TuttiArenaBlock *block)
{
  while (block != NULL) {
    TuttiArenaBlock *previous = block->previous;
    g_free (block);
    block = previous;
  }
}

void
tutti_arena_reset (TuttiArena *arena)
{
  if (arena->block != NULL)
    free_blocks (g_steal_pointer (&arena->block->previous));
  arena->used = 0;
}

void
tutti_arena_clear (TuttiArena *arena)
{
  free_blocks (arena->block);
  *arena = (TuttiArena){ 0 };
}
