/* The engine would crash on a GPU's memory. Only the driver can tell that from the host's, so it is
 * asked in programs that have loaded it, and costs all others nothing. */
#include "exec/api/hccl/private.h"

#include <dlfcn.h>

/* Of CUpointer_attribute and CUmemorytype. */
enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_MEMORY = 2 };

TuttiPointerQuery _Atomic tutti_pointer_query;

void
tutti_hccl_find_gpu_driver (void)
{
  void *driver =
      tutti_pointer_query == NULL ? dlopen ("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;

  if (driver != NULL)
    tutti_pointer_query = (TuttiPointerQuery) dlsym (driver, "cuPointerGetAttribute");
}

static gboolean
is_on_gpu (const void *buffer)
{
  unsigned type = 0, is_managed = 0;

  return buffer != NULL && tutti_pointer_query (&type, MEMORY_TYPE, buffer) == 0 &&
         type == DEVICE_MEMORY && tutti_pointer_query (&is_managed, IS_MANAGED, buffer) == 0 &&
         !is_managed;
}

HcclResult
tutti_hccl_refuse_gpu_memory (const char *call, const void *input, const void *output)
{
  if (is_on_gpu (input) || is_on_gpu (output))
    return tutti_reject (HCCL_E_PTR,
                         "%s: a buffer is in a GPU's memory, and libhccl works on the host's; "
                         "use tutti/gpu.h",
                         call);
  return HCCL_SUCCESS;
}
