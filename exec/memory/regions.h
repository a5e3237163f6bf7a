/* Long-lived memory of this process: scratch, the library's own allocations, zero-copy blocks and
 * symmetric windows. A transport that must register memory does so once for each region, on first
 * use, and not for each message. Any thread may call these. */
#pragma once

#include <glib.h>

/* The memory must be writable, and stay mapped to the same pages until it is removed. Regions may
 * overlap, and one may be added several times. This makes no system call and cannot fail. */
void tutti_region_add (void *start, size_t bytes);

/* Undoes one addition with the same arguments. No running task may be using the memory. */
void tutti_region_remove (void *start, size_t bytes);

/* Registers regions with something. Embed it in that, which must not move. */
typedef struct TuttiRegistrar TuttiRegistrar;
struct TuttiRegistrar {
  void *(*make) (TuttiRegistrar *registrar, void *start, size_t bytes); /* NULL on failure */
  void (*undo) (void *registration);
};

/* Returns: the registration of a region that holds all the @bytes, or NULL. It lasts until the
 * region is removed or the registrar forgotten. */
void *tutti_region_registration (TuttiRegistrar *registrar, const void *start, size_t bytes);

/* Undoes all registrations of @registrar. */
void tutti_regions_forget (const TuttiRegistrar *registrar);
