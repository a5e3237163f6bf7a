#include "base/core/error.h"
#include "exec/engine/private.h"
#include "exec/os/clock.h"
#include "exec/transport/verbs/rdma.h"

#include <math.h>
#include <sched.h>

/* A rank with a processor of its own spins without a system call at first. Then it gives way
 * between its passes, in case its peer waits for that processor, and at last it sleeps. Ranks bound
 * apart never give way: beside a busy program, they would take turns in being descheduled. An
 * oversubscribed rank gives way at once, many times, since that is cheaper than being woken. */
#define SPINS_PER_TIME_CHECK 64
#define SPIN_SECONDS 50e-6
#define YIELD_SECONDS 2e-3
#define NAP_SECONDS 0.5e-3
#define OVERSUBSCRIBED_YIELDS 64

/* An engine that never idles must still notice a task that stands still, a wake or a deadline. */
#define PASSES_PER_TIME_CHECK 256

static gboolean
settle_in (TuttiEngine *engine, GError **error)
{
  const TuttiCard *cards = engine->membership.cards;
  const int control = engine->membership.control;

  engine->oversubscribed = tutti_cards_oversubscribed (cards, engine->size, engine->rank);
  engine->is_bound_apart = tutti_cards_bound_apart (cards, engine->size, engine->rank);
  for (int rank = 0; rank < engine->size; rank++)
    engine->host_ranks += cards[rank].host == cards[engine->rank].host;
  engine->membership.control = -1;
  engine->control = tutti_control_new (engine->poller, control, engine->size,
                                       tutti_watchdog_receive, engine, error);
  return engine->control != NULL && tutti_paths_settle (engine, error) &&
         tutti_connections_listen (engine, error);
}

TuttiEngine *
tutti_engine_new (const TuttiRendezvous *rendezvous, const TuttiTransport *transport,
                  GError **error)
{
  g_autoptr (TuttiEngine) engine = g_new0 (TuttiEngine, 1);

  engine->rank = rendezvous->rank;
  engine->size = rendezvous->n_ranks;
  engine->transport = transport;
  engine->comms = g_ptr_array_new ();
  engine->lost = g_array_new (FALSE, FALSE, sizeof (int));
  TAILQ_INIT (&engine->active);
  TAILQ_INIT (&engine->spare_ops);
  for (int i = 0; i < TUTTI_N_UNEXPECTED_SIZES; i++)
    TAILQ_INIT (&engine->spare_unexpected[i]);
  if (!tutti_paths_join (engine, *rendezvous, error) ||
      (engine->poller = tutti_poller_new (error)) == NULL || !settle_in (engine, error))
    return NULL;
  return g_steal_pointer (&engine);
}

void
tutti_engine_free (TuttiEngine *engine)
{
  if (engine == NULL)
    return;
  tutti_connections_free (engine);
  tutti_watchdog_send (engine, (TuttiControlMessage){ .kind = TUTTI_MESSAGE_LEFT });
  tutti_control_free (engine->control);
  tutti_ring_leave (engine);
  tutti_rdma_free (engine->rdma);
  tutti_close (&engine->standby_listen_fd);
  g_free (engine->paths);
  tutti_poller_free (engine->poller);
  tutti_membership_clear (&engine->membership);
  for (TuttiPendingOp *pending = TAILQ_FIRST (&engine->spare_ops), *next; pending != NULL;
       pending = next) {
    next = TAILQ_NEXT (pending, entry);
    g_free (pending);
  }
  for (int i = 0; i < TUTTI_N_UNEXPECTED_SIZES; i++)
    tutti_unexpected_free_all (&engine->spare_unexpected[i]);
  g_queue_clear_full (&engine->pending_aborts, g_free);
  g_queue_clear (&engine->freed_ids);
  g_ptr_array_unref (engine->comms);
  g_array_unref (engine->lost);
  g_free (engine);
}

int
tutti_engine_rank (const TuttiEngine *engine)
{
  return engine->rank;
}

int
tutti_engine_size (const TuttiEngine *engine)
{
  return engine->size;
}

gboolean
tutti_engine_is_running (const TuttiEngine *engine)
{
  return engine->n_running > 0;
}

const TuttiCard *
tutti_engine_card (const TuttiEngine *engine, int rank)
{
  return &engine->membership.cards[rank];
}

static gboolean
advance_tasks (TuttiEngine *engine)
{
  gboolean moved = FALSE;

  for (TuttiTask *task = TAILQ_FIRST (&engine->active), *next; task != NULL; task = next) {
    next = TAILQ_NEXT (task, entry);
    moved |= tutti_task_advance (task);
  }
  return moved;
}

