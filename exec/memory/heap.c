#include "exec/memory/heap.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/core/intervals.h"
#include "exec/memory/memory.h"
#include "exec/memory/regions.h"
#include "exec/os/lock.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct TuttiPages {
  uint64_t offset, bytes;
  uint32_t file_number;
  int n_users;
};

typedef struct {
  char *start;
  size_t bytes;
  TuttiPages *pages;
} View;

static struct {
  pthread_mutex_t lock;
  int fd;
  uint32_t number;
  size_t n_pages;
  TuttiIntervals taken;
  GTree *views; /* a set of View */
} heap = { .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1, .number = 1 };

static void
close_file (void)
{
  tutti_close (&heap.fd);
  tutti_intervals_clear (&heap.taken);
  heap.n_pages = 0;
  heap.number++;
}

/* The file stays the parent's. A child that freed or allocated in it would spoil its data. */
TUTTI_DEFINE_FORK_GUARD (&heap.lock, close_file)

static int
compare_views (gconstpointer a, gconstpointer b)
{
  return TUTTI_COMPARE ((uintptr_t) ((const View *) a)->start,
                        (uintptr_t) ((const View *) b)->start);
}

static int
compare_with_address (gconstpointer key, gconstpointer address)
{
  const View *view = key;

  if ((uintptr_t) address < (uintptr_t) view->start)
    return -1;
  return (uintptr_t) address - (uintptr_t) view->start >= view->bytes;
}

static View *
view_at (const void *address)
{
  return heap.views != NULL ? g_tree_search (heap.views, compare_with_address, address) : NULL;
}

/* The lowest gap keeps the file, and so the peers' mappings, short. */
static uint64_t
find_gap (uint64_t bytes)
{
  uint64_t start = 0, end;

  while (tutti_intervals_get (&heap.taken, start, &end) != 0 || end - start < bytes)
    start = end;
  return start;
}

TuttiPages *
tutti_pages_new (size_t bytes, GError **error)
{
  const size_t page = sysconf (_SC_PAGESIZE);

  if (bytes / page >= (size_t) sysconf (_SC_PHYS_PAGES))
    return tutti_fail_null (error, TUTTI_ERROR_SYSTEM, "%zu bytes are more than this machine has",
                            bytes);

  bytes = (MAX (bytes, 1) + page - 1) / page * page;

  TUTTI_HOLD (&heap.lock);
  const uint64_t offset = find_gap (bytes);
  if (heap.views == NULL)
    heap.views = g_tree_new (compare_views);
  if (!tutti_memory_reserve (&heap.fd, offset, bytes, error)) {
    if (heap.n_pages == 0)
      close_file ();
    return NULL;
  }
  tutti_intervals_set (&heap.taken, offset, offset + bytes, 1);
  heap.n_pages++;
  return g_memdup2 (&(TuttiPages){ offset, bytes, heap.number, 1 }, sizeof (TuttiPages));
}

static void
drop_user (TuttiPages *pages)
{
  if (--pages->n_users > 0)
    return;
  if (pages->file_number == heap.number) {
    fallocate (heap.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t) pages->offset,
               (off_t) pages->bytes);
    tutti_intervals_set (&heap.taken, pages->offset, pages->offset + pages->bytes, 0);
    if (--heap.n_pages == 0)
      close_file ();
  }
  g_free (pages);
}

void
tutti_pages_release (TuttiPages *pages)
{
  TUTTI_HOLD (&heap.lock);

  drop_user (pages);
}

static void *
add_view (TuttiPages *pages, void *address, size_t bytes, GError **error)
{
  TUTTI_HOLD (&heap.lock);
  const int flags = MAP_SHARED | MAP_POPULATE | (address != NULL ? MAP_FIXED : 0);
  void *start = MAP_FAILED;

  errno = EINVAL;
  if (bytes <= pages->bytes && pages->file_number == heap.number)
    start = mmap (address, bytes, PROT_READ | PROT_WRITE, flags, heap.fd, (off_t) pages->offset);
  if (start == MAP_FAILED) {
    tutti_fail_errno (error, "map shared memory");
    return NULL;
  }

  View *view = g_memdup2 (&(View){ start, bytes, pages }, sizeof (View));
  g_tree_insert (heap.views, view, view);
  pages->n_users++;
  return start;
}

void *
tutti_pages_map (TuttiPages *pages, void *address, size_t bytes, GError **error)
{
  void *start = add_view (pages, address, bytes, error);

  if (start != NULL)
    tutti_region_add (start, bytes);
  return start;
}

void *
tutti_heap_alloc (size_t bytes, GError **error)
{
  TuttiPages *pages = tutti_pages_new (bytes, error);

  if (pages == NULL)
    return NULL;

  void *start = tutti_pages_map (pages, NULL, pages->bytes, error);
  tutti_pages_release (pages);
  return start;
}

static gboolean
remove_view (void *start, gboolean keeps_addresses)
{
  TuttiHeapPlace place;

  tutti_region_remove (start, tutti_heap_locate (start, &place));

  TUTTI_HOLD (&heap.lock);
  View *view = view_at (start);

  if (view == NULL || view->start != start)
    return FALSE;
  if (!keeps_addresses ||
      mmap (start, view->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE,
            -1, 0) == MAP_FAILED)
    munmap (start, view->bytes);
  g_tree_remove (heap.views, view);
  drop_user (view->pages);
  g_free (view);
  return TRUE;
}

gboolean
tutti_heap_free (void *start)
{
  return remove_view (start, FALSE);
}

gboolean
tutti_pages_unmap (void *start)
{
  return remove_view (start, TRUE);
}

size_t
tutti_heap_locate (const void *start, TuttiHeapPlace *place)
{
  TUTTI_HOLD (&heap.lock);
  const View *view = view_at (start);

  if (view == NULL || view->pages->file_number != heap.number)
    return 0;

  const size_t skipped = (const char *) start - view->start;
  *place = (TuttiHeapPlace){ heap.fd, heap.number, view->pages->offset + skipped };
  return view->bytes - skipped;
}
