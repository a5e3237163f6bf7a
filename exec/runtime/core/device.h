/* A device is a lock over its streams, its communicators and their engines. Whoever holds the lock
 * moves all of them on: a thread that submits work takes one step, a thread that waits drives until
 * it is done, and the device's worker drives when the program does neither.
 *
 *   device.c   the lock, the waits and the worker
 *   stream.c   the order of work */
#pragma once

#include "exec/engine/engine.h"
#include "exec/runtime/core/handle.h"
#include "exec/runtime/core/recorder.h"

#include <sys/queue.h>

typedef struct TuttiDevice TuttiDevice;
typedef struct TuttiStream TuttiStream;
typedef struct TuttiWork TuttiWork;

/* All are called under the device's lock. */
typedef struct {
  /* Starts the work or moves it on, without waiting. Returns: whether it has ended, with
   * @error set if it failed. */
  gboolean (*advance) (TuttiWork *work, GError **error);
  /* Ends it early, started or not. May be NULL. */
  void (*cancel) (TuttiWork *work, const GError *reason);
  void (*release) (TuttiWork *work);
} TuttiWorkKind;

/* The first member of a piece of work. */
struct TuttiWork {
  const TuttiWorkKind *kind;
  TuttiStream *stream;
  uint64_t batch; /* neighbours with the same one, other than 0, run at once */
  TAILQ_ENTRY (TuttiWork) entry;
};

struct TuttiStream {
  TuttiHandle handle;
  TuttiDevice *device;
  TAILQ_HEAD (, TuttiWork) works;
  TAILQ_ENTRY (TuttiStream) entry; /* among the device's busy ones, while it has work */
  _Atomic uint64_t n_submitted, n_ended;
  _Atomic unsigned n_aborts; /* that have dropped some of its work */
  GError *_Atomic error;     /* the first since the last wait */
};

struct TuttiDevice {
  int id;
  pthread_mutex_t lock;
  _Atomic int n_contending;        /* threads that need the lock for a moment */
  _Atomic uint64_t n_acquisitions; /* of the program's threads to the lock */
  _Atomic gboolean has_work;

  TAILQ_HEAD (, TuttiStream) busy;
  TuttiEngine *awaited; /* what the unfinished work waits for, if not another device */
  gboolean awaits_several;
  gboolean has_progressed; /* work has begun or ended, which may have let other work go on */
  GPtrArray *streams, *comms;
  int deterministic; /* the level for communicators whose config has none, or -1 */
  unsigned n_aborts;
  const char *_Atomic abort_reason; /* of the last */
  TuttiRecorder *recorder;          /* or NULL */

  /* For threads that do not hold the lock. Changing the engines takes both. */
  pthread_mutex_t wait_lock;
  pthread_cond_t progressed;
  _Atomic int n_sleepers;
  GPtrArray *engines;

  /* The worker's. It runs while the device has a stream or an engine. */
  pthread_mutex_t worker_lock;
  int n_users, wake_fd;
  pthread_t worker;
  gboolean is_asleep;
  _Atomic gboolean is_urgent, must_stop;
};

/* A device lasts for good, so an interface may embed it in its own. */
void tutti_device_init (TuttiDevice *device, int id);

/* Interrupts any thread that is driving. */
void tutti_device_lock (TuttiDevice *device);
void tutti_device_unlock (TuttiDevice *device);

/* Holds the device's lock to the end of the block. NOLINTBEGIN(bugprone-macro-parentheses) */
#define TUTTI_LOCK_DEVICE(device)                                                                  \
  G_GNUC_UNUSED __attribute__ ((cleanup (tutti_device_leave))) TuttiDevice *locked_ =              \
      (tutti_device_lock (device), device)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void
tutti_device_leave (TuttiDevice **device)
{
  tutti_device_unlock (*device);
}

/* The rest of the device's functions take the lock themselves. These two keep the worker running.
 */
gboolean tutti_device_hold (TuttiDevice *device, GError **error);
void tutti_device_release (TuttiDevice *device);

/* In between, the engine may be used only under the lock. The caller holds the device. */
void tutti_device_attach (TuttiDevice *device, TuttiEngine *engine);
void tutti_device_detach (TuttiDevice *device, TuttiEngine *engine);

/* Waits until the device's work has raised @counter to @target, for at most @seconds. With 0 it
 * takes one step. Returns: whether the counter got there. */
gboolean tutti_device_wait (TuttiDevice *device, const _Atomic uint64_t *counter, uint64_t target,
                            double seconds);

extern TuttiHandleKind tutti_stream_kind;

TuttiStream *tutti_stream_new (TuttiDevice *device, GError **error);

/* It has no work left. */
void tutti_stream_free (TuttiStream *stream);

/* Waits for all that has been submitted, and takes the stream's error. Returns: FALSE, without an
 * error, if @seconds were not enough. */
gboolean tutti_stream_wait (TuttiStream *stream, double seconds, GError **error);

/* The rest need the device's lock. */

/* Drops all work. Waits that are under way fail with @text, a constant, and later ones start with a
 * clean slate. */
void tutti_streams_abort (TuttiDevice *device, const char *text);

/* Starts the work if it is its turn. */
void tutti_stream_submit (TuttiStream *stream, TuttiWork *work);

/* Cancels the work that @is_doomed picks, or all for NULL, and gives its streams @reason. */
void tutti_streams_cancel (TuttiDevice *device, gboolean (*is_doomed) (TuttiWork *, void *),
                           void *data, const GError *reason);

/* Advances all work whose turn it is. Returns: whether another such pass may do more. */
gboolean tutti_streams_advance (TuttiDevice *device);

/* Work that has not ended says so with the engine that it waits for, or NULL for anything else. */
static inline void
tutti_work_awaits (TuttiWork *work, TuttiEngine *engine)
{
  TuttiDevice *device = work->stream->device;

  device->awaits_several |=
      engine == NULL || (device->awaited != NULL && device->awaited != engine);
  if (engine != NULL)
    device->awaited = engine;
}
