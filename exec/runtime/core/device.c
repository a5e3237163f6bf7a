#include "exec/runtime/core/device.h"

#include "base/core/list.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

/* Waking the worker for each call would cost more than a small call does. While the program is
 * active the worker looks in once a tick instead, and after some quiet ticks it sleeps. */
#define TICK_MS 1
#define QUIET_TICKS 20

/* An engine is awaited for this long before the others get a turn: those that work waits for too,
 * and those that are idle. */
#define SHARED_SLICE 50e-6
#define SLICE 0.02

/* A sleeping thread is woken without a fence on the waker's side, so it also looks by itself. */
#define SLEEPER_NAP_NS 5000000
#define EVENT_NAP_US 50

/* Where the calling thread last left work unfinished. */
static _Thread_local TuttiDevice *left_busy __attribute__ ((tls_model ("initial-exec")));

void
tutti_device_init (TuttiDevice *device, int id)
{
  pthread_condattr_t monotonic;

  device->id = id;
  device->deterministic = -1;
  device->wake_fd = -1;
  device->streams = g_ptr_array_new ();
  device->comms = g_ptr_array_new ();
  device->engines = g_ptr_array_new ();
  TAILQ_INIT (&device->busy);
  pthread_mutex_init (&device->lock, NULL);
  pthread_mutex_init (&device->wait_lock, NULL);
  pthread_mutex_init (&device->worker_lock, NULL);
  pthread_condattr_init (&monotonic);
  pthread_condattr_setclock (&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init (&device->progressed, &monotonic);
  pthread_condattr_destroy (&monotonic);
}

static void
wake_worker (TuttiDevice *device)
{
  TUTTI_HOLD (&device->wait_lock);
  if (device->wake_fd >= 0)
    eventfd_write (device->wake_fd, 1);
}

static void
wake_sleepers (TuttiDevice *device)
{
  if (G_LIKELY (device->n_sleepers == 0))
    return;
  TUTTI_HOLD (&device->wait_lock);
  pthread_cond_broadcast (&device->progressed);
}

static void
interrupt_driver (TuttiDevice *device)
{
  TUTTI_HOLD (&device->wait_lock);
  g_ptr_array_foreach (device->engines, (GFunc) (void (*) (void)) tutti_engine_wake, NULL);
}

/* One thread may serve several devices, whose work then depends on each other's. */
static void
delegate_other_device (const TuttiDevice *device)
{
  if (G_LIKELY (left_busy == NULL || left_busy == device))
    return;
  if (left_busy->has_work) {
    left_busy->is_urgent = TRUE;
    wake_worker (left_busy);
  }
  left_busy = NULL;
}

static void
count_acquisition (TuttiDevice *device)
{
  atomic_store_explicit (&device->n_acquisitions, device->n_acquisitions + 1, memory_order_relaxed);
}

void
tutti_device_lock (TuttiDevice *device)
{
  delegate_other_device (device);
  if (G_UNLIKELY (pthread_mutex_trylock (&device->lock) != 0)) {
    device->n_contending++;
    interrupt_driver (device);
    pthread_mutex_lock (&device->lock);
    device->n_contending--;
  }
  count_acquisition (device);
}

/* Even a call that has ended may leave bytes to send, but those wake the worker by themselves. */
void
tutti_device_unlock (TuttiDevice *device)
{
  const gboolean has_work = device->has_work, wakes = has_work && device->is_asleep;

  if (wakes)
    device->is_asleep = FALSE;
  pthread_mutex_unlock (&device->lock);
  left_busy = has_work ? device : NULL;
  if (G_UNLIKELY (wakes))
    wake_worker (device);
  wake_sleepers (device);
}

static void
for_each_engine (TuttiDevice *device, void (*action) (TuttiEngine *))
{
  for (guint i = 0; i < device->engines->len; i++)
    action (device->engines->pdata[i]);
}

static void
await_briefly (TuttiEngine *engine)
{
  if (tutti_engine_is_running (engine))
    tutti_engine_await (engine, SHARED_SLICE);
}

static void
await_engines (TuttiDevice *device, double seconds)
{
  if (seconds <= 0)
    for_each_engine (device, tutti_engine_progress);
  else if (device->awaited == NULL)
    g_usleep (EVENT_NAP_US);
  else if (device->awaits_several)
    for_each_engine (device, await_briefly);
  else
    tutti_engine_await (device->awaited, MIN (seconds, SLICE));
}

/* Waits for up to @seconds for anything to happen, and lets the streams go on. They are advanced
 * first as well, since any use of an engine may have ended a task. */
static void
step (TuttiDevice *device, double seconds)
{
  if (!tutti_streams_advance (device) && device->has_work) {
    await_engines (device, seconds);
    if (!tutti_streams_advance (device) && device->engines->len > 1)
      for_each_engine (device, tutti_engine_progress);
  }
  wake_sleepers (device);
}

static gboolean
try_to_drive (TuttiDevice *device)
{
  return device->n_contending == 0 && pthread_mutex_trylock (&device->lock) == 0;
}

/* Sleeps while another thread drives. */
static void
sleep_while_driven (TuttiDevice *device, const _Atomic uint64_t *counter, uint64_t target)
{
  TUTTI_HOLD (&device->wait_lock);
  struct timespec until;

  clock_gettime (CLOCK_MONOTONIC, &until);
  until.tv_sec += (until.tv_nsec + SLEEPER_NAP_NS) / 1000000000;
  until.tv_nsec = (until.tv_nsec + SLEEPER_NAP_NS) % 1000000000;
  device->n_sleepers++;
  if (try_to_drive (device))
    pthread_mutex_unlock (&device->lock);
  else if (*counter < target)
    pthread_cond_timedwait (&device->progressed, &device->wait_lock, &until);
  device->n_sleepers--;
}

static double
seconds_until (double deadline)
{
  return isinf (deadline) ? deadline : deadline - tutti_now ();
}

gboolean
tutti_device_wait (TuttiDevice *device, const _Atomic uint64_t *counter, uint64_t target,
                   double seconds)
{
  const double deadline = isinf (seconds) ? seconds : tutti_now () + seconds;

  delegate_other_device (device);
  while (*counter < target) {
    if (try_to_drive (device)) {
      do
        step (device, seconds);
      while (*counter < target && device->n_contending == 0 &&
             (seconds = seconds_until (deadline)) > 0);
      count_acquisition (device);
      tutti_device_unlock (device);
    } else if (seconds > 0) {
      sleep_while_driven (device, counter, target);
    }
    if ((seconds = seconds_until (deadline)) <= 0)
      break;
  }
  return *counter >= target;
}

typedef TUTTI_LIST (struct pollfd) Descriptors;

/* Returns: whether an engine has events. One that is freed meanwhile only wakes the worker. */
static gboolean
rest (TuttiDevice *device, Descriptors *watched, gboolean deeply)
{
  eventfd_t count;

  watched->length = 0;
  *tutti_list_push (*watched) = (struct pollfd){ device->wake_fd, POLLIN, 0 };
  if (deeply) {
    TUTTI_HOLD (&device->wait_lock);
    for (guint i = 0; i < device->engines->len; i++)
      *tutti_list_push (*watched) =
          (struct pollfd){ tutti_engine_descriptor (device->engines->pdata[i]), POLLIN, 0 };
  }

  const int n_ready = poll (watched->items, watched->length, deeply ? -1 : TICK_MS);
  if (watched->items[0].revents == 0)
    return n_ready > 0;
  eventfd_read (device->wake_fd, &count);
  return n_ready > 1;
}

/* Holds the lock on entry. Returns: whether the worker may sleep until it is woken. */
static gboolean
drive_for_program (TuttiDevice *device, gboolean may_sleep)
{
  for_each_engine (device, tutti_engine_attend);
  while (device->has_work && device->n_contending == 0 && !device->must_stop)
    step (device, INFINITY);

  const gboolean sleeps = may_sleep && !device->has_work;
  device->is_asleep = sleeps;
  pthread_mutex_unlock (&device->lock);
  wake_sleepers (device);
  return sleeps;
}

static void *
work (void *data)
{
  TuttiDevice *device = data;
  Descriptors watched = { 0 };
  gboolean sleeps = FALSE;

  for (int n_quiet = 0; !device->must_stop;) {
    const uint64_t n_acquisitions = device->n_acquisitions;
    const gboolean has_events = rest (device, &watched, sleeps);
    const gboolean is_urgent = atomic_exchange (&device->is_urgent, FALSE);

    n_quiet = device->n_acquisitions == n_acquisitions && (!sleeps || has_events) ? n_quiet + 1 : 0;
    n_quiet = MIN (n_quiet, QUIET_TICKS);
    sleeps = FALSE;
    if (n_quiet == QUIET_TICKS) {
      pthread_mutex_lock (&device->lock);
      n_quiet = device->n_acquisitions == n_acquisitions ? n_quiet : 0;
      sleeps = drive_for_program (device, n_quiet > 0);
    } else if ((n_quiet > 0 || is_urgent) && try_to_drive (device)) {
      drive_for_program (device, FALSE);
    }
  }
  g_free (watched.items);
  return NULL;
}

/* The program's signals are for its own threads. */
static gboolean
start_worker (TuttiDevice *device, GError **error)
{
  TUTTI_HOLD (&device->wait_lock);
  sigset_t all, previous;

  device->must_stop = FALSE;
  if ((device->wake_fd = eventfd (0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
    return tutti_fail_errno (error, "make a device's worker");
  sigfillset (&all);
  pthread_sigmask (SIG_SETMASK, &all, &previous);
  const int fault = pthread_create (&device->worker, NULL, work, device);
  pthread_sigmask (SIG_SETMASK, &previous, NULL);
  if (fault == 0)
    return TRUE;
  tutti_close (&device->wake_fd);
  errno = fault;
  return tutti_fail_errno (error, "start a device's worker");
}

gboolean
tutti_device_hold (TuttiDevice *device, GError **error)
{
  TUTTI_HOLD (&device->worker_lock);

  if (device->n_users == 0 && !start_worker (device, error))
    return FALSE;
  device->n_users++;
  return TRUE;
}

static void
stop_worker (TuttiDevice *device)
{
  device->must_stop = TRUE;
  wake_worker (device);
  pthread_join (device->worker, NULL);

  TUTTI_HOLD (&device->wait_lock);
  tutti_close (&device->wake_fd);
}

void
tutti_device_release (TuttiDevice *device)
{
  TUTTI_HOLD (&device->worker_lock);

  if (--device->n_users == 0)
    stop_worker (device);
}

void
tutti_device_attach (TuttiDevice *device, TuttiEngine *engine)
{
  TUTTI_LOCK_DEVICE (device);
  TUTTI_HOLD (&device->wait_lock);

  g_ptr_array_add (device->engines, engine);
  eventfd_write (device->wake_fd, 1);
}

void
tutti_device_detach (TuttiDevice *device, TuttiEngine *engine)
{
  TUTTI_LOCK_DEVICE (device);
  TUTTI_HOLD (&device->wait_lock);

  g_ptr_array_remove (device->engines, engine);
  eventfd_write (device->wake_fd, 1);
}
