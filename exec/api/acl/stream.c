/* ACL's streams, and the events that mark places in them. */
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
make_stream (const char *call, TuttiStream **stream)
{
  g_autoptr (GError) error = NULL;

  if ((*stream = tutti_stream_new (tutti_acl_device_current (), &error)) == NULL)
    return tutti_reject (ACL_ERROR_INTERNAL_ERROR, "%s: %s", call, error->message);
  return ACL_SUCCESS;
}

aclError
tutti_acl_stream (const char *call, aclrtStream handle, TuttiStream **stream)
{
  if (G_LIKELY ((*stream = tutti_handle_check (handle, &tutti_stream_kind)) != NULL))
    return ACL_SUCCESS;
  if (handle != NULL)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: no such stream", call);
  TUTTI_TRY (tutti_acl_check_device (call));

  TuttiAclDevice *device = TUTTI_ACL_DEVICE (tutti_acl_device_current ());
  TUTTI_HOLD (&defaults_lock);
  if (device->default_stream == NULL)
    TUTTI_TRY (make_stream (call, &device->default_stream));
  *stream = device->default_stream;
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
  TUTTI_REQUIRE (stream, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_check_device (__func__));
  return make_stream (__func__, (TuttiStream **) stream);
}

/* The priority and these two flags are hints about speed. Other flags change what a stream does. */
aclError
aclrtCreateStreamWithConfig (aclrtStream *stream, uint32_t priority G_GNUC_UNUSED, uint32_t flag)
{
  TUTTI_REJECT_IF ((flag & ~(ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC)) != 0,
                   ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                   "of the flags %#x, only FAST_LAUNCH and FAST_SYNC are supported", flag);
  return aclrtCreateStream (stream);
}

aclError
aclrtDestroyStream (aclrtStream stream)
{
  TUTTI_REQUIRE (stream, ACL_ERROR_INVALID_PARAM);
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);
  synchronise (__func__, own, INFINITY);
  tutti_stream_free (own);
  return ACL_SUCCESS;
}

aclError
aclrtSynchronizeStream (aclrtStream stream)
{
  return synchronise (__func__, TUTTI_REQUIRE_STREAM (stream), INFINITY);
}

aclError
aclrtSynchronizeStreamWithTimeout (aclrtStream stream, int32_t timeout)
{
  TUTTI_REJECT_IF (timeout < -1, ACL_ERROR_RT_PARAM_INVALID, "the timeout is below -1");
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);
  return synchronise (__func__, own, timeout < 0 ? INFINITY : timeout * 1e-3);
}

aclError
aclrtSynchronizeDevice (void)
{
  TuttiDevice *device = tutti_acl_device_current ();
  aclError first = ACL_SUCCESS;

  TUTTI_TRY (tutti_acl_check_device (__func__));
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
  TUTTI_REQUIRE (status, ACL_ERROR_INVALID_PARAM);
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);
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
  TUTTI_REQUIRE (event, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_check_device (__func__));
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
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);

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
  TUTTI_REQUIRE_STREAM (stream);
  return set_mark (__func__, event, NULL);
}

aclError
aclrtStreamWaitEvent (aclrtStream stream, aclrtEvent event)
{
  Hold hold = { .work.kind = &hold_kind };
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);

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
  TUTTI_REJECT_IF (is_reached (mark, INFINITY) && mark->error != NULL, ACL_ERROR_INTERNAL_ERROR,
                   "%s", mark->error->message);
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
  TUTTI_REJECT_IF (!is_reached (start, 0) || !is_reached (end, 0), ACL_ERROR_RT_PARAM_INVALID,
                   "both events must have been reached");
  *ms = (float) ((end->time - start->time) * 1e3);
  return ACL_SUCCESS;
}
