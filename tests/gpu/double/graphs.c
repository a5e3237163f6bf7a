/* Capturing graphs, and launching them. An executable graph is a further reference to its graph. */
#include "tests/gpu/double/streams.h"

EXPORT int
RUNTIME (StreamBeginCapture) (Stream *stream, int mode)
{
  static unsigned long n_captures;
  LOCK;

  if (g_slist_find (streams, stream) == NULL)
    return CUDA_CAPTURE_UNSUPPORTED;
  if (stream->capture != NULL)
    return CUDA_ILLEGAL_STATE;
  stream->capture = g_rc_box_new (Graph);
  *stream->capture =
      (Graph){ ++n_captures,     mode,   FALSE,
               g_thread_self (), stream, g_array_new (FALSE, FALSE, sizeof (GraphStep)) };
  stream->step = NO_STEP;
  captures = g_slist_prepend (captures, stream->capture);
  return 0;
}

EXPORT int
EITHER (cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2) (void *handle, int *status,
                                                                unsigned long *id, void *graph,
                                                                void *nodes, size_t *n_nodes)
{
  LOCK;
  const Stream *stream = find_stream (handle, current_device);

  if (stream == NULL)
    return CUDA_INVALID_HANDLE;
  *status = stream->capture == NULL ? 0 : 1 + stream->capture->is_invalid;
  if (id != NULL && stream->capture != NULL)
    *id = stream->capture->id;
  return 0;
}

EXPORT int
RUNTIME (StreamIsCapturing) (void *stream, int *status)
{
  return EITHER (cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2) (stream, status, NULL, NULL,
                                                                         NULL, NULL);
}

static GraphStep *
step_of (const Graph *graph, int index)
{
  return &g_array_index (graph->steps, GraphStep, index);
}

/* All the work of other streams must lead to the end of the first. */
static gboolean
is_joined (const Graph *graph, int last)
{
  g_autofree gboolean *leads = g_new0 (gboolean, graph->steps->len + 1);

  for (int index = (int) graph->steps->len - 1; index >= 0; index--) {
    const GraphStep *step = step_of (graph, index);
    if (index != last && !leads[index] && (step->action.step != NULL || step->signal != NULL))
      return FALSE;
    for (guint i = 0; i < step->needs->len && (index == last || leads[index]); i++)
      leads[g_array_index (step->needs, int, i)] = TRUE;
  }
  return TRUE;
}

static void
clear_graph (void *data)
{
  Graph *graph = data;

  for (int i = 0; i < (int) graph->steps->len; i++) {
    g_array_unref (step_of (graph, i)->needs);
    g_bytes_unref (step_of (graph, i)->action.data);
  }
  g_array_unref (graph->steps);
}

EXPORT int
RUNTIME (StreamEndCapture) (Stream *stream, Graph **result)
{
  LOCK;
  Graph *graph = g_slist_find (streams, stream) != NULL ? stream->capture : NULL;

  *result = NULL;
  if (graph == NULL || graph->origin != stream)
    return graph == NULL ? CUDA_ILLEGAL_STATE : CUDA_CAPTURE_UNMATCHED;
  captures = g_slist_remove (captures, graph);
  for (const GSList *each = streams; each != NULL; each = each->next)
    if (((Stream *) each->data)->capture == graph)
      ((Stream *) each->data)->capture = NULL;

  const int fault = graph->is_invalid                 ? CUDA_CAPTURE_INVALIDATED
                    : is_joined (graph, stream->step) ? 0
                                                      : CUDA_CAPTURE_UNJOINED;
  if (fault != 0)
    g_rc_box_release_full (graph, clear_graph);
  else
    *result = graph;
  return fault;
}

EXPORT int
RUNTIME (GraphInstantiateWithFlags) (Graph **executable, Graph *graph, unsigned long long flags)
{
  LOCK;
  *executable = g_rc_box_acquire (graph);
  return 0;
}

EXPORT int
RUNTIME (GraphInstantiate) (Graph **executable, Graph *graph, unsigned long long flags)
{
  return RUNTIME (GraphInstantiateWithFlags) (executable, graph, flags);
}

EXPORT int
RUNTIME (GraphDestroy) (Graph *graph)
{
  LOCK;
  g_rc_box_release_full (graph, clear_graph);
  return 0;
}

EXPORT int
RUNTIME (GraphExecDestroy) (Graph *executable)
{
  return RUNTIME (GraphDestroy) (executable);
}

static gboolean
has_lost_event (const GraphStep *step)
{
  const Event *event = step->awaited != NULL ? step->awaited : step->signal;
  return event != NULL && g_slist_find (events, event) == NULL;
}

/* An external wait is for the event as it was before the launch. */
EXPORT int
RUNTIME (GraphLaunch) (Graph *graph, void *handle)
{
  LOCK;
  Stream *stream = find_stream (handle, current_device);
  const int n_steps = (int) graph->steps->len;

  if (stream == NULL || stream->capture != NULL)
    return stream == NULL ? CUDA_INVALID_HANDLE : CUDA_CAPTURE_UNSUPPORTED;
  for (int i = 0; i < n_steps; i++)
    if (has_lost_event (step_of (graph, i)))
      return CUDA_INVALID_HANDLE;

  g_autofree Node **nodes = g_new (Node *, n_steps + 1);
  const int result = stream_queue (stream, (Action){ 0 }, NULL);
  for (int i = 0; i < n_steps; i++) {
    const GraphStep *step = step_of (graph, i);
    Node *needs[4] = { stream->tail, step->awaited != NULL ? step->awaited->node : NULL };
    for (guint j = 0; j < step->needs->len; j++)
      needs[2 + j] = nodes[g_array_index (step->needs, int, j)];
    if (step->action.data != NULL)
      g_bytes_ref (step->action.data);
    nodes[i] = node_new (step->device, step->action, needs, G_N_ELEMENTS (needs));
  }
  nodes[n_steps] = node_new (stream->device, (Action){ 0 }, nodes, n_steps);
  stream_queue (stream, (Action){ 0 }, nodes[n_steps]);
  for (int i = 0; i <= n_steps; i++) {
    if (i < n_steps && step_of (graph, i)->signal != NULL)
      node_set (&step_of (graph, i)->signal->node, nodes[i]);
    node_set (&nodes[i], NULL);
  }
  return result;
}
