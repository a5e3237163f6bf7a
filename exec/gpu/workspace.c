/* Each call waits for one event, and records it when it ends.
 *
 * A capturing stream may not wait for work outside its capture, and an event that it records is of
 * no use afterwards. So there both are made "external": they become nodes of the graph, and act on
 * the event at each launch. That orders a launch with plain calls and with other graphs, but not
 * two branches of one graph. For those, each capture has an ordinary event as well. */
#include "exec/gpu/workspace.h"

#include "base/core/error.h"
#include "exec/gpu/compiler.h"
#include "exec/gpu/rounds/chains.h"
#include "exec/os/clock.h"

/* Those that may be open at once, with calls of one communicator in all of them. */
#define MAX_CAPTURES 16

typedef struct {
  TuttiCuId id;
  TuttiCuEvent event;
  uint64_t last_use; /* 0 is never */
} Capture;

struct TuttiWorkspace {
  TuttiGpuContext context;
  TuttiCuPointer memory; /* the spill buffer, and then the scratch */
  TuttiCuModule module;
  TuttiCuFunction kernels[TUTTI_N_DTYPES];
  TuttiCuEvent idle;
  Capture captures[MAX_CAPTURES], *capture; /* that of the current call, or NULL */
  uint64_t n_uses;
};

/* Getting a function makes the driver load it. At its first launch that could wait for the GPU, on
 * which the library's kernel waits for a peer. */
static gboolean
load_kernels (TuttiWorkspace *workspace, GError **error)
{
  const TuttiDriver *driver = workspace->context.driver;
  const void *code = tutti_kernel_code (&workspace->context, error);

  if (code == NULL)
    return FALSE;

  int result = driver->ModuleLoadData (&workspace->module, code);
  for (int dtype = 0; dtype < TUTTI_N_DTYPES && result == 0; dtype++) {
    g_autofree char *name = g_strconcat ("tutti_round_", tutti_dtype_names[dtype], NULL);
    result = driver->ModuleGetFunction (&workspace->kernels[dtype], workspace->module, name);
  }
  return tutti_driver_check (result, "load the kernels", error);
}

static gboolean
allocate (TuttiWorkspace *workspace, uint64_t scratch_bytes, GError **error)
{
  const TuttiDriver *driver = workspace->context.driver;
  g_autofree char *what =
      g_strdup_printf ("allocate %.0f MiB of scratch on the GPU", (double) scratch_bytes / 0x1p20);
  int result = driver->EventCreate (&workspace->idle, TUTTI_CU_EVENT_UNTIMED);

  for (int i = 0; i < MAX_CAPTURES && result == 0; i++)
    result = driver->EventCreate (&workspace->captures[i].event, TUTTI_CU_EVENT_UNTIMED);
  return tutti_driver_check (result, "make an event", error) &&
         tutti_driver_check (
             driver->MemAlloc (&workspace->memory, TUTTI_SPILL_BYTES + scratch_bytes), what, error);
}

TuttiWorkspace *
tutti_workspace_new (int device, uint64_t scratch_bytes, GError **error)
{
  TuttiWorkspace *workspace = g_new0 (TuttiWorkspace, 1);
  TuttiGpuContext *context = &workspace->context;
  TuttiCuCaptureMode mode = TUTTI_CU_RELAXED; /* or another thread's capture would fail */
  gboolean is_made = FALSE;

  if (tutti_gpu_context_open (context, device, error) && tutti_gpu_context_enter (context, error)) {
    context->driver->ExchangeCaptureMode (&mode);
    is_made = load_kernels (workspace, error) && allocate (workspace, scratch_bytes, error);
    context->driver->ExchangeCaptureMode (&mode);
    tutti_gpu_context_leave (context);
  }
  if (is_made)
    return workspace;
  tutti_workspace_free (workspace, 0);
  return NULL;
}

static void
free_when_idle (TuttiWorkspace *workspace, double timeout)
{
  const TuttiDriver *driver = workspace->context.driver;
  const double deadline = tutti_now () + timeout;

  while (workspace->idle != NULL && driver->EventQuery (workspace->idle) == TUTTI_CU_NOT_READY) {
    if (tutti_now () > deadline)
      return;
    g_usleep (100);
  }
  if (workspace->memory != NULL)
    driver->MemFree (workspace->memory);
  if (workspace->module != NULL)
    driver->ModuleUnload (workspace->module);
  if (workspace->idle != NULL)
    driver->EventDestroy (workspace->idle);
  for (int i = 0; i < MAX_CAPTURES && workspace->captures[i].event != NULL; i++)
    driver->EventDestroy (workspace->captures[i].event);
}

