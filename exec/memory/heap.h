/* Memory that the other ranks of this host read where it lies, with no copy.
 *
 * All of a process's allocations are parts of one nameless file, which a peer maps once. So they
 * cost one descriptor in all, freed pages go back to the system at once, and a peer cannot hold a
 * stale mapping of an address that has been reused. Any thread may call these functions.
 * Whatever is mapped from it is a region (regions.h) until it is unmapped. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Returns: @bytes of zeros from the start of a page, or NULL. The pages are reserved. */
void *tutti_heap_alloc (size_t bytes, GError **error);

/* Unmaps what tutti_heap_alloc() or tutti_pages_map() gave. Returns: FALSE for other addresses. */
gboolean tutti_heap_free (void *start);

/* Pages that have no address yet. They last until they are released and no longer mapped. */
typedef struct TuttiPages TuttiPages;

TuttiPages *tutti_pages_new (size_t bytes, GError **error);
void tutti_pages_release (TuttiPages *pages);

/* Maps the first @bytes of @pages in place of whatever is at @address, or anywhere for NULL. */
void *tutti_pages_map (TuttiPages *pages, void *address, size_t bytes, GError **error);

/* As tutti_heap_free(), but the addresses stay reserved. */
gboolean tutti_pages_unmap (void *start);

typedef struct {
  int fd;          /* of the file; open for as long as the memory is allocated */
  uint32_t number; /* of the file, from 1: it is closed when empty, and another takes its place */
  uint64_t offset;
} TuttiHeapPlace;

/* Returns: how many bytes from @start on lie together in the heap, at @place; 0 if none do. */
size_t tutti_heap_locate (const void *start, TuttiHeapPlace *place);
