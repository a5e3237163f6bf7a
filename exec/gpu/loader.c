#include "exec/gpu/loader.h"

#include "base/core/settings.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <string.h>

#define OVERRIDE "TUTTI_NCCL_LIBRARY"

static _Thread_local char last_error[1024];

const char *
tutti_gpu_last_error (void)
{
  return last_error;
}

TuttiGpuStatus
tutti_gpu_fail (TuttiGpuStatus status, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_vsnprintf (last_error, sizeof last_error, format, arguments);
  va_end (arguments);
  return status;
}

/* Local, because NCCL and RCCL export the same names, and the program may hold either. */
static void *
open_local (const char *path, GString *tried)
{
  void *handle = dlopen (path, RTLD_NOW | RTLD_LOCAL);
  const char *why = handle == NULL ? dlerror () : NULL;

  if (why != NULL && tried != NULL)
    g_string_append_printf (tried, "%s%s", tried->len > 0 ? "; " : "", why);
  return handle;
}

static TuttiNccl loaded;

static void
add_matches (GStrvBuilder *folders, const char *root, const char *pattern)
{
  g_autoptr (GString) whole = g_string_new (NULL);
  glob_t found;

  for (const char *at = root; *at != '\0'; at++)
    g_string_append_printf (whole, strchr ("*?[\\", *at) != NULL ? "\\%c" : "%c", *at);
  if (glob (g_string_append (whole, pattern)->str, 0, NULL, &found) != 0)
    return;
  for (size_t i = 0; i < found.gl_pathc; i++)
    g_strv_builder_add (folders, found.gl_pathv[i]);
  globfree (&found);
}

/* Most machines have NCCL only as one of the Python packages that PyTorch brings, which lie side by
 * side. What goes with the library that is loaded comes first. */
static GStrv
list_folders (gboolean for_rccl)
{
  static const char packages[] = "/lib/python3*/*-packages/nvidia/*/lib";
  g_autoptr (GStrvBuilder) folders = g_strv_builder_new ();
  g_autofree char *python = g_find_program_in_path ("python3");
  const char *root = tutti_setting (for_rccl ? "ROCM_PATH" : "CUDA_HOME");

  if (loaded.path != NULL) {
    g_autofree char *near = g_path_get_dirname (loaded.path);
    g_strv_builder_add (folders, near);
    add_matches (folders, near, "/../../../nvidia/*/lib");
  }
  if (root == NULL)
    root = for_rccl ? "/opt/rocm" : "/usr/local/cuda";
  add_matches (folders, root, "/lib64");
  add_matches (folders, root, "/lib");
  if (!for_rccl && python != NULL) {
    g_autofree char *prefix = g_canonicalize_filename ("../..", python);
    g_autofree char *own = g_build_filename (g_get_home_dir (), ".local", NULL);
    add_matches (folders, prefix, packages);
    add_matches (folders, own, packages);
    add_matches (folders, "/usr/local", packages);
  }
  return g_strv_builder_end (folders);
}

void *
tutti_gpu_open (const char *override, const char *const *names, gboolean for_rccl, GString *tried)
{
  const char *chosen = tutti_setting (override);
  void *handle = NULL;

  if (chosen != NULL)
    return open_local (chosen, tried);

  g_auto (GStrv) folders = list_folders (for_rccl);
  for (const char *const *name = names; handle == NULL && *name != NULL; name++) {
    handle = open_local (*name, name == names ? tried : NULL);
    for (char **folder = folders; handle == NULL && *folder != NULL; folder++) {
      g_autofree char *path = g_build_filename (*folder, *name, NULL);
      if (g_file_test (path, G_FILE_TEST_EXISTS))
        handle = open_local (path, tried);
    }
  }
  return handle;
}

static const char *const vendor_names[2][3] = { { "libnccl.so.2", "libnccl.so" },
                                                { "librccl.so.1", "librccl.so" } };

static void *
open_vendor (gboolean rccl, GString *tried)
{
  return tutti_gpu_open (OVERRIDE, vendor_names[rccl], rccl, tried);
}

/* A program such as PyTorch brings its own copy, which is the one that fits its CUDA or ROCm. */
static void *
find_loaded (void)
{
  void *handle = NULL;

  for (int i = 0; i < 4 && handle == NULL; i++)
    handle = dlopen (vendor_names[i / 2][i % 2], RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  return handle;
}

void
tutti_nccl_use (void *handle)
{
  if (loaded.handle == NULL)
    loaded.handle = handle;
}

static void
search (TuttiNccl *nccl)
{
  const gboolean has_amd_only = g_file_test ("/dev/kfd", G_FILE_TEST_EXISTS) &&
                                !g_file_test ("/dev/nvidiactl", G_FILE_TEST_EXISTS);
  const gboolean is_chosen = tutti_setting (OVERRIDE) != NULL;
  g_autoptr (GString) tried = g_string_new (NULL);

  if (is_chosen || (nccl->handle = find_loaded ()) == NULL)
    nccl->handle = open_vendor (has_amd_only, tried);
  if (nccl->handle == NULL && !is_chosen)
    nccl->handle = open_vendor (!has_amd_only, tried);
  if (nccl->handle == NULL)
    nccl->why_not = g_strdup_printf (
        is_chosen ? "the library that " OVERRIDE " names cannot be loaded (%s)"
                  : "neither NCCL nor RCCL was found (%s); install one, or name it in " OVERRIDE,
        tried->str);
}

static void
load (void)
{
  TuttiNccl *nccl = &loaded;
  Dl_info found;

  if (nccl->handle == NULL)
    search (nccl);
  if (nccl->handle == NULL)
    return;
  if (dladdr (dlsym (nccl->handle, "ncclGetErrorString"), &found) == 0) {
    nccl->why_not = g_strdup ("the library that was loaded is neither NCCL nor RCCL");
    return;
  }
  nccl->path = g_strdup (found.dli_fname);

  g_autofree char *file = g_path_get_basename (nccl->path);
  nccl->is_rccl = strstr (file, "rccl") != NULL;
#define LOOK_UP(result, name, parameters) *(void **) &nccl->name = dlsym (nccl->handle, #name);
  TUTTI_NCCL_FUNCTIONS (LOOK_UP)
#undef LOOK_UP
}

const TuttiNccl *
tutti_nccl (void)
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once (&once, load);
  return &loaded;
}

