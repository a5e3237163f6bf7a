/* A program gets addresses that fault. The bytes lie elsewhere, before a page that faults too. */
#include "tests/gpu/double/gpu.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HOST = -1, ALIGNMENT = 256, POISONED_BYTES = 1 << 16 };
enum { HOST_TO_HOST, TO_DEVICE, TO_HOST, ON_DEVICE, INFERRED };

typedef struct {
  char *address, *bytes, *mapping;
  size_t size, mapped;
  int device; /* HOST for memory that both the host and all GPUs may use */
} Allocation;

static GSList *allocations;
static size_t bytes_in_use;

static Allocation *
find (const void *address)
{
  for (const GSList *each = allocations; each != NULL; each = each->next) {
    Allocation *allocation = each->data;
    if ((uintptr_t) address - (uintptr_t) allocation->address <= allocation->size)
      return allocation;
  }
  return NULL;
}

char *
device_bytes (const void *address, size_t bytes, int device)
{
  const Allocation *allocation = find (address);

  if (allocation == NULL || (allocation->device != device && allocation->device != HOST))
    return NULL;

  const size_t offset = (const char *) address - allocation->address;
  return bytes <= allocation->size - offset ? allocation->bytes + offset : NULL;
}

static int
allocate (void **memory, size_t size, int device)
{
  LOCK;
  const size_t page = sysconf (_SC_PAGESIZE), span = (size + page - 1) / page * page;
  const int result = check_no_capture ();

  *memory = NULL;
  if (result != 0 || size == 0)
    return result;

  Allocation allocation = { .size = size, .mapped = 2 * (span + page), .device = device };
  allocation.mapping =
      mmap (NULL, allocation.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (allocation.mapping == MAP_FAILED)
    return CUDA_NO_MEMORY;
  mprotect (allocation.mapping, span, PROT_READ | PROT_WRITE);
  allocation.bytes = allocation.mapping + (span - size) / ALIGNMENT * ALIGNMENT;
  *memory = allocation.address = allocation.bytes + (device == HOST ? 0 : span + page);
  memset (allocation.bytes, 0xcd, MIN (size, POISONED_BYTES));
  allocations = g_slist_prepend (allocations, g_memdup2 (&allocation, sizeof allocation));
  bytes_in_use += size;
  return 0;
}

EXPORT int
RUNTIME (Malloc) (void **memory, size_t bytes)
{
  return allocate (memory, bytes, current_device);
}

EXPORT int
RUNTIME (MallocManaged) (void **memory, size_t bytes, unsigned flags)
{
  return allocate (memory, bytes, HOST);
}

EXPORT int
RUNTIME (MallocHost) (void **memory, size_t bytes)
{
  return allocate (memory, bytes, HOST);
}

EXPORT int
RUNTIME (Free) (void *memory)
{
  LOCK;
  Allocation *allocation = find (memory);

  if (allocation == NULL || allocation->address != memory)
    return memory == NULL ? 0 : CUDA_INVALID_VALUE;

  int result = check_no_capture ();
  if (result != 0 || (result = device_wait (allocation->device == HOST ? current_device
                                                                       : allocation->device)) != 0)
    return result;
  allocations = g_slist_remove (allocations, allocation);
  bytes_in_use -= allocation->size;
  munmap (allocation->mapping, allocation->mapped);
  g_free (allocation);
  return 0;
}

EXPORT int
RUNTIME (FreeHost) (void *memory)
{
  return RUNTIME (Free) (memory);
}

#ifdef AMD
typedef struct {
  uint32_t size, type;
  void *unused[4];
  uint64_t owner;
} HsaPointerInfo;

enum { CPU_AGENT = 1, GPU_AGENT };

EXPORT int
hsa_amd_pointer_info (const void *address, HsaPointerInfo *info, void *allocate, uint32_t *n_agents,
                      void *agents)
{
  LOCK;
  const Allocation *allocation = find (address);

  info->type = allocation != NULL;
  if (allocation != NULL)
    info->owner = allocation->device == HOST ? CPU_AGENT : GPU_AGENT;
  return 0;
}

/* Knows only the kind of device (17). */
EXPORT int
hsa_agent_get_info (uint64_t agent, int attribute, unsigned *value)
{
  *value = agent == GPU_AGENT;
  return attribute != 17 || (agent != CPU_AGENT && agent != GPU_AGENT);
}
#else
/* Knows the type of the memory (2), and whether it is managed (8). */
EXPORT int
cuPointerGetAttribute (unsigned *value, int attribute, const void *address)
{
  LOCK;
  const Allocation *allocation = find (address);

  if (allocation == NULL || (attribute != 2 && attribute != 8))
    return CUDA_INVALID_VALUE;
  *value = attribute == 2 ? 2 : allocation->device == HOST;
  return 0;
}
#endif

EXPORT size_t
double_bytes_in_use (void)
{
  LOCK;
  return bytes_in_use;
}

typedef struct {
  char *target;
  const char *source; /* NULL fills the target with @value */
  size_t bytes;
  int value;
  char staged[]; /* a source in the host's ordinary memory is read at the call */
} Copy;

static Outcome
run_copy (const void *data, void **state)
{
  const Copy *copy = data;

  if (copy->source != NULL)
    memmove (copy->target, copy->source, copy->bytes);
  else
    memset (copy->target, copy->value, copy->bytes);
  return DONE;
}

/* Returns: where the bytes are, or NULL if they are not on the side that the caller says. */
static char *
locate (const void *address, size_t bytes, int direction, int device_direction)
{
  const Allocation *allocation = find (address);
  const gboolean on_device = direction == device_direction || direction == ON_DEVICE;

  if (allocation == NULL)
    return on_device ? NULL : (char *) address;
  if (allocation->device != HOST && !on_device && direction != INFERRED)
    return NULL;
  return device_bytes (address, bytes, allocation->device);
}

static int
queue_copy (Copy *copy, size_t staged, void *stream)
{
  const Action action = { run_copy, g_bytes_new_take (copy, sizeof *copy + staged), NULL };

  return streams_add (&stream, 1, MAX (stream_device (stream, current_device), 0), action);
}

static int
copy_on (void *target, const void *source, size_t bytes, int direction, void *stream,
         gboolean waits)
{
  LOCK;
  const Copy located = { locate (target, bytes, direction, TO_DEVICE),
                         locate (source, bytes, direction, TO_HOST), bytes, 0 };
  const size_t staged = find (source) == NULL ? bytes : 0;
  int result = waits ? check_no_capture () : 0;

  if (bytes == 0 || result != 0)
    return result;
  if (located.target == NULL || located.source == NULL)
    return CUDA_INVALID_VALUE;

  Copy *copy = g_malloc (sizeof *copy + staged);
  *copy = located;
  if (staged > 0)
    copy->source = memcpy (copy->staged, source, staged);
  result = queue_copy (copy, staged, stream);
  return result == 0 && (waits || find (target) == NULL) ? stream_wait (stream) : result;
}

EXPORT int
RUNTIME (Memcpy) (void *target, const void *source, size_t bytes, int direction)
{
  return copy_on (target, source, bytes, direction, NULL, TRUE);
}

EXPORT int
RUNTIME (MemcpyAsync) (void *target, const void *source, size_t bytes, int direction, void *stream)
{
  return copy_on (target, source, bytes, direction, stream, FALSE);
}

EXPORT int
EITHER (cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync) (void *target, const void *source, size_t bytes,
                                                   void *stream)
{
  return copy_on (target, source, bytes, TO_DEVICE, stream, FALSE);
}

EXPORT int
EITHER (cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync) (void *target, const void *source, size_t bytes,
                                                   void *stream)
{
  return copy_on (target, source, bytes, TO_HOST, stream, FALSE);
}

EXPORT int
RUNTIME (MemsetAsync) (void *target, int value, size_t bytes, void *stream)
{
  LOCK;
  const Copy fill = { locate (target, bytes, ON_DEVICE, ON_DEVICE), NULL, bytes, value };

  if (fill.target == NULL)
    return bytes == 0 ? 0 : CUDA_INVALID_VALUE;
  return queue_copy (g_memdup2 (&fill, sizeof fill), 0, stream);
}

EXPORT int
RUNTIME (Memset) (void *target, int value, size_t bytes)
{
  return RUNTIME (MemsetAsync) (target, value, bytes, NULL);
}

DRIVER_ALIAS (cuMemAlloc_v2, cudaMalloc)
DRIVER_ALIAS (cuMemFree_v2, cudaFree)
