/* Devices, the compiler and modules. The compiler accepts only the source that kernels.cpp was
 * built from, and its code is the name of the architecture. */
#include "exec/gpu/rounds/source.h"
#include "exec/gpu/rounds/table.h"
#include "tests/gpu/double/gpu.h"

#include <string.h>

#define CODE EITHER ("sm_90", "gfx942")

enum { MAX_PUSHED = 8, RTC_INVALID_OPTION = 5, RTC_FAILED };

void *find_kernel (const char *name);
void run_kernel (void *kernel, unsigned n_blocks, const TuttiKernelArguments *arguments,
                 const TuttiKernelTable *table);

_Thread_local int current_device;

EXPORT const char *
RUNTIME (GetErrorString) (int code)
{
  if (code >= CUDA_CAPTURE_UNSUPPORTED)
    return "operation not permitted when stream is capturing";
  return code == 0 ? "no error" : code == CUDA_NO_MEMORY ? "out of memory" : "the double refuses";
}

EXPORT int
RUNTIME (GetLastError) (void)
{
  return 0;
}

EXPORT int
RUNTIME (GetDeviceCount) (int *count)
{
  *count = N_DEVICES;
  return 0;
}

EXPORT int
RUNTIME (GetDevice) (int *device)
{
  *device = current_device;
  return 0;
}

EXPORT int
RUNTIME (SetDevice) (int device)
{
  if (device < 0 || device >= N_DEVICES)
    return CUDA_INVALID_DEVICE;
  current_device = device;
  return 0;
}

EXPORT int
RUNTIME (DeviceSynchronize) (void)
{
  LOCK;
  const int result = check_no_capture ();
  return result != 0 ? result : device_wait (current_device);
}

#ifndef AMD
static char contexts[N_DEVICES];
static _Thread_local int pushed[MAX_PUSHED], n_pushed;

EXPORT int
cuGetErrorString (int code, const char **text)
{
  *text = cudaGetErrorString (code);
  return 0;
}

EXPORT int
cuInit (unsigned flags)
{
  return flags == 0 ? 0 : CUDA_INVALID_VALUE;
}

EXPORT int
cuDriverGetVersion (int *version)
{
  *version = 13000;
  return 0;
}

EXPORT int
cuDeviceGet (int *device, int ordinal)
{
  *device = ordinal;
  return ordinal >= 0 && ordinal < N_DEVICES ? 0 : CUDA_INVALID_DEVICE;
}

EXPORT int
cuDeviceGetAttribute (int *value, int attribute, int device)
{
  *value = attribute == 75 ? 9 : 0;
  return attribute == 75 || attribute == 76 ? 0 : CUDA_INVALID_VALUE;
}

EXPORT int
cuDevicePrimaryCtxRetain (char **context, int device)
{
  *context = &contexts[device];
  return 0;
}

EXPORT int
cuDevicePrimaryCtxRelease_v2 (int device)
{
  return 0;
}

EXPORT int
cuCtxPushCurrent_v2 (const char *context)
{
  if (context == NULL || n_pushed == MAX_PUSHED)
    return CUDA_INVALID_CONTEXT;
  pushed[n_pushed++] = current_device;
  return cudaSetDevice ((int) (context - contexts));
}

EXPORT int
cuCtxPopCurrent_v2 (char **context)
{
  *context = &contexts[current_device];
  return n_pushed > 0 ? cudaSetDevice (pushed[--n_pushed]) : CUDA_INVALID_CONTEXT;
}
#endif

#define COMPILER(name) EITHER (nvrtc##name, hiprtc##name)

EXPORT int
COMPILER (CreateProgram) (char **program, const char *source, const char *name, int n_headers,
                          const char *const *headers, const char *const *names)
{
  *program = g_strdup (source);
  return 0;
}

EXPORT int
COMPILER (DestroyProgram) (char **program)
{
  g_clear_pointer (program, g_free);
  return 0;
}

