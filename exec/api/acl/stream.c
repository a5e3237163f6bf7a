/* ACL's streams, and the events that mark places in them. */
#include "base/core/error.h"
#include "exec/api/acl/acl.h"
#include "exec/os/clock.h"

#include <math.h>

/* One recording of an event. It is shared by the event, by its stream and by those that wait. */
typedef struct {
  TuttiWork work;
  TuttiDevice *device;
  _Atomic int n_owners;
  _Atomic uint64_t is_reached; /* the next two are set before it */
  double time;
  GError *error; /* of the work before it */
} Mark;

typedef struct {
  TuttiHandle handle;
  Mark *mark; /* NULL until it is recorded */
} Event;

/* Holds a stream until a mark is reached. */
typedef struct {
  TuttiWork work;
  Mark *mark;
} Hold;

static TuttiHandleKind event_kind = { .size = sizeof (Event) };
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t defaults_lock = PTHREAD_MUTEX_INITIALIZER;

static aclError
make_stream (const char *call, TuttiDevice *device, TuttiStream **stream)
{
  g_autoptr (GError) error = NULL;

  if ((*stream = tutti_stream_new (device, &error)) == NULL)
    return tutti_reject (ACL_ERROR_INTERNAL_ERROR, "%s: %s", call, error->message);
  return ACL_SUCCESS;
}

aclError
tutti_acl_stream (const char *call, aclrtStream handle, TuttiStream **stream)
{
  TuttiDevice *device;

  if (G_LIKELY ((*stream = tutti_handle_check (handle, &tutti_stream_kind)) != NULL))
    return ACL_SUCCESS;
  if (handle != NULL)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: no such stream", call);
  TUTTI_TRY (tutti_acl_device (call, &device));

  TUTTI_HOLD (&defaults_lock);
  if (TUTTI_ACL_DEVICE (device)->default_stream == NULL)
    TUTTI_TRY (make_stream (call, device, &TUTTI_ACL_DEVICE (device)->default_stream));
  *stream = TUTTI_ACL_DEVICE (device)->default_stream;
  return ACL_SUCCESS;
}

static aclError
synchronise (const char *call, TuttiStream *stream, double seconds)
{
  g_autoptr (GError) error = NULL;

  if (G_LIKELY (tutti_stream_wait (stream, seconds, &error)))
    return ACL_SUCCESS;
  if (error != NULL)
    return tutti_reject (ACL_ERROR_INTERNAL_ERROR, "%s: %s", call, error->message);
  return tutti_reject (ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "%s: the stream is still busy after %g s",
                       call, seconds);
}

void
tutti_default_stream_close (TuttiDevice *device)
{
  pthread_mutex_lock (&defaults_lock);
  TuttiStream *stream = g_steal_pointer (&TUTTI_ACL_DEVICE (device)->default_stream);
  pthread_mutex_unlock (&defaults_lock);

  if (stream != NULL)
    aclrtDestroyStream (stream);
}

aclError
aclrtCreateStream (aclrtStream *stream)
{
  TuttiDevice *device;

  TUTTI_REQUIRE (stream, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_device (__func__, &device));
  return make_stream (__func__, device, (TuttiStream **) stream);
}

/* The priority and these two flags are hints about speed. Other flags change what a stream does. */
aclError
aclrtCreateStreamWithConfig (aclrtStream *stream, uint32_t priority G_GNUC_UNUSED, uint32_t flag)
{
  if ((flag & ~(ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC)) != 0)
    return tutti_reject (ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                         "%s: of the flags %#x, only FAST_LAUNCH and FAST_SYNC are supported",
                         __func__, flag);
  return aclrtCreateStream (stream);
}

