#include "exec/gpu/compiler.h"

#include "base/core/error.h"
#include "base/core/settings.h"
#include "exec/gpu/loader.h"
#include "exec/gpu/rounds/source.h"

#include <dlfcn.h>

#define OVERRIDE "TUTTI_GPU_COMPILER"

typedef struct {
  TUTTI_COMPILER_FUNCTIONS (TUTTI_DRIVER_MEMBER)
} Compiler;

static gboolean
look_up (Compiler *compiler, void *handle, gboolean is_hip)
{
  gboolean has_all = handle != NULL;

#define REQUIRE(ours, cuda, hip, ...)                                                              \
  has_all = has_all && (*(void **) &compiler->ours = dlsym (handle, is_hip ? #hip : #cuda)) != NULL;
  TUTTI_COMPILER_FUNCTIONS (REQUIRE)
  return has_all;
}

/* The newest that the driver can follow comes first. */
static GStrv
list_names (gboolean is_hip, int cuda_major)
{
  g_autoptr (GStrvBuilder) names = g_strv_builder_new ();

  for (int major = is_hip ? 7 : cuda_major; major >= (is_hip ? 5 : 11); major--) {
    g_autofree char *name =
        is_hip ? g_strdup_printf ("libhiprtc.so.%d", major)
               : g_strdup_printf ("libnvrtc.so.%d%s", major, major == 11 ? ".2" : "");
    g_strv_builder_add (names, name);
  }
  g_strv_builder_add (names, is_hip ? "libhiprtc.so" : "libnvrtc.so");
  return g_strv_builder_end (names);
}

static gboolean
load (Compiler *compiler, gboolean is_hip, int cuda_major, GError **error)
{
  if (tutti_setting (OVERRIDE) == NULL && look_up (compiler, tutti_nccl ()->handle, is_hip))
    return TRUE;

  g_auto (GStrv) names = list_names (is_hip, cuda_major);
  g_autoptr (GString) tried = g_string_new (NULL);
  void *handle = tutti_gpu_open (OVERRIDE, (const char *const *) names, is_hip, tried);
  return look_up (compiler, handle, is_hip) ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM,
                     "tutti's algorithms need %s on GPUs, and there is no usable one (%s); install "
                     "it, or name it in " OVERRIDE,
                     is_hip ? "hipRTC" : "NVRTC",
                     handle == NULL ? tried->str : "it lacks a function");
}

static GBytes *
read_output (TuttiRtcProgram program, int (*get_size) (TuttiRtcProgram, size_t *),
             int (*get) (TuttiRtcProgram, char *))
{
  size_t size = 0;

  if (get_size (program, &size) != 0 || size == 0)
    return NULL;

  g_autofree char *output = g_malloc0 (size + 1);
  return get (program, output) == 0 ? g_bytes_new_take (g_steal_pointer (&output), size) : NULL;
}

static GBytes *
compile (gboolean is_hip, int architecture, int cuda_major, GError **error)
{
  g_autofree char *own = g_strdup_printf ("--gpu-architecture=sm_%d", architecture);
  const char *options[] = { "-std=c++17", is_hip ? "-ffp-contract=off" : "--fmad=false",
                            is_hip ? "-O3" : own };
  Compiler compiler;
  TuttiRtcProgram program;

  if (!load (&compiler, is_hip, cuda_major, error))
    return NULL;
  if (compiler.CreateProgram (&program, tutti_kernel_source, "kernel.cu", 0, NULL, NULL) != 0)
    return tutti_fail_null (error, TUTTI_ERROR_SYSTEM, "the GPU's compiler does not start");

  int result = compiler.CompileProgram (program, G_N_ELEMENTS (options), options);
  GBytes *code = result == 0 ? read_output (program, compiler.GetCodeSize, compiler.GetCode) : NULL;
  /* For a GPU that is newer than the compiler, the driver finishes the job. */
  if (result == TUTTI_RTC_INVALID_OPTION && !is_hip) {
    options[2] = "--gpu-architecture=compute_75";
    result = compiler.CompileProgram (program, G_N_ELEMENTS (options), options);
    code =
        result == 0 ? read_output (program, compiler.GetPortableSize, compiler.GetPortable) : NULL;
  }
  if (code == NULL) {
    g_autoptr (GBytes) log = read_output (program, compiler.GetLogSize, compiler.GetLog);
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "the kernels do not compile (%d): %s",
                 result,
                 log != NULL ? (const char *) g_bytes_get_data (log, NULL) : "there is no log");
  }
  compiler.DestroyProgram (&program);
  return code;
}

GBytes *
tutti_kernel_compile_for_cuda (int architecture, int cuda_major, GError **error)
{
  return compile (FALSE, architecture, cuda_major, error);
}

const void *
tutti_kernel_code (const TuttiGpuContext *context, GError **error)
{
  static GMutex mutex;
  static GHashTable *compiled;
  const TuttiDriver *driver = context->driver;
  int major = 0, minor = 0, version = 0;

  if (!driver->is_hip &&
      !(tutti_driver_check (driver->DeviceGetAttribute (&major, TUTTI_CU_MAJOR, context->device),
                            "examine the GPU", error) &&
        tutti_driver_check (driver->DeviceGetAttribute (&minor, TUTTI_CU_MINOR, context->device),
                            "examine the GPU", error) &&
        tutti_driver_check (driver->DriverGetVersion (&version), "examine the driver", error)))
    return NULL;

  /* hipRTC compiles for the current device. */
  const int kind = driver->is_hip ? context->device : 10 * major + minor;
  g_autoptr (GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new (&mutex);
  if (compiled == NULL)
    compiled = g_hash_table_new (NULL, NULL);

  GBytes *code = g_hash_table_lookup (compiled, GINT_TO_POINTER (kind));
  if (code == NULL && (code = compile (driver->is_hip, kind, version / 1000, error)) == NULL)
    return NULL;
  g_hash_table_insert (compiled, GINT_TO_POINTER (kind), code);
  return g_bytes_get_data (code, NULL);
}
