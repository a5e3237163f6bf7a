#include "tests/gpu/double/gpu.h"

#include <stdlib.h>

enum { LAG_US = 2000, SHORTEST_PAUSE_US = 20, LONGEST_PAUSE_US = 1000 };

struct Node {
  uint64_t number;
  int device, n_needs;
  gboolean is_done;
  Action action;
  void *state;
  GSList *dependents;
};

GMutex double_lock;
static GCond has_work, has_progressed;
static GList *runnable; /* the newest first */
static int n_unfinished[N_DEVICES], n_waiters;
static gboolean is_held;

gint64
deadline_from_now (void)
{
  const char *seconds = getenv ("DOUBLE_TIMEOUT");

  return g_get_monotonic_time () +
         (gint64) (1e6 * (seconds != NULL ? g_ascii_strtod (seconds, NULL) : 20));
}

/* A node that does nothing must not hold back a newer one. */
static int
newest_first (gconstpointer a, gconstpointer b)
{
  const Node *new = a, *other = b;
  return new->action.step == NULL || (other->action.step != NULL && new->number > other->number)
             ? -1
             : 1;
}

static void
finish (GList *link)
{
  Node *node = link->data;

  runnable = g_list_delete_link (runnable, link);
  node->is_done = TRUE;
  n_unfinished[node->device]--;
  for (const GSList *each = node->dependents; each != NULL; each = each->next)
    if (--((Node *) each->data)->n_needs == 0)
      runnable = g_list_insert_sorted (runnable, each->data, newest_first);
  g_slist_free (node->dependents);
  g_bytes_unref (node->action.data);
  g_rc_box_release (node);
}

static gboolean
advance_one (void)
{
  for (GList *link = runnable; link != NULL && !is_held; link = link->next) {
    Node *node = link->data;
    const Action *action = &node->action;
    const Outcome outcome = action->step != NULL
                                ? action->step (g_bytes_get_data (action->data, NULL), &node->state)
                                : DONE;
    if (outcome == DONE)
      finish (link);
    if (outcome != STALLED)
      return TRUE;
  }
  return FALSE;
}

/* A peer in another process wakes nobody here, so stalled work is polled. */
static gpointer
play_gpus (gpointer unused G_GNUC_UNUSED)
{
  LOCK;

  for (gint64 pause = LAG_US;;) {
    for (; runnable == NULL; pause = LAG_US)
      g_cond_wait (&has_work, &double_lock);
    if (n_waiters == 0 || pause < LAG_US)
      g_cond_wait_until (&has_work, &double_lock, g_get_monotonic_time () + pause);
    pause = MIN (2 * pause, LONGEST_PAUSE_US);
    while (advance_one ())
      pause = SHORTEST_PAUSE_US;
    if (pause == SHORTEST_PAUSE_US)
      g_cond_broadcast (&has_progressed);
  }
  return NULL;
}

static void
add_need (Node *node, Node *need)
{
  if (node_is_done (need))
    return;
  node->n_needs++;
  need->dependents = g_slist_prepend (need->dependents, node);
}

Node *
node_new (int device, Action action, Node *const *needs, int n_needs)
{
  static uint64_t n_nodes;
  static GThread *thread;
  Node *node = g_rc_box_new (Node);

  if (thread == NULL)
    thread = g_thread_new ("gpus", play_gpus, NULL);
  *node = (Node){ ++n_nodes, device, .action = action };
  for (int i = 0; i < n_needs; i++)
    add_need (node, needs[i]);
  if (action.order != NULL) {
    add_need (node, *action.order);
    node_set (action.order, node);
  }
  n_unfinished[device]++;
  if (node->n_needs == 0) {
    if (runnable == NULL || n_waiters > 0)
      g_cond_signal (&has_work);
    runnable = g_list_insert_sorted (runnable, node, newest_first);
  }
  return g_rc_box_acquire (node);
}

void
node_set (Node **place, Node *node)
{
  Node *old = *place;

  *place = node != NULL ? g_rc_box_acquire (node) : NULL;
  if (old != NULL)
    g_rc_box_release (old);
}

gboolean
node_is_done (const Node *node)
{
  return node == NULL || node->is_done;
}

static gboolean
wait_until (gint64 deadline)
{
  n_waiters++;
  g_cond_signal (&has_work);
  g_cond_wait_until (&has_progressed, &double_lock, deadline);
  n_waiters--;
  return g_get_monotonic_time () < deadline;
}

void
pause_briefly (void)
{
  wait_until (g_get_monotonic_time () + LONGEST_PAUSE_US / 4);
}

static int
wait_for_node (Node *node, gint64 deadline)
{
  Node *kept = NULL;

  node_set (&kept, node);
  while (!node_is_done (node) && wait_until (deadline))
    continue;

  const int result = node_is_done (node) ? 0 : CUDA_NOT_READY;
  node_set (&kept, NULL);
  return result;
}

int
node_wait (Node *node)
{
  return wait_for_node (node, deadline_from_now ()) == 0 ? 0 : CUDA_TIMEOUT;
}

/* Those who poll would otherwise take the processor from the GPUs. */
int
node_query (Node *node)
{
  return wait_for_node (node, g_get_monotonic_time () + LONGEST_PAUSE_US);
}

int
device_wait (int device)
{
  const gint64 deadline = deadline_from_now ();

  while (n_unfinished[device] > 0 && wait_until (deadline))
    continue;
  return n_unfinished[device] == 0 ? 0 : CUDA_TIMEOUT;
}

/* While @hold is set the GPUs do nothing, so that a test can queue all sides of a race first. */
EXPORT void
double_hold (int hold)
{
  LOCK;
  is_held = hold;
}
