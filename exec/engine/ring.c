/* The hub sees every death. Once it is gone, the ranks form a ring in its place: each keeps a
 * control connection to the next that still lives, and tells all if that one dies. */
#include "exec/engine/private.h"

static void
hear_next (void *data, const TuttiNotice *notice)
{
  TuttiRing *ring = data;

  /* A rank that has not answered may have left before it knew that it was watched. */
  if (notice != NULL)
    ring->owes_farewell = notice->kind == TUTTI_NOTICE_PRESENT;
}

static void
hear_watcher (void *data G_GNUC_UNUSED, const TuttiNotice *notice G_GNUC_UNUSED)
{
}

void
tutti_ring_admit (TuttiEngine *engine, int fd)
{
  TuttiLine *line = tutti_line_new (engine->poller, fd, engine->size, hear_watcher, NULL, NULL);

  tutti_line_say (line,
                  &(TuttiNotice){ .kind = TUTTI_NOTICE_PRESENT, .rank = engine->rank, .peer = -1 });
  engine->ring.watchers = g_slist_prepend (engine->ring.watchers, line);
}

static int
watched_rank (const TuttiEngine *engine)
{
  return (engine->rank + engine->ring.distance) % engine->size;
}

void
tutti_ring_mend (TuttiEngine *engine)
{
  TuttiRing *ring = &engine->ring;

  if (tutti_line_is_open (ring->next) ||
      (!engine->hub_has_left && tutti_line_is_open (engine->control)))
    return;
  g_clear_pointer (&ring->next, tutti_line_free);
  if (ring->owes_farewell)
    tutti_letters_tell_loss (engine, watched_rank (engine));
  ring->owes_farewell = FALSE;
  while (ring->next == NULL && ring->distance + 1 < engine->size) {
    ring->distance++;

    const int fd = tutti_letters_dial_watch (engine, watched_rank (engine));
    if (fd >= 0)
      ring->next = tutti_line_new (engine->poller, fd, engine->size, hear_next, ring, NULL);
  }
}

void
tutti_ring_leave (TuttiEngine *engine)
{
  for (const GSList *item = engine->ring.watchers; item != NULL; item = item->next)
    tutti_line_say (item->data,
                    &(TuttiNotice){ .kind = TUTTI_NOTICE_LEFT, .rank = engine->rank, .peer = -1 });
  g_slist_free_full (engine->ring.watchers, (GDestroyNotify) tutti_line_free);
  tutti_line_free (engine->ring.next);
}
