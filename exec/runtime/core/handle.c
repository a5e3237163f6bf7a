#include "exec/runtime/core/handle.h"

/* How many objects of a kind are destroyed before the first one's memory is used again. */
#define QUARANTINE 32

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *
tutti_handle_new (TuttiHandleKind *kind)
{
  TUTTI_HOLD (&lock);
  TuttiHandle *handle = kind->destroyed.length > QUARANTINE ? g_queue_pop_head (&kind->destroyed)
                                                            : g_malloc (kind->size);

  memset (handle + 1, 0, kind->size - sizeof *handle);
  handle->kind = kind;
  return handle;
}

void
tutti_handle_free (TuttiHandle *handle)
{
  TUTTI_HOLD (&lock);
  TuttiHandleKind *kind = atomic_exchange (&handle->kind, NULL);

  g_queue_push_tail (&kind->destroyed, handle);
}