void
tutti_workspace_free (TuttiWorkspace *workspace, double timeout)
{
  TuttiGpuContext *context = &workspace->context;
  TuttiCuCaptureMode mode = TUTTI_CU_RELAXED;

  if (context->driver != NULL && tutti_gpu_context_enter (context, NULL)) {
    context->driver->ExchangeCaptureMode (&mode);
    free_when_idle (workspace, timeout);
    context->driver->ExchangeCaptureMode (&mode);
    tutti_gpu_context_leave (context);
  }
  tutti_gpu_context_close (context);
  g_free (workspace);
}

void
tutti_workspace_get_buffers (const TuttiWorkspace *workspace, char **buffers)
{
  buffers[TUTTI_SPILL_BUFFER] = workspace->memory;
  buffers[TUTTI_SCRATCH] = (char *) workspace->memory + TUTTI_SPILL_BYTES;
}

static int
wait_in_capture (TuttiWorkspace *workspace, void *stream, TuttiCuId id)
{
  const TuttiDriver *driver = workspace->context.driver;
  Capture *oldest = workspace->captures;

  for (Capture *capture = workspace->captures; capture < workspace->captures + MAX_CAPTURES;
       capture++) {
    if (capture->last_use > 0 && capture->id == id) {
      workspace->capture = capture;
      return driver->StreamWaitEvent (stream, capture->event, 0);
    }
    if (capture->last_use < oldest->last_use)
      oldest = capture;
  }
  *oldest = (Capture){ id, oldest->event, 0 };
  workspace->capture = oldest;
  return driver->StreamWaitEvent (stream, workspace->idle, TUTTI_CU_WAIT_EXTERNAL);
}

gboolean
tutti_workspace_acquire (TuttiWorkspace *workspace, void *stream, GError **error)
{
  const TuttiDriver *driver = workspace->context.driver;
  TuttiCuCaptureStatus status = TUTTI_CU_NOT_CAPTURING;
  TuttiCuId id = 0;

  if (!tutti_gpu_context_enter (&workspace->context, error))
    return FALSE;

  int result = driver->StreamGetCaptureInfo (stream, &status, &id, NULL, NULL, NULL);
  const gboolean is_possible =
      status == TUTTI_CU_NOT_CAPTURING || driver->EventRecordWithFlags != NULL;
  workspace->capture = NULL;
  if (result == 0 && is_possible)
    result = status == TUTTI_CU_NOT_CAPTURING ? driver->StreamWaitEvent (stream, workspace->idle, 0)
                                              : wait_in_capture (workspace, stream, id);
  tutti_gpu_context_leave (&workspace->context);
  return tutti_driver_check (result, "order the call on its stream", error) &&
         (is_possible || tutti_refuse (error, "to capture one of tutti's algorithms in a graph, "
                                              "use a ROCm that has hipEventRecordWithFlags"));
}

gboolean
tutti_workspace_release (TuttiWorkspace *workspace, void *stream, GError **error)
{
  const TuttiDriver *driver = workspace->context.driver;
  Capture *capture = workspace->capture;
  int result = 0;

  if (!tutti_gpu_context_enter (&workspace->context, error))
    return FALSE;
  if (capture != NULL) {
    capture->last_use = ++workspace->n_uses;
    result = driver->EventRecordWithFlags (workspace->idle, stream, TUTTI_CU_RECORD_EXTERNAL);
  }
  if (result == 0)
    result = driver->EventRecord (capture != NULL ? capture->event : workspace->idle, stream);
  tutti_gpu_context_leave (&workspace->context);
  return tutti_driver_check (result, "record the call's end", error);
}

gboolean
tutti_workspace_launch (TuttiWorkspace *workspace, TuttiDtype dtype, unsigned n_blocks,
                        const TuttiKernelArguments *arguments, const TuttiKernelWord *table,
                        void *stream, GError **error)
{
  void *parameters[] = { (void *) arguments, (void *) table };

  if (!tutti_gpu_context_enter (&workspace->context, error))
    return FALSE;

  const int result = workspace->context.driver->LaunchKernel (workspace->kernels[dtype], n_blocks,
                                                              1, 1, TUTTI_KERNEL_THREADS, 1, 1, 0,
                                                              stream, parameters, NULL);
  tutti_gpu_context_leave (&workspace->context);
  return tutti_driver_check (result, "launch a kernel", error);
}
