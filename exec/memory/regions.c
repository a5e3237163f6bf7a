#include "exec/memory/regions.h"

#include "exec/os/lock.h"

#include <stdint.h>

typedef struct {
  const TuttiRegistrar *registrar;
  void *made; /* NULL is a failure, which is not tried again */
} Registration;

typedef struct {
  char *start;
  size_t bytes;
  unsigned n_additions;
  GArray *registrations;
} Region;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GTree *regions; /* by start, then by size */
static size_t longest;

static int
compare_regions (const void *a, const void *b)
{
  const Region *left = a, *right = b;

  if (left->start != right->start)
    return (uintptr_t) left->start < (uintptr_t) right->start ? -1 : 1;
  return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

static void
undo (void *data)
{
  const Registration *registration = data;

  if (registration->made != NULL)
    registration->registrar->undo (registration->made);
}

static gboolean
disown (void *key, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
  const GArray *registrations = ((Region *) key)->registrations;

  for (guint i = 0; i < registrations->len; i++)
    g_array_index (registrations, Registration, i).made = NULL;
  return FALSE;
}

/* A child shares its parent's devices, and must not undo its registrations. */
static void
disown_all (void)
{
  if (regions != NULL)
    g_tree_foreach (regions, disown, NULL);
}

TUTTI_DEFINE_FORK_GUARD (&lock, disown_all)

void
tutti_region_add (void *start, size_t bytes)
{
  TUTTI_HOLD (&lock);
  const Region wanted = { .start = start, .bytes = bytes };

  if (regions == NULL)
    regions = g_tree_new (compare_regions);

  Region *region = g_tree_lookup (regions, &wanted);
  if (region == NULL) {
    region = g_memdup2 (&wanted, sizeof wanted);
    region->registrations = g_array_new (FALSE, FALSE, sizeof (Registration));
    g_array_set_clear_func (region->registrations, undo);
    g_tree_insert (regions, region, region);
  }
  region->n_additions++;
  longest = MAX (longest, bytes);
}

void
tutti_region_remove (void *start, size_t bytes)
{
  TUTTI_HOLD (&lock);
  const Region wanted = { .start = start, .bytes = bytes };
  Region *region = regions != NULL ? g_tree_lookup (regions, &wanted) : NULL;

  if (region == NULL || --region->n_additions > 0)
    return;
  g_tree_remove (regions, region);
  g_array_unref (region->registrations);
  g_free (region);
  if (g_tree_nnodes (regions) == 0) {
    g_clear_pointer (&regions, g_tree_unref);
    longest = 0;
  }
}

static Region *
find_holder (const void *start, size_t bytes)
{
  GTreeNode *after = g_tree_upper_bound (regions, &(Region){ (char *) start, SIZE_MAX, 0, NULL });
  GTreeNode *node = after != NULL ? g_tree_node_previous (after) : g_tree_node_last (regions);

  for (; node != NULL; node = g_tree_node_previous (node)) {
    Region *region = g_tree_node_value (node);
    const size_t end = (uintptr_t) start - (uintptr_t) region->start + bytes;
    if (end <= region->bytes)
      return region;
    if (end > longest)
      break;
  }
  return NULL;
}

/* Returns: the number of registrations if @registrar has none. */
static guint
index_of (const Region *region, const TuttiRegistrar *registrar)
{
  guint i = 0;

  while (i < region->registrations->len &&
         g_array_index (region->registrations, Registration, i).registrar != registrar)
    i++;
  return i;
}

void *
tutti_region_registration (TuttiRegistrar *registrar, const void *start, size_t bytes)
{
  TUTTI_HOLD (&lock);
  Region *region = regions != NULL ? find_holder (start, bytes) : NULL;

  if (region == NULL)
    return NULL;

  const guint index = index_of (region, registrar);
  if (index == region->registrations->len) {
    const Registration made = { registrar,
                                registrar->make (registrar, region->start, region->bytes) };
    g_array_append_val (region->registrations, made);
  }
  return g_array_index (region->registrations, Registration, index).made;
}

static gboolean
forget_in (void *key, void *value G_GNUC_UNUSED, void *registrar)
{
  Region *region = key;
  const guint index = index_of (region, registrar);

  if (index < region->registrations->len)
    g_array_remove_index_fast (region->registrations, index);
  return FALSE;
}

void
tutti_regions_forget (const TuttiRegistrar *registrar)
{
  TUTTI_HOLD (&lock);

  if (regions != NULL)
    g_tree_foreach (regions, forget_in, (void *) registrar);
}
