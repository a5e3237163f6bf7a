/* Memory that processes share. It has no name, so nothing outlives the last of them. */
#pragma once

#include <glib.h>

typedef struct {
  void *start; /* NULL while nothing is mapped */
  size_t bytes;
} TuttiMapping;

/* Returns: a descriptor for @bytes of zeros, or -1. The pages are reserved and the size is sealed,
 * so that no access can fault later. */
int tutti_memory_create (size_t bytes, GError **error);

/* Maps all of @fd, and refuses memory that could still shrink. */
gboolean tutti_memory_map (int fd, TuttiMapping *mapping, GError **error);
void tutti_memory_unmap (TuttiMapping *mapping);

/* Pass a descriptor over a Unix socket, with one byte. On failure errno tells why; it is 0 if the
 * peer has closed the socket. */
gboolean tutti_descriptor_send (int socket, int fd);
int tutti_descriptor_receive (int socket);
