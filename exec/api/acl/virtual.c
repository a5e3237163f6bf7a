/* ACL's virtual memory: reserved addresses, physical blocks, and mappings of the one to the other.
 */
#include "exec/api/acl/acl.h"
#include "exec/api/common/extent.h"
#include "exec/memory/heap.h"

#include <sys/mman.h>
#include <unistd.h>

/* That of Ascend's huge pages, which programs take for granted. */
#define RECOMMENDED_GRANULARITY ((size_t) 2 << 20)

typedef struct {
  TuttiHandle handle;
  TuttiPages *pages;
  size_t bytes;
} Block;

static TuttiHandleKind block_kind = { .size = sizeof (Block) };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *reservations, *mappings; /* a mapping's tag is its block */

static size_t
page_size (void)
{
  return sysconf (_SC_PAGESIZE);
}

static size_t
whole_pages (size_t bytes)
{
  return (bytes + page_size () - 1) / page_size () * page_size ();
}

static aclError
check_size (const char *call, size_t size)
{
  if (size == 0 || size > TUTTI_MAX_BYTES)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: the size must be from 1 byte to 1 PiB",
                         call);
  return ACL_SUCCESS;
}

aclError
aclrtMemGetAllocationGranularity (aclrtPhysicalMemProp *prop, aclrtMemGranularityOptions option,
                                  size_t *granularity)
{
  TUTTI_REQUIRE (prop, ACL_ERROR_INVALID_PARAM);
  TUTTI_REQUIRE (granularity, ACL_ERROR_INVALID_PARAM);
  TUTTI_REJECT_IF ((unsigned) option > ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
                   ACL_ERROR_INVALID_PARAM, "%d is no option", option);
  *granularity =
      option == ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM ? page_size () : RECOMMENDED_GRANULARITY;
  return ACL_SUCCESS;
}

/* Takes more than is asked for, and gives back both ends. */
static char *
reserve_aligned (void *hint, size_t bytes, size_t alignment)
{
  char *start =
      mmap (hint, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

  if (start == MAP_FAILED)
    return NULL;

  const size_t skipped = -(uintptr_t) start % alignment;
  if (skipped > 0)
    munmap (start, skipped);
  munmap (start + skipped + bytes, alignment - skipped);
  return start + skipped;
}

/* The flags choose a page size, which is the system's business here. */
aclError
aclrtReserveMemAddress (void **virPtr, size_t size, size_t alignment, void *expectPtr,
                        uint64_t flags G_GNUC_UNUSED)
{
  TUTTI_REQUIRE (virPtr, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (check_size (__func__, size));
  TUTTI_REJECT_IF ((alignment & (alignment - 1)) != 0 || alignment > TUTTI_MAX_BYTES,
                   ACL_ERROR_INVALID_PARAM, "the alignment is no power of 2");
  *virPtr =
      reserve_aligned (expectPtr, whole_pages (size), MAX (alignment, RECOMMENDED_GRANULARITY));
  TUTTI_REJECT_IF (*virPtr == NULL, ACL_ERROR_RT_MEMORY_ALLOCATION, "no room for %zu bytes", size);

  TUTTI_HOLD (&lock);
  tutti_extents_add (&reservations, (TuttiExtent){ *virPtr, whole_pages (size), NULL });
  return ACL_SUCCESS;
}

aclError
aclrtReleaseMemAddress (void *virPtr)
{
  TUTTI_HOLD (&lock);
  TuttiExtent *reservation = tutti_extents_starting (reservations, virPtr);

  TUTTI_REJECT_IF (reservation == NULL, ACL_ERROR_INVALID_PARAM, "%p starts no reservation",
                   virPtr);
  TUTTI_REJECT_IF (tutti_extents_overlapping (mappings, virPtr, reservation->bytes) != NULL,
                   ACL_ERROR_RT_PARAM_INVALID, "memory is still mapped there");
  munmap (virPtr, reservation->bytes);
  tutti_extents_remove (&reservations, reservation);
  return ACL_SUCCESS;
}

aclError
aclrtMallocPhysical (aclrtDrvMemHandle *handle, size_t size, const aclrtPhysicalMemProp *prop,
                     uint64_t flags)
{
  g_autoptr (GError) error = NULL;

  TUTTI_REQUIRE (handle, ACL_ERROR_INVALID_PARAM);
  TUTTI_REQUIRE (prop, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (check_size (__func__, size));
  TUTTI_REJECT_IF (flags != 0, ACL_ERROR_INVALID_PARAM, "the flags must be 0");

  TuttiPages *pages = tutti_pages_new (size, &error);
  TUTTI_REJECT_IF (pages == NULL, ACL_ERROR_RT_MEMORY_ALLOCATION, "%s", error->message);

  Block *block = *handle = tutti_handle_new (&block_kind);
  block->pages = pages;
  block->bytes = whole_pages (size);
  return ACL_SUCCESS;
}

/* Its pages last until they are unmapped. */
aclError
aclrtFreePhysical (aclrtDrvMemHandle handle)
{
  TUTTI_HOLD (&lock);
  Block *block = tutti_handle_check (handle, &block_kind);

  TUTTI_REJECT_IF (block == NULL, ACL_ERROR_INVALID_PARAM, "no such block");
  tutti_pages_release (block->pages);
  tutti_handle_free (&block->handle);
  return ACL_SUCCESS;
}

aclError
aclrtMapMem (void *virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags)
{
  TUTTI_HOLD (&lock);
  const Block *block = tutti_handle_check (handle, &block_kind);
  g_autoptr (GError) error = NULL;

  TUTTI_REJECT_IF (block == NULL || offset != 0 || flags != 0 || size == 0 || size > block->bytes,
                   ACL_ERROR_INVALID_PARAM,
                   "needs a block of at least the size, and 0 as offset and flags");
  TUTTI_REJECT_IF ((uintptr_t) virPtr % page_size () != 0 ||
                       tutti_extents_holding (reservations, virPtr, size) == NULL ||
                       tutti_extents_overlapping (mappings, virPtr, size) != NULL,
                   ACL_ERROR_INVALID_PARAM,
                   "%p must start a page of reserved addresses where nothing is mapped", virPtr);
  TUTTI_REJECT_IF (tutti_pages_map (block->pages, virPtr, whole_pages (size), &error) == NULL,
                   ACL_ERROR_RT_MEMORY_ALLOCATION, "%s", error->message);
  tutti_extents_add (&mappings, (TuttiExtent){ virPtr, whole_pages (size), block });
  return ACL_SUCCESS;
}

aclError
aclrtUnmapMem (void *virPtr)
{
  TUTTI_HOLD (&lock);
  TuttiExtent *mapping = tutti_extents_starting (mappings, virPtr);

  TUTTI_REJECT_IF (mapping == NULL, ACL_ERROR_INVALID_PARAM, "%p starts no mapping", virPtr);
  tutti_pages_unmap (virPtr);
  tutti_extents_remove (&mappings, mapping);
  return ACL_SUCCESS;
}

gboolean
tutti_acl_is_reserved (const void *start, size_t bytes)
{
  TUTTI_HOLD (&lock);

  return tutti_extents_holding (reservations, start, bytes) != NULL;
}

const void *
tutti_acl_block_at (const void *start, size_t bytes)
{
  TUTTI_HOLD (&lock);
  const TuttiExtent *mapping = tutti_extents_holding (mappings, start, bytes);

  return mapping != NULL ? mapping->tag : NULL;
}
