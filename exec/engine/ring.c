/* The bootstrap server sees every death. Once it is gone, the ranks form a ring in its place: each
 * keeps a control connection to the next that still lives, and tells all if that one dies. */
#include "exec/engine/private.h"

static void
on_next_message (void *data, const TuttiControlMessage *message)
{
  TuttiRing *ring = data;

  /* A rank that has not answered may have left before it knew that it was watched. */
  if (message != NULL)
    ring->owes_goodbye = message->kind == TUTTI_MESSAGE_PRESENT;
}

static void
on_watcher_message (void *data G_GNUC_UNUSED, const TuttiControlMessage *message G_GNUC_UNUSED)
{
}

void
tutti_ring_accept (TuttiEngine *engine, int fd)
{
  TuttiControl *control =
      tutti_control_new (engine->poller, fd, engine->size, on_watcher_message, NULL, NULL);

  tutti_control_send (
      control,
      &(TuttiControlMessage){ .kind = TUTTI_MESSAGE_PRESENT, .rank = engine->rank, .peer = -1 });
  engine->ring.watchers = g_slist_prepend (engine->ring.watchers, control);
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

  if (tutti_control_is_open (ring->next) ||
      (!engine->server_has_left && tutti_control_is_open (engine->control)))
    return;
  g_clear_pointer (&ring->next, tutti_control_free);
  if (ring->owes_goodbye)
    tutti_notify_loss (engine, watched_rank (engine));
  ring->owes_goodbye = FALSE;
  while (ring->next == NULL && ring->distance + 1 < engine->size) {
    ring->distance++;

    const int fd = tutti_notifications_dial_ring (engine, watched_rank (engine));
    if (fd >= 0)
      ring->next =
          tutti_control_new (engine->poller, fd, engine->size, on_next_message, ring, NULL);
  }
}

void
tutti_ring_leave (TuttiEngine *engine)
{
  for (const GSList *item = engine->ring.watchers; item != NULL; item = item->next)
    tutti_control_send (
        item->data,
        &(TuttiControlMessage){ .kind = TUTTI_MESSAGE_LEFT, .rank = engine->rank, .peer = -1 });
  g_slist_free_full (engine->ring.watchers, (GDestroyNotify) tutti_control_free);
  tutti_control_free (engine->ring.next);
}
