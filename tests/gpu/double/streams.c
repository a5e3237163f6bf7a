/* Streams and events, which queue nodes or add to a capture. */
#include "tests/gpu/double/streams.h"

static Stream default_streams[N_DEVICES];
GSList *streams, *events, *captures;
static _Thread_local int thread_mode = GLOBAL;

Stream *
find_stream (void *handle, int device)
{
  if ((uintptr_t) handle > 2)
    return g_slist_find (streams, handle) != NULL ? handle : NULL;
  default_streams[device].device = device;
  return &default_streams[device];
}

int
stream_device (void *handle, int device)
{
  const Stream *stream = find_stream (handle, device);
  return stream != NULL ? stream->device : -1;
}

static int
invalidate (Graph *capture, int result)
{
  capture->is_invalid = TRUE;
  return result;
}

int
check_no_capture (void)
{
  int result = 0;

  for (const GSList *each = captures; each != NULL && thread_mode != RELAXED; each = each->next) {
    Graph *capture = each->data;
    if (capture->thread == g_thread_self () ? capture->mode != RELAXED
                                            : capture->mode == GLOBAL && thread_mode == GLOBAL)
      result = invalidate (capture, CUDA_CAPTURE_UNSUPPORTED);
  }
  return result;
}

/* The default stream and the blocking streams of its device wait for each other. */
int
stream_queue (Stream *stream, Action action, Node *need)
{
  Stream *implicit = &default_streams[stream->device];
  g_autoptr (GPtrArray) needs = g_ptr_array_new ();

  g_ptr_array_add (needs, need);
  g_ptr_array_add (needs, stream->tail);
  if (stream->is_blocking)
    g_ptr_array_add (needs, implicit->tail);
  for (const GSList *each = streams; each != NULL && stream == implicit; each = each->next) {
    const Stream *other = each->data;
    if (!other->is_blocking || other->device != stream->device)
      continue;
    if (other->capture != NULL) {
      g_bytes_unref (action.data);
      return invalidate (other->capture, CUDA_CAPTURE_IMPLICIT);
    }
    g_ptr_array_add (needs, other->tail);
  }

  Node *node = node_new (stream->device, action, (Node **) needs->pdata, (int) needs->len);
  node_set (&stream->tail, NULL);
  stream->tail = node;
  return 0;
}

static int
capture_step (Stream *stream, GraphStep step, int need)
{
  GArray *steps = stream->capture->steps;

  step.device = stream->device;
  step.needs = g_array_new (FALSE, FALSE, sizeof (int));
  if (stream->step != NO_STEP)
    g_array_append_val (step.needs, stream->step);
  if (need != NO_STEP)
    g_array_append_val (step.needs, need);
  stream->step = (int) steps->len;
  g_array_append_val (steps, step);
  return stream->capture->is_invalid ? CUDA_CAPTURE_INVALIDATED : 0;
}

static int
follow (Stream *stream, const Stream *other)
{
  if (stream->capture != other->capture)
    return CUDA_CAPTURE_ISOLATION;
  return stream->capture != NULL ? capture_step (stream, (GraphStep){ 0 }, other->step)
                                 : stream_queue (stream, (Action){ 0 }, other->tail);
}

int
streams_add (void *const *handles, int n_streams, int device, Action action)
{
  Stream *first = find_stream (handles[0], device);
  int result = 0;

  for (int i = 0; i < n_streams && result == 0; i++)
    result = stream_device (handles[i], device) != device ? CUDA_INVALID_HANDLE
             : i > 0 ? follow (first, find_stream (handles[i], device))
                     : 0;
  if (result != 0) {
    g_bytes_unref (action.data);
    return result;
  }
  result = first->capture != NULL ? capture_step (first, (GraphStep){ .action = action }, NO_STEP)
                                  : stream_queue (first, action, NULL);
  for (int i = 1; i < n_streams && result == 0; i++)
    result = follow (find_stream (handles[i], device), first);
  return result;
}

static int
examine (void *handle, int (*wait) (Node *))
{
  Stream *stream = find_stream (handle, current_device);

  if (stream == NULL)
    return CUDA_INVALID_HANDLE;
  if (stream->capture != NULL)
    return invalidate (stream->capture, CUDA_CAPTURE_UNSUPPORTED);

  const int result = stream == &default_streams[stream->device] && wait == node_wait
                         ? stream_queue (stream, (Action){ 0 }, NULL)
                         : 0;
  return result != 0 ? result : wait (stream->tail);
}

int
stream_wait (void *stream)
{
  const int result = check_no_capture ();
  return result != 0 ? result : examine (stream, node_wait);
}

EXPORT int
RUNTIME (StreamSynchronize) (void *stream)
{
  LOCK;
  return stream_wait (stream);
}

EXPORT int
RUNTIME (StreamQuery) (void *stream)
{
  LOCK;
  return examine (stream, node_query);
}

EXPORT int
RUNTIME (StreamCreateWithFlags) (void **handle, unsigned flags)
{
  LOCK;
  *handle = g_memdup2 (&(Stream){ current_device, .is_blocking = !(flags & NON_BLOCKING) },
                       sizeof (Stream));
  streams = g_slist_prepend (streams, *handle);
  return 0;
}

