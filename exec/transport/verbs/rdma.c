/* What wakes a rank for its verbs endpoints: completions, the NICs' other events, and a tick. The
 * tick runs only while some endpoint is active, so an idle rank sleeps for good. */
#include "exec/os/clock.h"
#include "exec/transport/verbs/private.h"

#include <sys/timerfd.h>
#include <unistd.h>

#define TICK_NANOSECONDS 25000000

static void
set_ticking (TuttiRdma *rdma, gboolean ticking)
{
  const struct timespec period = { 0, ticking ? TICK_NANOSECONDS : 0 };

  if (rdma->is_ticking != ticking)
    timerfd_settime (rdma->tick.fd, 0, &(struct itimerspec){ period, period }, NULL);
  rdma->is_ticking = ticking;
}

void
tutti_rdma_activate (TuttiVerbsEndpoint *endpoint)
{
  endpoint->is_active = TRUE;
  set_ticking (endpoint->rdma, TRUE);
}

static void
on_tick (void *data)
{
  TuttiRdma *rdma = data;
  gboolean is_needed = FALSE;
  uint64_t n_ticks;

  if (read (rdma->tick.fd, &n_ticks, sizeof n_ticks) < 0)
    return;
  for (guint i = 0; i < rdma->endpoints->len; i++) {
    TuttiVerbsEndpoint *endpoint = rdma->endpoints->pdata[i];
    if (endpoint->is_active)
      endpoint->is_active = tutti_verbs_tick (endpoint, tutti_now ());
    is_needed |= endpoint->is_active;
  }
  set_ticking (rdma, is_needed);
}

/* Events are acknowledged at once, since destroying their queue would wait for that. */
static void
on_completion (void *data)
{
  const TuttiNic *nic = data;
  struct ibv_cq *queue;
  void *context;

  if (ibv_get_cq_event (nic->channel, &queue, &context) != 0)
    return;
  ibv_ack_cq_events (queue, 1);

  TuttiVerbsEndpoint *endpoint = context;
  for (int i = 0; i < endpoint->n_qps; i++)
    endpoint->qps[i].is_armed &= endpoint->qps[i].completions != queue;
  tutti_rdma_activate (endpoint);
  tutti_verbs_progress (endpoint);
}

static gboolean
concerns_port (const struct ibv_async_event *event, const TuttiNic *nic)
{
  switch (event->event_type) {
  case IBV_EVENT_PORT_ACTIVE:
  case IBV_EVENT_PORT_ERR:
  case IBV_EVENT_LID_CHANGE:
  case IBV_EVENT_GID_CHANGE:
  case IBV_EVENT_PKEY_CHANGE:
    return event->element.port_num == nic->number;
  default:
    return nic->is_dead;
  }
}

/* A queue pair that breaks shows it in its completions, so only ports matter here. */
static void
on_event (void *data)
{
  TuttiNic *nic = data;
  TuttiRdma *rdma = nic->owner;
  struct ibv_async_event event = { .event_type = IBV_EVENT_DEVICE_FATAL };
  guint index = 0;

  if (ibv_get_async_event (nic->context, &event) == 0)
    ibv_ack_async_event (&event);
  else if (tutti_would_block ())
    return;
  if (event.event_type == IBV_EVENT_DEVICE_FATAL) {
    nic->is_dead = TRUE;
    tutti_poller_remove (rdma->poller, &nic->events);
    tutti_poller_remove (rdma->poller, &nic->completions);
  }
  if (!concerns_port (&event, nic))
    return;
  tutti_nic_refresh (nic);
  g_ptr_array_find (rdma->nics, nic, &index);
  for (guint i = 0; i < rdma->endpoints->len; i++)
    tutti_wireup_review (rdma->endpoints->pdata[i], (int) index,
                         event.event_type == IBV_EVENT_PORT_ACTIVE);
}

gboolean
tutti_rdma_settle (TuttiRdma *rdma, const TuttiCard *cards, int n_ranks, TuttiPoller *poller,
                   GError **error)
{
  const int timer = timerfd_create (CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

  if (timer < 0)
    return tutti_fail_errno (error, "make a timer");
  rdma->poller = poller;
  rdma->tick = (TuttiWatch){ timer, EPOLLIN, on_tick, rdma };
  tutti_rdma_keep_share (rdma, cards, n_ranks);
  for (guint i = 0; i < rdma->nics->len; i++) {
    TuttiNic *nic = rdma->nics->pdata[i];
    nic->owner = rdma;
    nic->events = (TuttiWatch){ nic->context->async_fd, EPOLLIN, on_event, nic };
    nic->completions = (TuttiWatch){ nic->channel->fd, EPOLLIN, on_completion, nic };
    if (!tutti_poller_add (poller, &nic->events, error) ||
        !tutti_poller_add (poller, &nic->completions, error))
      return FALSE;
  }
  return tutti_poller_add (poller, &rdma->tick, error);
}

void
tutti_rdma_free (TuttiRdma *rdma)
{
  if (rdma == NULL)
    return;
  for (guint i = 0; i < rdma->nics->len; i++) {
    TuttiNic *nic = rdma->nics->pdata[i];
    tutti_poller_remove (rdma->poller, &nic->events);
    tutti_poller_remove (rdma->poller, &nic->completions);
  }
  tutti_poller_close (rdma->poller, &rdma->tick);
  g_ptr_array_unref (rdma->nics);
  g_ptr_array_unref (rdma->endpoints);
  g_free (rdma);
}
