/* ACL's plain allocations, copies and fills. */
#include "exec/api/acl/acl.h"
#include "exec/memory/heap.h"
#include "exec/os/machine.h"

#include <stdlib.h>
#include <unistd.h>

#define HOST_ALIGNMENT 64

typedef struct {
  TuttiWork work;
  void *target;
  const void *source;
  int value;
  size_t bytes;
} Copy;

/* The addresses that have been given out. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *on_device, *on_host;

static void
remember (GHashTable **starts, void *start)
{
  TUTTI_HOLD (&lock);

  if (*starts == NULL)
    *starts = g_hash_table_new (NULL, NULL);
  g_hash_table_add (*starts, start);
}

/* Returns: whether @start was there. */
static gboolean
forget (GHashTable *const *starts, void *start)
{
  TUTTI_HOLD (&lock);

  return *starts != NULL && g_hash_table_remove (*starts, start);
}

aclError
aclrtMalloc (void **devPtr, size_t size, aclrtMemMallocPolicy policy G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;

  TUTTI_REQUIRE (devPtr, ACL_ERROR_INVALID_PARAM);
  TUTTI_REJECT_IF (size == 0, ACL_ERROR_INVALID_PARAM, "the size is 0");
  TUTTI_TRY (tutti_acl_check_device (__func__));
  if ((*devPtr = tutti_heap_alloc (size, &error)) == NULL)
    return tutti_reject (ACL_ERROR_RT_MEMORY_ALLOCATION, "%s: %s", __func__, error->message);
  remember (&on_device, *devPtr);
  return ACL_SUCCESS;
}

aclError
aclrtFree (void *devPtr)
{
  TUTTI_REQUIRE (devPtr, ACL_ERROR_INVALID_PARAM);

  TUTTI_REJECT_IF (!forget (&on_device, devPtr), ACL_ERROR_RT_PARAM_INVALID,
                   "%p is not from aclrtMalloc, or is freed", devPtr);
  tutti_heap_free (devPtr);
  return ACL_SUCCESS;
}

aclError
aclrtGetMemInfo (aclrtMemAttr attr G_GNUC_UNUSED, size_t *free, size_t *total)
{
  TUTTI_REQUIRE (free, ACL_ERROR_INVALID_PARAM);
  TUTTI_REQUIRE (total, ACL_ERROR_INVALID_PARAM);
  TUTTI_TRY (tutti_acl_check_device (__func__));

  const uint64_t available = tutti_machine_free_memory ();
  *total = (size_t) sysconf (_SC_PHYS_PAGES) * (size_t) sysconf (_SC_PAGESIZE);
  *free = MIN (available, *total);
  return ACL_SUCCESS;
}

aclError
aclrtMallocHost (void **hostPtr, size_t size)
{
  TUTTI_REQUIRE (hostPtr, ACL_ERROR_INVALID_PARAM);
  TUTTI_REJECT_IF (size == 0, ACL_ERROR_INVALID_PARAM, "the size is 0");
  TUTTI_REJECT_IF (size > TUTTI_MAX_BYTES || posix_memalign (hostPtr, HOST_ALIGNMENT, size) != 0,
                   ACL_ERROR_RT_MEMORY_ALLOCATION, "no room for %zu bytes", size);
  memset (*hostPtr, 0, size);
  remember (&on_host, *hostPtr);
  return ACL_SUCCESS;
}

aclError
aclrtFreeHost (void *hostPtr)
{
  TUTTI_REQUIRE (hostPtr, ACL_ERROR_INVALID_PARAM);
  TUTTI_REJECT_IF (!forget (&on_host, hostPtr), ACL_ERROR_RT_PARAM_INVALID,
                   "%p is not from aclrtMallocHost, or is freed", hostPtr);
  free (hostPtr);
  return ACL_SUCCESS;
}

static gboolean
copy_advance (TuttiWork *work, GError **error G_GNUC_UNUSED)
{
  const Copy *copy = (Copy *) work;

  if (copy->source != NULL)
    memmove (copy->target, copy->source, copy->bytes);
  else
    memset (copy->target, copy->value, copy->bytes);
  return TRUE;
}

static void
copy_release (TuttiWork *work)
{
  g_free (work);
}

/* Copies @bytes from @source, or for NULL fills them with @value. */
static void
submit_copy (TuttiStream *stream, void *target, const void *source, int value, size_t bytes)
{
  static const TuttiWorkKind kind = { copy_advance, NULL, copy_release };
  const Copy copy = { { .kind = &kind }, target, source, value, bytes };
  TUTTI_LOCK_DEVICE (stream->device);

  if (bytes > 0)
    tutti_stream_submit (stream, g_memdup2 (&copy, sizeof copy));
}

static aclError
check_fill (const char *call, const void *target, size_t room, size_t count)
{
  if (target == NULL && count > 0)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: the destination is NULL", call);
  if (count > room)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: %zu bytes do not fit in %zu", call, count,
                         room);
  return ACL_SUCCESS;
}

static aclError
check_copy (const char *call, const void *target, size_t room, const void *source, size_t count,
            aclrtMemcpyKind kind)
{
  if (source == NULL && count > 0)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: the source is NULL", call);
  if ((unsigned) kind > ACL_MEMCPY_DEFAULT)
    return tutti_reject (ACL_ERROR_INVALID_PARAM, "%s: %d is no kind of copy", call, kind);
  return check_fill (call, target, room, count);
}

aclError
aclrtMemcpy (void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
{
  TUTTI_TRY (check_copy (__func__, dst, destMax, src, count, kind));
  if (count > 0)
    memmove (dst, src, count);
  return ACL_SUCCESS;
}

aclError
aclrtMemcpyAsync (void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind,
                  aclrtStream stream)
{
  TUTTI_TRY (check_copy (__func__, dst, destMax, src, count, kind));
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);
  submit_copy (own, dst, src, 0, count);
  return ACL_SUCCESS;
}

aclError
aclrtMemset (void *devPtr, size_t maxCount, int32_t value, size_t count)
{
  TUTTI_TRY (check_fill (__func__, devPtr, maxCount, count));
  if (count > 0)
    memset (devPtr, value, count);
  return ACL_SUCCESS;
}

aclError
aclrtMemsetAsync (void *devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream)
{
  TUTTI_TRY (check_fill (__func__, devPtr, maxCount, count));
  TuttiStream *own = TUTTI_REQUIRE_STREAM (stream);
  submit_copy (own, devPtr, NULL, value, count);
  return ACL_SUCCESS;
}