EXPORT int
RUNTIME (StreamCreate) (void **handle)
{
  return RUNTIME (StreamCreateWithFlags) (handle, 0);
}

EXPORT int
RUNTIME (StreamDestroy) (Stream *stream)
{
  LOCK;
  if (g_slist_find (streams, stream) == NULL || stream->capture != NULL)
    return CUDA_INVALID_HANDLE;
  streams = g_slist_remove (streams, stream);
  node_set (&stream->tail, NULL);
  g_free (stream);
  return 0;
}

EXPORT int
RUNTIME (EventCreateWithFlags) (Event **event, unsigned flags G_GNUC_UNUSED)
{
  LOCK;
  *event = g_memdup2 (&(Event){ .device = current_device }, sizeof (Event));
  events = g_slist_prepend (events, *event);
  return 0;
}

EXPORT int
RUNTIME (EventCreate) (Event **event)
{
  return RUNTIME (EventCreateWithFlags) (event, 0);
}

EXPORT int
RUNTIME (EventDestroy) (Event *event)
{
  LOCK;
  if (g_slist_find (events, event) == NULL)
    return CUDA_INVALID_HANDLE;
  events = g_slist_remove (events, event);
  node_set (&event->node, NULL);
  g_free (event);
  return 0;
}

EXPORT int
RUNTIME (EventRecordWithFlags) (Event *event, void *handle, unsigned flags)
{
  LOCK;
  Stream *stream = find_stream (handle, current_device);

  if (stream == NULL || stream->device != event->device)
    return CUDA_INVALID_HANDLE;
  if (flags & EXTERNAL)
    return stream->capture != NULL ? capture_step (stream, (GraphStep){ .signal = event }, NO_STEP)
                                   : CUDA_ILLEGAL_STATE;
  if (stream->capture != NULL) {
    event->capture = stream->capture->id;
    event->step = stream->step;
    return 0;
  }

  const int result = stream_queue (stream, (Action){ 0 }, NULL);
  event->capture = 0;
  node_set (&event->node, stream->tail);
  return result;
}

EXPORT int
RUNTIME (EventRecord) (Event *event, void *stream)
{
  return RUNTIME (EventRecordWithFlags) (event, stream, 0);
}

static Graph *
find_capture (unsigned long id)
{
  for (const GSList *each = captures; each != NULL; each = each->next)
    if (((Graph *) each->data)->id == id)
      return each->data;
  return NULL;
}

EXPORT int
RUNTIME (StreamWaitEvent) (void *handle, Event *event, unsigned flags)
{
  LOCK;
  Stream *stream = find_stream (handle, current_device);
  Graph *capture = find_capture (event->capture);

  if (stream == NULL)
    return CUDA_INVALID_HANDLE;
  if (flags & EXTERNAL)
    return stream->capture != NULL ? capture_step (stream, (GraphStep){ .awaited = event }, NO_STEP)
                                   : CUDA_ILLEGAL_STATE;
  if (event->capture == 0 && stream->capture == NULL)
    return stream_queue (stream, (Action){ 0 }, event->node);
  if (event->capture == 0)
    return event->node != NULL ? invalidate (stream->capture, CUDA_CAPTURE_ISOLATION) : 0;
  if (capture == NULL)
    return CUDA_INVALID_VALUE;
  if (stream->capture != NULL && stream->capture != capture)
    return invalidate (stream->capture, CUDA_CAPTURE_MERGE);
  if (stream == &default_streams[stream->device])
    return invalidate (capture, CUDA_CAPTURE_IMPLICIT);
  if (stream->capture == NULL)
    stream->step = NO_STEP;
  stream->capture = capture;
  return capture_step (stream, (GraphStep){ 0 }, event->step);
}

static int
examine_event (Event *event, int (*wait) (Node *))
{
  LOCK;
  const int result = event->capture != 0 ? CUDA_CAPTURED_EVENT : check_no_capture ();
  return result != 0 ? result : wait (event->node);
}

EXPORT int
RUNTIME (EventQuery) (Event *event)
{
  return examine_event (event, node_query);
}

EXPORT int
RUNTIME (EventSynchronize) (Event *event)
{
  return examine_event (event, node_wait);
}

EXPORT int
RUNTIME (ThreadExchangeStreamCaptureMode) (int *mode)
{
  const int old = thread_mode;

  thread_mode = *mode;
  *mode = old;
  return 0;
}

DRIVER_ALIAS (cuStreamCreate, cudaStreamCreateWithFlags)
DRIVER_ALIAS (cuStreamDestroy_v2, cudaStreamDestroy)
DRIVER_ALIAS (cuStreamQuery, cudaStreamQuery)
DRIVER_ALIAS (cuEventCreate, cudaEventCreateWithFlags)
DRIVER_ALIAS (cuEventDestroy_v2, cudaEventDestroy)
DRIVER_ALIAS (cuEventQuery, cudaEventQuery)
DRIVER_ALIAS (cuEventRecord, cudaEventRecord)
DRIVER_ALIAS (cuEventRecordWithFlags, cudaEventRecordWithFlags)
DRIVER_ALIAS (cuStreamWaitEvent, cudaStreamWaitEvent)
DRIVER_ALIAS (cuThreadExchangeStreamCaptureMode, cudaThreadExchangeStreamCaptureMode)