aclError
aclrtDestroyStream (aclrtStream stream)
{
  TuttiStream *own;

  TUTTI_REQUIRE (stream, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  synchronise (__func__, own, INFINITY);
  tutti_stream_free (own);
  return ACL_SUCCESS;
}

aclError
aclrtSynchronizeStream (aclrtStream stream)
{
  TuttiStream *own;

  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  return synchronise (__func__, own, INFINITY);
}

aclError
aclrtSynchronizeStreamWithTimeout (aclrtStream stream, int32_t timeout)
{
  TuttiStream *own;

  if (timeout < -1)
    return tutti_reject (ACL_ERROR_RT_PARAM_INVALID, "%s: the timeout is below -1", __func__);
  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  return synchronise (__func__, own, timeout < 0 ? INFINITY : timeout * 1e-3);
}

aclError
aclrtSynchronizeDevice (void)
{
  TuttiDevice *device;
  aclError first = ACL_SUCCESS;

  TUTTI_TRY (tutti_acl_device (__func__, &device));
  tutti_device_lock (device);
  g_autoptr (GPtrArray) streams = g_ptr_array_copy (device->streams, NULL, NULL);
  tutti_device_unlock (device);
  for (guint i = 0; i < streams->len; i++) {
    const aclError result = synchronise (__func__, streams->pdata[i], INFINITY);
    first = first != ACL_SUCCESS ? first : result;
  }
  return first;
}

aclError
aclrtStreamQuery (aclrtStream stream, aclrtStreamStatus *status)
{
  TuttiStream *own;

  TUTTI_REQUIRE (status, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  *status = tutti_device_wait (own->device, &own->n_ended, own->n_submitted, 0)
                ? ACL_STREAM_STATUS_COMPLETE
                : ACL_STREAM_STATUS_NOT_READY;
  return ACL_SUCCESS;
}

static void
mark_release (Mark *mark)
{
  if (mark == NULL || --mark->n_owners > 0)
    return;
  g_clear_error (&mark->error);
  g_free (mark);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Mark, mark_release)

static void
mark_reach (TuttiWork *work, const GError *failure)
{
  Mark *mark = (Mark *) work;

  mark->time = tutti_now ();
  mark->error = failure != NULL ? g_error_copy (failure) : NULL;
  mark->is_reached = TRUE;
}

static gboolean
mark_advance (TuttiWork *work, GError **error G_GNUC_UNUSED)
{
  mark_reach (work, work->stream->error);
  return TRUE;
}

static void
mark_leave_stream (TuttiWork *work)
{
  mark_release ((Mark *) work);
}

/* What follows would work on the results of a call that failed, so it inherits the error. */
static gboolean
hold_advance (TuttiWork *work, GError **error)
{
  const Mark *mark = ((Hold *) work)->mark;

  if (!mark->is_reached) {
    if (mark->device != work->stream->device)
      tutti_work_awaits (work, NULL);
    return FALSE;
  }
  if (mark->error != NULL)
    *error = g_error_copy (mark->error);
  return TRUE;
}

static void
hold_release (TuttiWork *work)
{
  mark_release (((Hold *) work)->mark);
  g_free (work);
}

static const TuttiWorkKind mark_kind = { mark_advance, mark_reach, mark_leave_stream };
static const TuttiWorkKind hold_kind = { hold_advance, NULL, hold_release };

/* Gives a share in the event's latest mark, or NULL. */
static aclError
get_mark (const char *call, aclrtEvent handle, Mark **mark)
{
  TUTTI_HOLD (&events_lock);
  const Event *event = tutti_handle_check (handle, &event_kind);

  if (event == NULL)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: no such event", call);
  if ((*mark = event->mark) != NULL)
    event->mark->n_owners++;
  return ACL_SUCCESS;
}

static aclError
set_mark (const char *call, aclrtEvent handle, Mark *mark)
{
  TUTTI_HOLD (&events_lock);
  Event *event = tutti_handle_check (handle, &event_kind);

  if (event == NULL)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: no such event", call);
  mark_release (event->mark);
  if ((event->mark = mark) != NULL)
    mark->n_owners++;
  return ACL_SUCCESS;
}

aclError
aclrtCreateEvent (aclrtEvent *event)
{
  TuttiDevice *device;

  TUTTI_REQUIRE (event, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_device (__func__, &device));
  *event = tutti_handle_new (&event_kind);
  return ACL_SUCCESS;
}

/* Every event can both order streams and take the time. */
aclError
aclrtCreateEventWithFlag (aclrtEvent *event, uint32_t flag G_GNUC_UNUSED)
{
  return aclrtCreateEvent (event);
}

/* Every event can also be recorded again without a reset. */
aclError
aclrtCreateEventExWithFlag (aclrtEvent *event, uint32_t flag)
{
  return aclrtCreateEventWithFlag (event, flag);
}

aclError
aclrtDestroyEvent (aclrtEvent event)
{
  TUTTI_TRY (set_mark (__func__, event, NULL));
  tutti_handle_free (event);
  return ACL_SUCCESS;
}

aclError
aclrtRecordEvent (aclrtEvent event, aclrtStream stream)
{
  TuttiStream *own;

  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));

  g_autoptr (Mark) mark = g_new0 (Mark, 1);
  mark->work.kind = &mark_kind;
  mark->device = own->device;
  mark->n_owners = 1;
  TUTTI_TRY (set_mark (__func__, event, mark));

  TUTTI_LOCK_DEVICE (own->device);
  tutti_stream_submit (own, &g_steal_pointer (&mark)->work);
  return ACL_SUCCESS;
}

