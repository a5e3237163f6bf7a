#include "exec/gpu/driver.h"

#include "base/core/error.h"
#include "exec/gpu/loader.h"

#include <dlfcn.h>
#include <pthread.h>

static TuttiDriver loaded;
static char *why_not;

/* Returns: the name of a function that is missing, or NULL. */
static const char *
look_up (TuttiDriver *driver, void *handle)
{
  const char *missing = NULL;

#define NAME(cuda, hip) (driver->is_hip ? #hip : #cuda)
#define ACCEPT(ours, cuda, hip, ...) *(void **) &driver->ours = dlsym (handle, NAME (cuda, hip));
#define REQUIRE(ours, cuda, hip, ...)                                                              \
  ACCEPT (ours, cuda, hip, )                                                                       \
  missing = driver->ours == NULL ? NAME (cuda, hip) : missing;
  TUTTI_DRIVER_FUNCTIONS (REQUIRE)
  TUTTI_NEWER_DRIVER_FUNCTIONS (ACCEPT)
  if (driver->is_hip) {
    REQUIRE (hipGetErrorString, none, hipGetErrorString, )
    REQUIRE (hipGetDevice, none, hipGetDevice, )
    REQUIRE (hipSetDevice, none, hipSetDevice, )
  } else {
    TUTTI_CUDA_ONLY_FUNCTIONS (REQUIRE)
  }
  return missing;
}

/* RCCL brings HIP along, while NCCL opens the driver by this name. */
static void
load (void)
{
  const TuttiNccl *nccl = tutti_nccl ();

  loaded.is_hip = nccl->is_rccl;
  if (nccl->path == NULL) {
    why_not = nccl->why_not;
    return;
  }

  const char *missing = look_up (&loaded, nccl->handle);
  if (missing != NULL && !loaded.is_hip) {
    void *handle = dlopen ("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL) {
      why_not = g_strdup_printf ("CUDA's driver cannot be loaded (%s)", dlerror ());
      return;
    }
    missing = look_up (&loaded, handle);
  }
  if (missing != NULL)
    why_not = g_strdup_printf ("the GPU's driver has no %s; use a newer one", missing);
}

const TuttiDriver *
tutti_driver (GError **error)
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once (&once, load);
  return why_not == NULL ? &loaded : tutti_fail_null (error, TUTTI_ERROR_SYSTEM, "%s", why_not);
}

gboolean
tutti_driver_check (int code, const char *what, GError **error)
{
  const char *text = NULL;

  if (code == 0)
    return TRUE;
  if (loaded.is_hip)
    text = loaded.hipGetErrorString (code);
  else
    loaded.GetErrorString (code, &text);
  return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot %s: %s (%d)", what,
                     text != NULL ? text : "unknown error", code);
}

gboolean
tutti_gpu_context_open (TuttiGpuContext *context, int ordinal, GError **error)
{
  const TuttiDriver *driver = tutti_driver (error);

  *context = (TuttiGpuContext){ .device = ordinal };
  if (driver == NULL)
    return FALSE;
  if (!driver->is_hip &&
      !(tutti_driver_check (driver->Init (0), "start the driver", error) &&
        tutti_driver_check (driver->DeviceGet (&context->device, ordinal), "find the GPU", error) &&
        tutti_driver_check (driver->PrimaryCtxRetain (&context->context, context->device),
                            "use the GPU", error)))
    return FALSE;
  context->driver = driver;
  return TRUE;
}

void
tutti_gpu_context_close (TuttiGpuContext *context)
{
  if (context->context != NULL)
    context->driver->PrimaryCtxRelease (context->device);
}

gboolean
tutti_gpu_context_enter (TuttiGpuContext *context, GError **error)
{
  const TuttiDriver *driver = context->driver;
  int code = driver->is_hip ? driver->hipGetDevice (&context->previous)
                            : driver->CtxPush (context->context);

  if (driver->is_hip && code == 0)
    code = driver->hipSetDevice (context->device);
  return tutti_driver_check (code, "use the GPU", error);
}

void
tutti_gpu_context_leave (TuttiGpuContext *context)
{
  TuttiCuContext popped;

  if (context->driver->is_hip)
    context->driver->hipSetDevice (context->previous);
  else
    context->driver->CtxPop (&popped);
}
