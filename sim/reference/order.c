#include "sim/reference/order.h"

#include "base/core/arith.h"
#include "sim/reference/engine.h"

#include <simgrid/semaphore.h>

typedef struct {
  guint64 number;
  sg_sem_t called;
} WokenActivity;

/* Global, as is SimGrid's engine. */
static GSequence *woken;
static gboolean is_taken;

guint64
tutti_order_next (void)
{
  static guint64 n_begun;

  return n_begun++;
}

static int
compare_numbers (const void *a, const void *b, void *data G_GNUC_UNUSED)
{
  return TUTTI_COMPARE (((const WokenActivity *) a)->number, ((const WokenActivity *) b)->number);
}

void
tutti_order_acquire (guint64 number)
{
  WokenActivity own = { number, sg_sem_init (0) };

  if (woken == NULL)
    woken = g_sequence_new (NULL);
  g_sequence_insert_sorted (woken, &own, compare_numbers, NULL);
  if (!is_taken) {
    is_taken = TRUE;
    tutti_simgrid_settle ();
    tutti_order_release ();
  }
  sg_sem_acquire (own.called);
  sg_sem_destroy (own.called);
}

void
tutti_order_release (void)
{
  is_taken = !g_sequence_is_empty (woken);
  if (is_taken) {
    GSequenceIter *first = g_sequence_get_begin_iter (woken);
    const WokenActivity *next = g_sequence_get (first);

    g_sequence_remove (first);
    sg_sem_release (next->called);
  }
}
