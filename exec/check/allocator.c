#include "exec/check/trial.h"
#include "exec/transport/memory.h"

#include <stdlib.h>

static void
release_plain (void *memory, size_t bytes G_GNUC_UNUSED)
{
  free (memory);
}

static void *
allocate_shared (size_t bytes)
{
  TuttiMapping mapping = { NULL, 0 };
  int fd = tutti_memory_create (bytes, NULL);

  if (fd >= 0)
    tutti_memory_map (fd, &mapping, NULL);
  tutti_close (&fd);
  return mapping.start;
}

static void
release_shared (void *memory, size_t bytes)
{
  tutti_memory_unmap (&(TuttiMapping){ memory, bytes });
}

const TuttiAllocator tutti_malloc_allocator = { malloc, release_plain };
const TuttiAllocator tutti_shared_allocator = { allocate_shared, release_shared };
