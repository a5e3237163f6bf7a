/* The order in which the calls of a group go to their streams. */
#include "exec/api/nccl/group.h"

#include "base/core/arith.h"

enum { MESSAGES = -1 };

typedef struct {
  TuttiShimCall call;
  int position;
  uint64_t comm_id, device_bit;
  int number; /* among the collectives of its communicator, or MESSAGES */
} Item;

/* Of one handle. */
typedef struct {
  int n_collectives;
  int anchor; /* the later of its first message and its last collective */
  gboolean has_messages;
} Progress;

static uint64_t
device_bit_of (const TuttiShimCall *call)
{
  int device = call->comm != NULL ? call->comm->device : 0;

  if (call->comm == NULL)
    TUTTI_SHIM_PASS (ncclCommCuDevice, call->handle, &device);
  return (uint64_t) 1 << (device & 63);
}

static int
compare_positions (const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
  return TUTTI_COMPARE (((const Item *) a)->position, ((const Item *) b)->position);
}

static void
list_items (const TuttiShimCall *calls, int n_calls, Item *items)
{
  g_autoptr (GHashTable) handles = g_hash_table_new_full (NULL, NULL, NULL, g_free);

  for (int i = 0; i < n_calls; i++) {
    const TuttiShimCall *call = &calls[i];
    const gboolean is_message = tutti_shim_is_message (call);
    Progress *progress = g_hash_table_lookup (handles, call->handle);

    if (progress == NULL)
      g_hash_table_insert (handles, call->handle, progress = g_new0 (Progress, 1));
    if (!is_message || !progress->has_messages)
      progress->anchor = i;
    progress->has_messages |= is_message;
    items[i] = (Item){ *call, 2 * i, call->comm != NULL ? call->comm->id : (uintptr_t) call->handle,
                       device_bit_of (call), is_message ? MESSAGES : progress->n_collectives++ };
  }
  for (int i = 0; i < n_calls; i++)
    if (items[i].number == MESSAGES)
      items[i].position =
          2 * ((Progress *) g_hash_table_lookup (handles, calls[i].handle))->anchor + 1;
  g_qsort_with_data (items, n_calls, sizeof *items, compare_positions, NULL); /* it is stable */
}

static gboolean
go_together (const Item *a, const Item *b)
{
  return a->comm_id == b->comm_id && a->number == b->number &&
         a->call.is_lowered == b->call.is_lowered;
}

/* Returns: whether no other call comes before those that go with @item, on their devices. */
static gboolean
is_ready (const Item *items, int n_items, const Item *item)
{
  uint64_t busy = 0;

  for (const Item *other = items; other < items + n_items; other++)
    if (!go_together (other, item))
      busy |= other->device_bit;
    else if (busy & other->device_bit)
      return FALSE;
  return TRUE;
}

static Item
next_item (const Item *items, int n_items)
{
  for (int i = 0; i < n_items; i++)
    if (is_ready (items, n_items, &items[i]))
      return items[i];
  return items[0]; /* the program's own order has a circle */
}

int *
tutti_shim_order (TuttiShimCall *calls, int n_calls)
{
  g_autofree Item *items = g_new (Item, n_calls);
  int *ends = g_new (int, n_calls);

  list_items (calls, n_calls, items);
  for (int end = 0; end < n_calls;) {
    const int first = end, n_items = n_calls - first;
    const Item next = next_item (items, n_items);

    for (int i = 0, n_left = 0; i < n_items; i++)
      if (go_together (&items[i], &next))
        calls[end++] = items[i].call;
      else
        items[n_left++] = items[i];
    for (int i = first; i < end; i++)
      ends[i] = end;
  }
  return ends;
}