static gboolean
is_polled (const TuttiConnection *connection)
{
  return connection->endpoint != NULL && connection->transport->poll != NULL;
}

static gboolean
poll_connections (TuttiEngine *engine)
{
  gboolean moved = FALSE;

  for (size_t i = 0; i < engine->busy.length; i++) {
    TuttiConnection *connection = engine->busy.items[i];
    if (is_polled (connection) && (connection->n_pending > 0 || connection->controls.length > 0))
      moved |= connection->transport->poll (connection->endpoint);
  }
  return moved;
}

/* Also strikes from the list the connections that have nothing more to do. */
static gboolean
pump_connections (TuttiEngine *engine)
{
  gboolean moved = FALSE;
  size_t n_kept = 0;

  engine->needs_poller = FALSE;
  for (size_t i = 0; i < engine->busy.length; i++) {
    TuttiConnection *connection = engine->busy.items[i];

    moved |= tutti_send_pump (connection);
    if (connection->endpoint != NULL && connection->transport->flush != NULL)
      connection->transport->flush (connection->endpoint);
    connection->is_busy =
        connection->n_pending > 0 || (connection->controls.length > 0 && connection->error == NULL);
    if (connection->is_busy) {
      engine->busy.items[n_kept++] = connection;
      engine->needs_poller |= !is_polled (connection);
    }
  }
  engine->busy.length = n_kept;
  return moved;
}

/* One turn for everything that needs no system call to find work. Returns: whether it had any. */
static gboolean
pass (TuttiEngine *engine)
{
  gboolean moved = poll_connections (engine);

  moved |= advance_tasks (engine);
  if (G_UNLIKELY (engine->has_failures)) {
    tutti_comms_clear_failures (engine);
    moved = TRUE;
  }
  return pump_connections (engine) || moved;
}

/* Frames on connections that nothing waits for may show a disagreement. */
static void
make_round (TuttiEngine *engine, double now)
{
  tutti_poller_run (engine->poller, 0);
  for (int rank = 0; rank < engine->size; rank++)
    TUTTI_FOREACH_LANE (connection, engine, rank)
      if (is_polled (connection) && connection->transport->poll (connection->endpoint))
        tutti_connection_mark_busy (connection);
  tutti_watchdog_round (engine, now);
  pass (engine);
}

static void
make_round_if_due (TuttiEngine *engine, double now)
{
  if (now >= engine->last_round + TUTTI_ROUND_SECONDS)
    make_round (engine, now);
}

/* If all that is awaited is one small message, its socket is read without asking the poller first.
 * That saves a system call once it has come. An oversubscribed rank would leave the other sockets
 * unattended for too long. */
static gboolean
take_events (TuttiEngine *engine)
{
  const TuttiConnection *only = engine->busy.length == 1 ? engine->busy.items[0] : NULL;
  const TuttiPendingOp *awaited = only != NULL && only->n_pending == 1 && only->endpoint != NULL
                                      ? TAILQ_FIRST (&only->queues[TUTTI_EXPECTED])
                                      : NULL;

  if (awaited != NULL && !awaited->announced && only->transport->read != NULL &&
      !engine->oversubscribed)
    return only->transport->read (only->endpoint);
  return tutti_poller_run (engine->poller, 0);
}

static gboolean
compute (TuttiEngine *engine)
{
  if (G_UNLIKELY (engine->n_running > 1 && ++engine->n_passes % PASSES_PER_TIME_CHECK == 0))
    make_round_if_due (engine, tutti_now ());

  const gboolean had_events = engine->needs_poller && take_events (engine);
  return pass (engine) || had_events;
}

static void
arm (TuttiEngine *engine, gboolean asleep)
{
  for (size_t i = 0; i < engine->busy.length; i++) {
    TuttiConnection *connection = engine->busy.items[i];
    if (connection->endpoint != NULL && connection->transport->arm != NULL)
      connection->transport->arm (connection->endpoint, asleep);
  }
}

/* Takes the short sleep that transports ask for out of @seconds. Returns: whether it found work. */
static gboolean
nap (TuttiEngine *engine, double *seconds)
{
  const double length = MIN (*seconds, NAP_SECONDS);

  if (engine->oversubscribed || engine->busy.length == 0)
    return FALSE;
  *seconds -= length;
  return tutti_poller_run (engine->poller, length) || pass (engine);
}

static void
sleep_for (TuttiEngine *engine, double seconds)
{
  arm (engine, TRUE);
  if (!pass (engine) && !nap (engine, &seconds))
    tutti_poller_run (engine->poller, seconds);
  arm (engine, FALSE);
}

