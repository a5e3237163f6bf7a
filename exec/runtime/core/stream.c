#include "base/core/error.h"
#include "exec/runtime/core/device.h"

TuttiHandleKind tutti_stream_kind = { .size = sizeof (TuttiStream) };

TuttiStream *
tutti_stream_new (TuttiDevice *device, GError **error)
{
  if (!tutti_device_hold (device, error))
    return NULL;

  TuttiStream *stream = tutti_handle_new (&tutti_stream_kind);
  stream->device = device;
  TAILQ_INIT (&stream->works);

  TUTTI_LOCK_DEVICE (device);
  g_ptr_array_add (device->streams, stream);
  return stream;
}

static void
forget_error (TuttiStream *stream)
{
  GError *error = atomic_exchange (&stream->error, NULL);

  g_clear_error (&error);
}

void
tutti_stream_free (TuttiStream *stream)
{
  TuttiDevice *device = stream->device;

  tutti_device_lock (device);
  g_ptr_array_remove (device->streams, stream);
  forget_error (stream);
  tutti_handle_free (&stream->handle);
  tutti_device_unlock (device);
  tutti_device_release (device);
}

gboolean
tutti_stream_wait (TuttiStream *stream, double seconds, GError **error)
{
  const unsigned n_aborts = stream->n_aborts;
  const uint64_t target = stream->n_submitted;

  if (stream->n_ended < target &&
      !tutti_device_wait (stream->device, &stream->n_ended, target, seconds))
    return FALSE;
  if (G_UNLIKELY (stream->n_aborts != n_aborts))
    return tutti_fail (error, TUTTI_ERROR_LOST, "%s", stream->device->abort_reason);
  if (G_LIKELY (stream->error == NULL))
    return TRUE;

  TUTTI_LOCK_DEVICE (stream->device);
  GError *failure = atomic_exchange (&stream->error, NULL);
  return tutti_propagate (error, failure);
}

/* Only the lock's holder writes the counters, so they need no locked instruction. */
static void
count (_Atomic uint64_t *counter)
{
  atomic_store_explicit (counter, *counter + 1, memory_order_release);
}

static void
note_load (TuttiDevice *device)
{
  atomic_store_explicit (&device->has_work, !TAILQ_EMPTY (&device->busy), memory_order_relaxed);
}

/* Takes @error. */
static void
note_end (TuttiStream *stream, GError *error)
{
  if (G_UNLIKELY (error != NULL) && stream->error == NULL)
    stream->error = g_steal_pointer (&error);
  g_clear_error (&error);
  if (TAILQ_EMPTY (&stream->works)) {
    TAILQ_REMOVE (&stream->device->busy, stream, entry);
    note_load (stream->device);
  }
  count (&stream->n_ended);
}

static gboolean
may_run (const TuttiWork *work)
{
  const TuttiWork *first = TAILQ_FIRST (&work->stream->works);

  return work == first || (work->batch != 0 && work->batch == first->batch);
}

static void
advance (TuttiWork *work)
{
  TuttiStream *stream = work->stream;
  GError *error = NULL;

  if (!work->kind->advance (work, &error))
    return;
  stream->device->has_progressed = TRUE;
  TAILQ_REMOVE (&stream->works, work, entry);
  work->kind->release (work);
  note_end (stream, error);
}

void
tutti_stream_submit (TuttiStream *stream, TuttiWork *work)
{
  if (TAILQ_EMPTY (&stream->works)) {
    TAILQ_INSERT_TAIL (&stream->device->busy, stream, entry);
    note_load (stream->device);
  }
  work->stream = stream;
  TAILQ_INSERT_TAIL (&stream->works, work, entry);
  count (&stream->n_submitted);
  if (may_run (work)) {
    advance (work);
  } else {
    /* A program that only ever submits keeps the worker away, so it must do the work itself. */
    tutti_streams_advance (stream->device);
    if (stream->device->awaited != NULL)
      tutti_engine_progress (stream->device->awaited);
  }
}

gboolean
tutti_streams_advance (TuttiDevice *device)
{
  device->awaited = NULL;
  device->awaits_several = device->has_progressed = FALSE;
  for (TuttiStream *stream = TAILQ_FIRST (&device->busy), *later; stream != NULL; stream = later) {
    later = TAILQ_NEXT (stream, entry);
    for (TuttiWork *work = TAILQ_FIRST (&stream->works), *next; work != NULL && may_run (work);
         work = next) {
      next = TAILQ_NEXT (work, entry);
      advance (work);
    }
  }
  return device->has_progressed;
}

void
tutti_streams_cancel (TuttiDevice *device, gboolean (*is_doomed) (TuttiWork *, void *), void *data,
                      const GError *reason)
{
  for (TuttiStream *stream = TAILQ_FIRST (&device->busy), *later; stream != NULL; stream = later) {
    later = TAILQ_NEXT (stream, entry);
    for (TuttiWork *work = TAILQ_FIRST (&stream->works), *next; work != NULL; work = next) {
      next = TAILQ_NEXT (work, entry);
      if (is_doomed != NULL && !is_doomed (work, data))
        continue;
      TAILQ_REMOVE (&stream->works, work, entry);
      if (work->kind->cancel != NULL)
        work->kind->cancel (work, reason);
      work->kind->release (work);
      note_end (stream, g_error_copy (reason));
    }
  }
}

void
tutti_streams_abort (TuttiDevice *device, const char *text)
{
  g_autoptr (GError) reason = g_error_new_literal (TUTTI_ERROR, TUTTI_ERROR_LOST, text);
  TuttiStream *stream;

  device->abort_reason = text;
  device->n_aborts++;
  TAILQ_FOREACH (stream, &device->busy, entry)
    stream->n_aborts++;
  tutti_streams_cancel (device, NULL, NULL, reason);
  for (guint i = 0; i < device->streams->len; i++)
    forget_error (device->streams->pdata[i]);
}
