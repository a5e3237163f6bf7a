/* Memory that processes share. It has no name, so nothing outlives the last of them.
 * Buffers that peers are to read in place come from heap.h. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
  void *start; /* NULL while nothing is mapped */
  size_t bytes;
} TuttiMapping;

/* Reserves a part of @fd, which is made first if it is -1. Such memory starts as zeros, and may
 * grow but not shrink, so that no access can fault later. */
gboolean tutti_memory_reserve (int *fd, uint64_t offset, size_t bytes, GError **error);

/* Sees to it that @mapping shows at least the first @bytes of @fd, for reading. It may move. */
gboolean tutti_memory_view (int fd, uint64_t bytes, TuttiMapping *mapping, GError **error);

/* Maps all of @fd, and refuses memory that could still shrink. */
gboolean tutti_memory_map (int fd, TuttiMapping *mapping, GError **error);
void tutti_memory_unmap (TuttiMapping *mapping);

/* Passes a descriptor over a Unix socket, with one byte. On failure errno tells why. */
gboolean tutti_descriptor_send (int socket, int fd);

/* Discards some bytes, and sets @fd to a descriptor that came with them, or to -1.
 * Returns: as recv(). */
ssize_t tutti_descriptor_receive (int socket, int *fd);
