/* The objects behind the handles that programs hold. Their memory is reused late and never freed,
 * so a handle that has been destroyed gives an error and not a crash. */
#pragma once

#include "exec/os/lock.h"

#include <stdatomic.h>

/* Give only the size. */
typedef struct {
  size_t size;
  GQueue destroyed; /* the oldest first */
} TuttiHandleKind;

/* The first member of such an object. */
typedef struct {
  TuttiHandleKind *_Atomic kind; /* NULL once it is destroyed */
} TuttiHandle;

/* Returns: an object of zeros. */
void *tutti_handle_new (TuttiHandleKind *kind);
void tutti_handle_free (TuttiHandle *handle);

/* Returns: @handle if it is a living object of @kind, else NULL. */
static inline void *
tutti_handle_check (const void *handle, const TuttiHandleKind *kind)
{
  TuttiHandle *header = (TuttiHandle *) handle;

  return header != NULL && atomic_load (&header->kind) == kind ? header : NULL;
}
