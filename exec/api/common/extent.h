/* Stretches of addresses that do not overlap. The lists are short, and not on any call's path. */
#pragma once

#include <glib.h>

typedef struct {
  char *start;
  size_t bytes;
  const void *tag;
} TuttiExtent;

static inline gboolean
tutti_extent_holds (const TuttiExtent *extent, const void *start, size_t bytes)
{
  const guintptr skipped = (guintptr) start - (guintptr) extent->start;

  return skipped < extent->bytes && bytes <= extent->bytes - skipped;
}

/* These three return a member of @extents, or NULL. */
TuttiExtent *tutti_extents_holding (GSList *extents, const void *start, size_t bytes);
TuttiExtent *tutti_extents_overlapping (GSList *extents, const void *start, size_t bytes);
TuttiExtent *tutti_extents_starting (GSList *extents, const void *start);

void tutti_extents_add (GSList **extents, TuttiExtent extent);
void tutti_extents_remove (GSList **extents, TuttiExtent *extent);
