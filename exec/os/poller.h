/* Calls back when descriptors are ready. It belongs to one thread at a time. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/epoll.h>

typedef struct TuttiPoller TuttiPoller;

/* Embed it in its owner, which must not move. @fd is -1 when nothing is watched. */
typedef struct {
  int fd;
  uint32_t events;
  void (*ready) (void *data);
  void *data;
} TuttiWatch;

TuttiPoller *tutti_poller_new (GError **error);
void tutti_poller_free (TuttiPoller *poller);

gboolean tutti_poller_add (TuttiPoller *poller, TuttiWatch *watch, GError **error);
void tutti_poller_change (TuttiPoller *poller, TuttiWatch *watch, uint32_t events);

/* Both stop the callbacks at once, so a callback may free any watch. The first returns the
 * descriptor, and the second closes it. */
int tutti_poller_remove (TuttiPoller *poller, TuttiWatch *watch);
void tutti_poller_close (TuttiPoller *poller, TuttiWatch *watch);

/* Waits up to @seconds and makes the callbacks. Returns: whether there were any. */
gboolean tutti_poller_run (TuttiPoller *poller, double seconds);

/* Returns: a descriptor that is readable while a run would make a callback. */
int tutti_poller_descriptor (const TuttiPoller *poller);

/* Ends the present or the next wait. Any thread may call it. */
void tutti_poller_wake (TuttiPoller *poller);

/* Returns: whether a run has met a wake since this was last asked. */
gboolean tutti_poller_take_wake (TuttiPoller *poller);