TuttiGpuStatus
tutti_nccl_lacks (const char *function)
{
  const TuttiNccl *nccl = tutti_nccl ();

  if (nccl->path == NULL)
    return tutti_gpu_fail (TUTTI_GPU_NO_LIBRARY, "%s", nccl->why_not);
  return tutti_gpu_fail (TUTTI_GPU_UNSUPPORTED, "%s has no %s; use a newer one", nccl->path,
                         function);
}

TuttiGpuStatus
tutti_nccl_status (const char *function, TuttiNcclResult result)
{
#define STATUS_OF(ours, name, value) [value] = (ours),
  static const TuttiGpuStatus statuses[] = {
    TUTTI_NCCL_RESULT_TABLE (STATUS_OF)[TUTTI_NCCL_TIMEOUT] = TUTTI_GPU_TIMEOUT
  };
#undef STATUS_OF
  const TuttiNccl *nccl = tutti_nccl ();
  const TuttiGpuStatus status =
      (size_t) result < G_N_ELEMENTS (statuses) ? statuses[result] : TUTTI_GPU_INTERNAL_ERROR;

  if (status == TUTTI_GPU_OK)
    return status;

  const char *kind =
      nccl->ncclGetErrorString != NULL ? nccl->ncclGetErrorString (result) : "an error";
  const char *detail = nccl->ncclGetLastError != NULL ? nccl->ncclGetLastError (NULL) : NULL;
  const gboolean has_detail = detail != NULL && detail[0] != '\0';
  return tutti_gpu_fail (
      status, "%s failed with %s%s%s%s", function, kind, has_detail ? ": " : "",
      has_detail ? detail : "",
      status == TUTTI_GPU_DEVICE_ERROR
          ? "; check that this machine has these GPUs and a driver that fits the library"
          : "");
}

TuttiGpuStatus
tutti_nccl_finish (const char *function, TuttiNcclResult result, const TuttiNcclComm *comms,
                   int n_comms, double timeout)
{
  return tutti_nccl_finish_unless (function, result, comms, n_comms, timeout, NULL, NULL);
}

TuttiGpuStatus
tutti_nccl_finish_unless (const char *function, TuttiNcclResult result, const TuttiNcclComm *comms,
                          int n_comms, double timeout, gboolean (*is_abandoned) (const void *data),
                          const void *data)
{
  enum { BUSY_POLLS = 1000, PAUSE_US = 100 };

  if (result != TUTTI_NCCL_IN_PROGRESS)
    return tutti_nccl_status (function, result);

  const gint64 start = g_get_monotonic_time ();
  /* All are asked in every round, since one may wait for ever for another that has failed. */
  for (gint64 n_polls = 0;; n_polls++) {
    gboolean is_pending = FALSE;

    if (is_abandoned != NULL && is_abandoned (data))
      return tutti_gpu_fail (TUTTI_GPU_REMOTE_ERROR, "the communicator was aborted");
    for (int i = 0; i < n_comms; i++) {
      TuttiGpuStatus status = TUTTI_NCCL_CALL (ncclCommGetAsyncError, comms[i], &result);
      if (status == TUTTI_GPU_OK)
        status = tutti_nccl_status (function, result);
      if (status != TUTTI_GPU_OK)
        return status;
      is_pending |= result == TUTTI_NCCL_IN_PROGRESS;
    }
    if (!is_pending)
      return TUTTI_GPU_OK;
    if ((double) (g_get_monotonic_time () - start) > timeout * G_TIME_SPAN_SECOND)
      return tutti_gpu_fail (TUTTI_GPU_TIMEOUT, "%s is still in progress after %g s", function,
                             timeout);
    if (n_polls > BUSY_POLLS)
      g_usleep (PAUSE_US);
  }
}

const char *
tutti_gpu_library (void)
{
  if (tutti_nccl ()->path == NULL)
    tutti_nccl_lacks ("");
  return tutti_nccl ()->path;
}

int
tutti_gpu_version (void)
{
  int version = 0;

  return TUTTI_NCCL_CALL (ncclGetVersion, &version) == TUTTI_GPU_OK ? version : 0;
}

/* No collective is of use without communicators. */
#define HAS(function) (tutti_nccl ()->function != NULL && tutti_nccl ()->ncclCommInitAll != NULL)

int
tutti_gpu_has_all_reduce (void)
{
  return HAS (ncclAllReduce);
}

int
tutti_gpu_has_all_gather (void)
{
  return HAS (ncclAllGather);
}

int
tutti_gpu_has_broadcast (void)
{
  return HAS (ncclBroadcast);
}
