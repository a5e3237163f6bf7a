#include "exec/os/door.h"

#include "exec/os/forks.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <netinet/tcp.h>

/* Past this many, the connection that has been silent longest makes room. */
#define MAX_VISITORS 256
#define SILENT_SECONDS 30

struct TuttiDoor {
  TuttiPoller *poller;
  TuttiWatch listener;
  TuttiDoorRules rules;
  GQueue visitors;
  GError *fault;
};

typedef struct {
  TuttiDoor *door;
  TuttiWatch watch;
  size_t received;
  uint8_t greeting[];
} Visitor;

static void
dismiss (Visitor *visitor)
{
  tutti_poller_close (visitor->door->poller, &visitor->watch);
  g_queue_remove (&visitor->door->visitors, visitor);
  g_free (visitor);
}

/* Takes the same time wherever the two differ. */
static gboolean
secrets_equal (const uint8_t *a, const uint8_t *b)
{
  unsigned difference = 0;

  for (int i = 0; i < TUTTI_SECRET_BYTES; i++)
    difference |= a[i] ^ b[i];
  return difference == 0;
}

static void
hear (void *data)
{
  Visitor *visitor = data;
  const TuttiDoorRules *rules = &visitor->door->rules;
  const ssize_t n = recv (visitor->watch.fd, visitor->greeting + visitor->received,
                          rules->greeting_bytes - visitor->received, 0);

  if (n < 0 && tutti_would_block ())
    return;
  if (n > 0) {
    visitor->received += n;
    if (visitor->received < rules->greeting_bytes)
      return;
    if (secrets_equal (visitor->greeting, rules->secret))
      rules->admit (rules->data, tutti_poller_remove (visitor->door->poller, &visitor->watch),
                    visitor->greeting);
  }
  dismiss (visitor);
}

static void
stop_listening (TuttiDoor *door)
{
  tutti_forks_forget (door->listener.fd);
  tutti_poller_close (door->poller, &door->listener);
}

static void
make_room_or_shut (TuttiDoor *door)
{
  if (door->visitors.length > 0) {
    dismiss (g_queue_peek_head (&door->visitors));
    return;
  }
  tutti_fail_errno (&door->fault, "accept a connection");
  stop_listening (door);
}

static void
on_knock (void *data)
{
  TuttiDoor *door = data;
  const int fd = accept4 (door->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

  if (fd < 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
      make_room_or_shut (door);
    return;
  }
  if (door->visitors.length == MAX_VISITORS)
    dismiss (g_queue_peek_head (&door->visitors));

  Visitor *visitor = g_malloc0 (sizeof *visitor + door->rules.greeting_bytes);
  visitor->door = door;
  visitor->watch = (TuttiWatch){ fd, EPOLLIN, hear, visitor };
  g_queue_push_tail (&door->visitors, visitor);
  if (tutti_poller_add (door->poller, &visitor->watch, NULL))
    hear (visitor);
  else
    dismiss (visitor);
}

TuttiDoor *
tutti_door_new (TuttiPoller *poller, int listener, TuttiDoorRules rules, GError **error)
{
  TuttiDoor *door = g_new0 (TuttiDoor, 1);

  /* The kernel keeps silent connections to itself, so that a crowd of them pushes no rank out. */
  setsockopt (listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ SILENT_SECONDS }, sizeof (int));
  /* A forked child would make a dead rank seem to listen. */
  tutti_forks_withhold (listener);
  door->poller = poller;
  door->rules = rules;
  door->listener = (TuttiWatch){ listener, EPOLLIN, on_knock, door };
  if (!tutti_poller_add (poller, &door->listener, error))
    g_clear_pointer (&door, tutti_door_free);
  return door;
}

void
tutti_door_free (TuttiDoor *door)
{
  if (door == NULL)
    return;
  for (GList *item = door->visitors.head, *next; item != NULL; item = next) {
    next = item->next;
    dismiss (item->data);
  }
  stop_listening (door);
  g_clear_error (&door->fault);
  g_free (door);
}

const GError *
tutti_door_fault (const TuttiDoor *door)
{
  return door->fault;
}