/* Waits that were submitted before keep the mark that they saw, so nothing needs the stream's turn.
 */
aclError
aclrtResetEvent (aclrtEvent event, aclrtStream stream)
{
  TuttiStream *own;

  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  return set_mark (__func__, event, NULL);
}

aclError
aclrtStreamWaitEvent (aclrtStream stream, aclrtEvent event)
{
  TuttiStream *own;
  Hold hold = { .work.kind = &hold_kind };

  TUTTI_TRY (tutti_acl_stream (__func__, stream, &own));
  TUTTI_TRY (get_mark (__func__, event, &hold.mark));
  if (hold.mark != NULL) {
    TUTTI_LOCK_DEVICE (own->device);
    tutti_stream_submit (own, g_memdup2 (&hold, sizeof hold));
  }
  return ACL_SUCCESS;
}

static gboolean
is_reached (const Mark *mark, double seconds)
{
  return mark != NULL && tutti_device_wait (mark->device, &mark->is_reached, TRUE, seconds);
}

aclError
aclrtSynchronizeEvent (aclrtEvent event)
{
  g_autoptr (Mark) mark = NULL;

  TUTTI_TRY (get_mark (__func__, event, &mark));
  if (is_reached (mark, INFINITY) && mark->error != NULL)
    return tutti_reject (ACL_ERROR_INTERNAL_ERROR, "%s: %s", __func__, mark->error->message);
  return ACL_SUCCESS;
}

aclError
aclrtQueryEventStatus (aclrtEvent event, aclrtEventRecordedStatus *status)
{
  g_autoptr (Mark) mark = NULL;

  TUTTI_REQUIRE (status, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (get_mark (__func__, event, &mark));
  *status = is_reached (mark, 0) ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                 : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  return ACL_SUCCESS;
}

aclError
aclrtEventElapsedTime (float *ms, aclrtEvent startEvent, aclrtEvent endEvent)
{
  g_autoptr (Mark) start = NULL;
  g_autoptr (Mark) end = NULL;

  TUTTI_REQUIRE (ms, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (get_mark (__func__, startEvent, &start));
  TUTTI_TRY (get_mark (__func__, endEvent, &end));
  if (!is_reached (start, 0) || !is_reached (end, 0))
    return tutti_reject (ACL_ERROR_RT_PARAM_INVALID, "%s: both events must have been reached",
                         __func__);
  *ms = (float) ((end->time - start->time) * 1e3);
  return ACL_SUCCESS;
}
