#include "exec/runtime/core/handle.h"

/* How many objects of a kind are destroyed before the first one's memory is used again. */
#define QUARANTINE 32

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *
tutti_handle_new (TuttiHandleKind *kind)
{
  TUTTI_HOLD (&lock);
  TuttiHandle *handle = kind->first_spare;

  if (kind->n_spare > QUARANTINE) {
    kind->first_spare = handle->next_spare;
    kind->n_spare--;
    memset (handle + 1, 0, kind->size - sizeof *handle);
  } else {
    handle = g_malloc0 (kind->size);
  }
  handle->kind = kind;
  return handle;
}

void
tutti_handle_free (TuttiHandle *handle)
{
  TUTTI_HOLD (&lock);
  TuttiHandleKind *kind = atomic_exchange (&handle->kind, NULL);

  handle->next_spare = NULL;
  if (kind->n_spare++ > 0)
    kind->last_spare->next_spare = handle;
  else
    kind->first_spare = handle;
  kind->last_spare = handle;
}
