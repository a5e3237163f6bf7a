#include "exec/gpu/runtime.h"

#include "base/core/error.h"
#include "base/core/settings.h"
#include "exec/gpu/loader.h"

#include <dlfcn.h>

#define OVERRIDE "TUTTI_GPU_RUNTIME"
#define MEMBER(name)                                                                               \
  {                                                                                                \
#name, offsetof(TuttiGpuRuntime, name)                                                         \
  }

static const struct {
  const char *name;
  size_t offset;
} members[] = {
  MEMBER (GetErrorString), MEMBER (GetDeviceCount), MEMBER (SetDevice), MEMBER (DeviceSynchronize),
  MEMBER (Malloc),         MEMBER (Free),           MEMBER (Memcpy),    MEMBER (StreamCreate),
  MEMBER (StreamQuery),    MEMBER (StreamDestroy),
};

static gboolean
look_up (TuttiGpuRuntime *runtime, void *handle, const char *prefix)
{
  for (size_t i = 0; i < G_N_ELEMENTS (members); i++) {
    g_autofree char *name = g_strconcat (prefix, members[i].name, NULL);
    if ((G_STRUCT_MEMBER (void *, runtime, members[i].offset) = dlsym (handle, name)) == NULL)
      return FALSE;
  }
  return TRUE;
}

gboolean
tutti_gpu_runtime_check (const TuttiGpuRuntime *runtime, int code, const char *what, GError **error)
{
  return code == 0 || tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot %s: %s", what,
                                  runtime->GetErrorString (code));
}

gboolean
tutti_gpu_runtime_load (TuttiGpuRuntime *runtime, int *n_devices, GError **error)
{
  static const char *const names[2][5] = {
    { "libcudart.so", "libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0" },
    { "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5" }
  };
  const TuttiNccl *nccl = tutti_nccl ();
  const char *prefix = nccl->is_rccl ? "hip" : "cuda";

  if (nccl->path == NULL)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s", nccl->why_not);
  /* The collective library may bring its run-time library along. */
  if (tutti_setting (OVERRIDE) != NULL || !look_up (runtime, nccl->handle, prefix)) {
    g_autoptr (GString) tried = g_string_new (NULL);
    void *handle = tutti_gpu_open (OVERRIDE, names[nccl->is_rccl], nccl->is_rccl, tried);

    if (handle == NULL || !look_up (runtime, handle, prefix))
      return tutti_fail (error, TUTTI_ERROR_SYSTEM,
                         "no usable %s run-time library (%s); install one, or name it in " OVERRIDE,
                         nccl->is_rccl ? "HIP" : "CUDA",
                         handle == NULL ? tried->str : "it lacks a function");
  }
  return tutti_gpu_runtime_check (runtime, runtime->GetDeviceCount (n_devices), "find a GPU",
                                  error) &&
         (*n_devices > 0 || tutti_fail (error, TUTTI_ERROR_SYSTEM, "this machine has no GPU"));
}
