#include "exec/bench/checked.h"
#include "exec/memory/heap.h"

#include <stdlib.h>

static void
release_plain (void *memory, size_t bytes G_GNUC_UNUSED)
{
  free (memory);
}

static void *
allocate_shared (size_t bytes)
{
  return tutti_heap_alloc (bytes, NULL);
}

static void
release_shared (void *memory, size_t bytes G_GNUC_UNUSED)
{
  tutti_heap_free (memory);
}

const TuttiAllocator tutti_malloc_allocator = { malloc, release_plain };
const TuttiAllocator tutti_shared_allocator = { allocate_shared, release_shared };
