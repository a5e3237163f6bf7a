/* A typed growable array for the paths that run once an operation, where GArray's calls and copies
 * cost too much. Zero-initialise it, and g_free() its items. */
#pragma once

#include <glib.h>

#define TUTTI_LIST(Type)                                                                           \
  struct {                                                                                         \
    Type *items;                                                                                   \
    size_t length, capacity;                                                                       \
  }

static inline void *
tutti_list_grow (void *items, size_t *capacity, size_t wanted, size_t item_size)
{
  if (G_LIKELY (wanted <= *capacity && items != NULL))
    return items;
  *capacity = wanted + wanted / 2 + 4;
  return g_realloc_n (items, *capacity, item_size);
}

#define tutti_list_reserve(list, wanted)                                                           \
  ((list).items = tutti_list_grow ((list).items, &(list).capacity, wanted, sizeof *(list).items))

/* Returns: the place of a new last item. */
#define tutti_list_push(list)                                                                      \
  (tutti_list_reserve (list, (list).length + 1), &(list).items[(list).length++])
