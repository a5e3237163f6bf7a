#include "exec/api/common/extent.h"

TuttiExtent *
tutti_extents_holding (GSList *extents, const void *start, size_t bytes)
{
  for (; extents != NULL; extents = extents->next)
    if (tutti_extent_holds (extents->data, start, bytes))
      return extents->data;
  return NULL;
}

TuttiExtent *
tutti_extents_overlapping (GSList *extents, const void *start, size_t bytes)
{
  const TuttiExtent asked = { (char *) start, bytes, NULL };

  for (; extents != NULL; extents = extents->next) {
    TuttiExtent *extent = extents->data;
    if (tutti_extent_holds (extent, start, 1) || tutti_extent_holds (&asked, extent->start, 1))
      return extent;
  }
  return NULL;
}

TuttiExtent *
tutti_extents_starting (GSList *extents, const void *start)
{
  TuttiExtent *extent = tutti_extents_holding (extents, start, 1);

  return extent != NULL && extent->start == start ? extent : NULL;
}

void
tutti_extents_add (GSList **extents, TuttiExtent extent)
{
  *extents = g_slist_prepend (*extents, g_memdup2 (&extent, sizeof extent));
}

void
tutti_extents_remove (GSList **extents, TuttiExtent *extent)
{
  *extents = g_slist_remove (*extents, extent);
  g_free (extent);
}