static void
relax (void)
{
#if defined(__x86_64__)
  __builtin_ia32_pause ();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/* One wait for work, from pass to pass. */
typedef struct {
  unsigned n_passes; /* since there was work */
  double since;      /* the first reading of the clock after that; 0 before it */
  double deadline;   /* NAN until the clock is first read */
  double seconds;
  uint64_t n_ended; /* tasks, when the wait began */
} Idling;

/* Returns: whether the wait goes on. */
static gboolean
look_up (TuttiEngine *engine, Idling *idling, double now)
{
  if (isnan (idling->deadline))
    idling->deadline = now + idling->seconds;
  make_round_if_due (engine, now);
  return engine->n_ended == idling->n_ended && now < idling->deadline &&
         !tutti_poller_take_wake (engine->poller);
}

/* Spends a moment in which there is nothing to do. Returns: FALSE once the wait is over. */
static gboolean
idle (TuttiEngine *engine, Idling *idling)
{
  const gboolean may_spin = !engine->oversubscribed && engine->n_running > 0;

  if (++idling->n_passes % SPINS_PER_TIME_CHECK != 0 && may_spin) {
    relax ();
    return TRUE;
  }

  const double now = tutti_now ();
  if (idling->since == 0)
    idling->since = now;
  if (may_spin && now < idling->since + SPIN_SECONDS)
    return TRUE;
  if (!look_up (engine, idling, now))
    return FALSE;
  if (may_spin ? now < idling->since + YIELD_SECONDS
               : idling->n_passes <= OVERSUBSCRIBED_YIELDS && engine->n_running > 0) {
    if (may_spin)
      tutti_poller_run (engine->poller, 0);
    if (!may_spin || !engine->is_bound_apart)
      sched_yield ();
  } else {
    const double longest = engine->n_running > 0 ? TUTTI_ROUND_SECONDS : INFINITY;
    sleep_for (engine, MIN (idling->deadline - now, longest));
  }
  return TRUE;
}

void
tutti_engine_await (TuttiEngine *engine, double seconds)
{
  Idling idling = { .deadline = NAN, .seconds = seconds, .n_ended = engine->n_ended };
  unsigned n_busy_passes = 0;

  for (gboolean goes_on = TRUE; goes_on && engine->n_ended == idling.n_ended;) {
    if (compute (engine)) {
      idling.n_passes = 0;
      idling.since = 0;
      goes_on =
          ++n_busy_passes % PASSES_PER_TIME_CHECK != 0 || look_up (engine, &idling, tutti_now ());
    } else if (engine->n_ended == idling.n_ended) {
      goes_on = idle (engine, &idling);
    }
  }
}

void
tutti_engine_progress (TuttiEngine *engine)
{
  if (!compute (engine))
    make_round_if_due (engine, tutti_now ());
}

void
tutti_engine_wake (TuttiEngine *engine)
{
  tutti_poller_wake (engine->poller);
}

int
tutti_engine_descriptor (const TuttiEngine *engine)
{
  return tutti_poller_descriptor (engine->poller);
}

void
tutti_engine_attend (TuttiEngine *engine)
{
  make_round (engine, tutti_now ());
}

gboolean
tutti_comm_check (TuttiComm *comm, GError **error)
{
  make_round (comm->engine, tutti_now ());

  GError *reason = comm->error != NULL ? g_error_copy (comm->error) : tutti_watchdog_loss (comm);
  return tutti_propagate (error, reason != NULL ? reason : tutti_paths_fault (comm));
}

gboolean
tutti_task_start (TuttiTask *task, const TuttiBuffers *buffers, GError **error)
{
  TuttiComm *comm = task->comm;

  g_return_val_if_fail (!tutti_task_is_running (task), FALSE);
  if (comm->error != NULL)
    return tutti_propagate (error, g_error_copy (comm->error));
  if (!tutti_operands_bind (&task->operands, &task->demands, buffers, error))
    return FALSE;
  task->transports = 0;
  tutti_cursor_rewind (task->cursor);
  tutti_comm_submit (comm, task);
  if (task->state == TUTTI_TASK_ACTIVE)
    tutti_task_advance (task);
  pass (comm->engine);
  return TRUE;
}

gboolean
tutti_task_test (TuttiTask *task)
{
  if (tutti_task_is_running (task))
    tutti_engine_progress (task->comm->engine);
  return !tutti_task_is_running (task);
}

gboolean
tutti_task_wait (TuttiTask *task, GError **error)
{
  while (tutti_task_is_running (task))
    tutti_engine_await (task->comm->engine, INFINITY);
  return !task->failed || tutti_propagate (error, g_error_copy (task->comm->error));
}
