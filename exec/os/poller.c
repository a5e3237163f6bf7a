#include "exec/os/poller.h"

#include "exec/os/clock.h"
#include "exec/os/socket.h"

#include <sys/eventfd.h>

#define BATCH 64

struct TuttiPoller {
  int fd;
  TuttiWatch alarm;
  gboolean woken;
  int n_ready;
  struct epoll_event ready[BATCH];
};

static void
on_alarm (void *data)
{
  TuttiPoller *poller = data;
  eventfd_t count;

  eventfd_read (poller->alarm.fd, &count);
  poller->woken = TRUE;
}

TuttiPoller *
tutti_poller_new (GError **error)
{
  TuttiPoller *poller = g_new0 (TuttiPoller, 1);

  poller->fd = epoll_create1 (EPOLL_CLOEXEC);
  poller->alarm =
      (TuttiWatch){ eventfd (0, EFD_CLOEXEC | EFD_NONBLOCK), EPOLLIN, on_alarm, poller };
  if (poller->fd < 0 || poller->alarm.fd < 0)
    tutti_fail_errno (error, "make an event queue");
  else if (tutti_poller_add (poller, &poller->alarm, error))
    return poller;
  tutti_poller_free (poller);
  return NULL;
}

void
tutti_poller_free (TuttiPoller *poller)
{
  if (poller == NULL)
    return;
  tutti_close (&poller->alarm.fd);
  tutti_close (&poller->fd);
  g_free (poller);
}

static gboolean
control (TuttiPoller *poller, int operation, TuttiWatch *watch)
{
  struct epoll_event event = { .events = watch->events, .data.ptr = watch };

  return epoll_ctl (poller->fd, operation, watch->fd, &event) == 0;
}

gboolean
tutti_poller_add (TuttiPoller *poller, TuttiWatch *watch, GError **error)
{
  return control (poller, EPOLL_CTL_ADD, watch) || tutti_fail_errno (error, "watch a socket");
}

void
tutti_poller_change (TuttiPoller *poller, TuttiWatch *watch, uint32_t events)
{
  if (watch->events == events || watch->fd < 0)
    return;
  watch->events = events;
  control (poller, EPOLL_CTL_MOD, watch);
}

int
tutti_poller_remove (TuttiPoller *poller, TuttiWatch *watch)
{
  const int fd = watch->fd;

  if (fd < 0)
    return fd;
  control (poller, EPOLL_CTL_DEL, watch);
  watch->fd = -1;
  for (int i = 0; i < poller->n_ready; i++)
    if (poller->ready[i].data.ptr == watch)
      poller->ready[i].data.ptr = NULL;
  return fd;
}

void
tutti_poller_close (TuttiPoller *poller, TuttiWatch *watch)
{
  int fd = tutti_poller_remove (poller, watch);

  tutti_close (&fd);
}

gboolean
tutti_poller_run (TuttiPoller *poller, double seconds)
{
  const int n_ready = epoll_wait (poller->fd, poller->ready, BATCH, tutti_poll_timeout (seconds));

  poller->n_ready = n_ready;
  for (int i = 0; i < n_ready; i++) {
    const TuttiWatch *watch = poller->ready[i].data.ptr;
    if (watch != NULL)
      watch->ready (watch->data);
  }
  poller->n_ready = 0;
  return n_ready > 0;
}

int
tutti_poller_descriptor (const TuttiPoller *poller)
{
  return poller->fd;
}

void
tutti_poller_wake (TuttiPoller *poller)
{
  eventfd_write (poller->alarm.fd, 1);
}

gboolean
tutti_poller_take_wake (TuttiPoller *poller)
{
  const gboolean woken = poller->woken;

  poller->woken = FALSE;
  return woken;
}