EXPORT int
COMPILER (CompileProgram) (const char *program, int n_options, const char *const *options)
{
  gboolean is_exact = FALSE, is_for_device = EITHER (FALSE, TRUE);

  for (int i = 0; i < n_options; i++) {
    is_exact |= g_str_equal (options[i], EITHER ("--fmad=false", "-ffp-contract=off"));
    is_for_device |= g_str_equal (options[i], "--gpu-architecture=" CODE);
  }
  return is_exact && is_for_device && g_str_equal (program, tutti_kernel_source) ? 0 : RTC_FAILED;
}

#define OUTPUT(name, text)                                                                         \
  EXPORT int COMPILER (Get##name##Size) (const char *program, size_t *size)                        \
  {                                                                                                \
    *size = sizeof (text);                                                                         \
    return 0;                                                                                      \
  }                                                                                                \
  EXPORT int COMPILER (Get##name) (const char *program, char *output)                              \
  {                                                                                                \
    memcpy (output, text, sizeof (text));                                                          \
    return 0;                                                                                      \
  }

OUTPUT (ProgramLog, "the double was built from another source, or with other options")
#ifdef AMD
OUTPUT (Code, CODE)
#else
OUTPUT (CUBIN, CODE)
OUTPUT (PTX, "ptx")
#endif

typedef struct {
  int device;
  void *kernel;
} Function;

typedef struct {
  int device;
  GSList *functions;
} Module;

EXPORT int
EITHER (cuModuleLoadData, hipModuleLoadData) (Module **module, const char *code)
{
  LOCK;
  const int result = g_str_equal (code, CODE) ? check_no_capture () : CUDA_INVALID_IMAGE;

  if (result == 0)
    *module = g_memdup2 (&(Module){ current_device, NULL }, sizeof (Module));
  return result;
}

EXPORT int
EITHER (cuModuleUnload, hipModuleUnload) (Module *module)
{
  g_slist_free_full (module->functions, g_free);
  g_free (module);
  return 0;
}

EXPORT int
EITHER (cuModuleGetFunction, hipModuleGetFunction) (Function **function, Module *module,
                                                    const char *name)
{
  *function = g_memdup2 (&(Function){ module->device, find_kernel (name) }, sizeof (Function));
  module->functions = g_slist_prepend (module->functions, *function);
  return (*function)->kernel != NULL ? 0 : CUDA_NOT_FOUND;
}

typedef struct {
  void *kernel;
  unsigned n_blocks;
  TuttiKernelArguments arguments;
  TuttiKernelTable table;
} KernelLaunch;

G_STATIC_ASSERT (sizeof (TuttiKernelArguments) + sizeof (TuttiKernelTable) <= 4096);

static Outcome
run_launch (const void *data, void **state)
{
  const KernelLaunch *launch = data;

  run_kernel (launch->kernel, launch->n_blocks, &launch->arguments, &launch->table);
  return DONE;
}

static unsigned n_launches;

EXPORT int
EITHER (cuLaunchKernel, hipModuleLaunchKernel) (const Function *function, unsigned blocks_x,
                                                unsigned blocks_y, unsigned blocks_z,
                                                unsigned threads_x, unsigned threads_y,
                                                unsigned threads_z, unsigned shared_bytes,
                                                void *stream, void **parameters, void **extra)
{
  LOCK;

  if (function->device != current_device)
    return CUDA_INVALID_HANDLE;
  if (blocks_x == 0 || threads_x != TUTTI_KERNEL_THREADS ||
      blocks_y * blocks_z * threads_y * threads_z != 1)
    return CUDA_INVALID_VALUE;

  KernelLaunch launch = { function->kernel, blocks_x, *(TuttiKernelArguments *) parameters[0],
                          *(TuttiKernelTable *) parameters[1] };
  /* A buffer that is not this device's becomes NULL, and faults if it is used. */
  for (int i = 0; i < TUTTI_KERNEL_BUFFERS; i++)
    launch.arguments.buffers[i] = device_bytes (launch.arguments.buffers[i], 0, current_device);
  n_launches++;
  return streams_add (&stream, 1, current_device,
                      (Action){ run_launch, g_bytes_new (&launch, sizeof launch), NULL });
}

/* Counts those of kernels, in this process. */
EXPORT unsigned
double_n_launches (void)
{
  LOCK;
  return n_launches;
}
