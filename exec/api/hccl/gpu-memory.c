/* The engine would crash on a GPU's memory. Only the driver can tell that from the host's, so it is
 * asked in programs that have loaded it. For AMD that is HSA, which lies under HIP: a question to
 * HIP would start it, and could leave an error for the program to find. */
#include "exec/api/hccl/private.h"

#include <dlfcn.h>
#include <link.h>

enum { CU_MEMORY_TYPE = 2, CU_IS_MANAGED = 8, CU_DEVICE_MEMORY = 2 };
enum { HSA_UNKNOWN_MEMORY = 0, HSA_LOCKED_MEMORY = 2, HSA_AGENT_DEVICE = 17, HSA_GPU = 1 };

/* The start of hsa_amd_pointer_info_t. */
typedef struct {
  uint32_t size, type;
  void *agent_base, *host_base;
  size_t bytes;
  void *user_data;
  uint64_t owner;
} HsaPointerInfo;

static int (*_Atomic cuda_pointer_attribute) (void *value, int attribute, const void *pointer);
static int (*_Atomic hsa_pointer_info) (const void *pointer, HsaPointerInfo *info, void *allocate,
                                        uint32_t *n_agents, void *agents);
static int (*_Atomic hsa_agent_info) (uint64_t agent, int attribute, void *value);

static void *
find_if_loaded (const char *file, const char *function)
{
  void *library = dlopen (file, RTLD_LAZY | RTLD_NOLOAD);

  return library != NULL ? dlsym (library, function) : NULL;
}

static int
count_loads (struct dl_phdr_info *object, size_t size G_GNUC_UNUSED, void *n_loads)
{
  *(uint64_t *) n_loads = object->dlpi_adds;
  return TRUE;
}

/* CUDA loads its driver only at its first call, which may be long after ours. */
static void
find_drivers (void)
{
  static _Atomic uint64_t n_searched;
  uint64_t n_loads = 0;

  dl_iterate_phdr (count_loads, &n_loads);
  if (n_loads == n_searched)
    return;
  if (cuda_pointer_attribute == NULL)
    cuda_pointer_attribute = find_if_loaded ("libcuda.so.1", "cuPointerGetAttribute");
  if (hsa_pointer_info == NULL) {
    hsa_agent_info = find_if_loaded ("libhsa-runtime64.so.1", "hsa_agent_get_info");
    hsa_pointer_info = find_if_loaded ("libhsa-runtime64.so.1", "hsa_amd_pointer_info");
  }
  n_searched = n_loads;
}

static gboolean
is_nvidias (const void *buffer)
{
  unsigned type = 0, is_managed = 0;

  return cuda_pointer_attribute != NULL &&
         cuda_pointer_attribute (&type, CU_MEMORY_TYPE, buffer) == 0 && type == CU_DEVICE_MEMORY &&
         cuda_pointer_attribute (&is_managed, CU_IS_MANAGED, buffer) == 0 && !is_managed;
}

static gboolean
is_amds (const void *buffer)
{
  HsaPointerInfo info = { .size = sizeof info };
  unsigned device = 0;

  return hsa_pointer_info != NULL && hsa_agent_info != NULL &&
         hsa_pointer_info (buffer, &info, NULL, NULL, NULL) == 0 &&
         info.type != HSA_UNKNOWN_MEMORY && info.type != HSA_LOCKED_MEMORY &&
         hsa_agent_info (info.owner, HSA_AGENT_DEVICE, &device) == 0 && device == HSA_GPU;
}

static gboolean
is_on_gpu (const void *buffer)
{
  return buffer != NULL && (is_nvidias (buffer) || is_amds (buffer));
}

static G_GNUC_NO_INLINE HcclResult
ask_drivers (const char *call, const void *input, const void *output)
{
  find_drivers ();
  if (is_on_gpu (input) || is_on_gpu (output))
    return tutti_reject (HCCL_E_PTR,
                         "%s: a buffer is in a GPU's memory, and libhccl works on the host's; "
                         "use tutti/gpu.h",
                         call);
  return HCCL_SUCCESS;
}

/* Looking for drivers takes the loader's lock. Buffers that came last time too are older than any
 * driver that has been loaded since. */
HcclResult
tutti_hccl_check_memory (const char *call, const void *input, const void *output)
{
  static _Thread_local const void *last[2] __attribute__ ((tls_model ("initial-exec")));
  const gboolean has_driver = cuda_pointer_attribute != NULL || hsa_pointer_info != NULL;

  if ((input == NULL && output == NULL) || (!has_driver && input == last[0] && output == last[1]))
    return HCCL_SUCCESS;
  last[0] = input;
  last[1] = output;
  return ask_drivers (call, input, output);
}
