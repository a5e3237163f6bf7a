#include "exec/runtime/group.h"

#include "base/core/error.h"
#include "exec/runtime/self-send.h"

typedef struct {
  int depth;
  GArray *initialisers, *orders, *calls;
  GPtrArray *doomed;
  const char *destroy_name;
} Group;

static _Thread_local Group *open_group __attribute__ ((tls_model ("initial-exec")));

gboolean
tutti_group_is_open (void)
{
  return open_group != NULL;
}

gboolean
tutti_group_initialise (TuttiInitialiser *initialiser, GError **error)
{
  if (open_group == NULL)
    return tutti_initialiser_run (initialiser, error);
  g_array_append_val (open_group->initialisers, *initialiser);
  initialiser->bootstrap = (TuttiBootstrap){ 0 };
  return TRUE;
}

gboolean
tutti_group_order (const TuttiOrder *order, GError **error)
{
  if (G_LIKELY (open_group == NULL))
    return tutti_order_submit (order, 0, error);

  TuttiOrder kept = *order;
  kept.call.sends = g_memdup2 (kept.call.sends, kept.call.n_sends * sizeof (TuttiBlock));
  kept.call.recvs = g_memdup2 (kept.call.recvs, kept.call.n_recvs * sizeof (TuttiBlock));
  g_array_append_val (open_group->orders, kept);
  return TRUE;
}

gboolean
tutti_group_blocking_call (const TuttiBlockingCall *call, GError **error)
{
  if (open_group == NULL)
    return call->run (call, error);
  g_array_append_val (open_group->calls, *call);
  return TRUE;
}

gboolean
tutti_group_destroy (const char *name, TuttiCommunicator *comm, GError **error)
{
  if (open_group == NULL)
    return tutti_communicator_destroy (name, comm, error);
  open_group->destroy_name = name;
  g_ptr_array_add (open_group->doomed, comm);
  return TRUE;
}

static void
clear_order (gpointer data)
{
  const TuttiOrder *order = data;

  g_free ((gpointer) order->call.sends);
  g_free ((gpointer) order->call.recvs);
}

static void
group_free (Group *group)
{
  g_array_unref (group->initialisers);
  g_array_unref (group->orders);
  g_array_unref (group->calls);
  g_ptr_array_unref (group->doomed);
  g_free (group);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Group, group_free)

void
tutti_group_start (void)
{
  if (open_group == NULL) {
    open_group = g_new0 (Group, 1);
    open_group->initialisers = g_array_new (FALSE, FALSE, sizeof (TuttiInitialiser));
    open_group->orders = g_array_new (FALSE, FALSE, sizeof (TuttiOrder));
    open_group->calls = g_array_new (FALSE, FALSE, sizeof (TuttiBlockingCall));
    open_group->doomed = g_ptr_array_new ();
    g_array_set_clear_func (open_group->orders, clear_order);
  }
  open_group->depth++;
}

/* Returns: the block of a send to, or a receive from, the order's own rank; else NULL. */
static const TuttiBlock *
self_block (const TuttiOrder *order)
{
  const TuttiCall *call = &order->call;
  const TuttiBlock *block = call->n_sends > 0 ? call->sends : call->recvs;

  return call->op == TUTTI_SENDRECV && block->peer == call->rank ? block : NULL;
}

/* Gives each end of a rank's message to itself the other as its partner, in list order. */
static gboolean
pair_self_sends (const TuttiOrder *orders, guint n_orders, const TuttiOrder **partners,
                 GError **error)
{
  for (guint i = 0; i < n_orders; i++) {
    const TuttiOrder *first = &orders[i];
    guint j = i + 1;

    if (self_block (first) == NULL || partners[i] != NULL)
      continue;
    while (j < n_orders &&
           (self_block (&orders[j]) == NULL || partners[j] != NULL ||
            orders[j].comm != first->comm || orders[j].call.n_sends == first->call.n_sends))
      j++;
    if (j == n_orders || self_block (&orders[j])->count != self_block (first)->count ||
        orders[j].call.dtype != first->call.dtype || orders[j].float8 != first->float8)
      return tutti_refuse (error,
                           "%s: a message of rank %d to itself needs both a send and a receive, "
                           "of one count and type",
                           first->name, first->call.rank);
    partners[i] = &orders[j];
    partners[j] = first;
  }
  return TRUE;
}

static gboolean
check_stream (const TuttiOrder *order, GError **error)
{
  return tutti_handle_check (order->stream, &tutti_stream_kind) != NULL ||
         tutti_refuse (error, "%s: its stream has been destroyed", order->name);
}

static gboolean
submit (const TuttiOrder *order, const TuttiOrder *partner, uint64_t batch, GError **error)
{
  if (!check_stream (order, error))
    return FALSE;
  if (partner == NULL)
    return tutti_order_submit (order, batch, error);
  if (order->call.n_sends == 0)
    return TRUE;
  if (!check_stream (partner, error))
    return FALSE;
  tutti_self_send_submit (order, partner, batch);
  return TRUE;
}

/* The calls after a collective that is refused only now have already taken their count. */
static void
count_as_skipped (TuttiOrder *orders, guint n_orders, guint refused)
{
  TuttiCommunicator *comm = tutti_handle_check (orders[refused].comm, &tutti_communicator_kind);

  if (comm == NULL || orders[refused].call.op == TUTTI_SENDRECV)
    return;
  comm->n_skipped++;
  for (guint i = refused + 1; i < n_orders; i++)
    orders[i].n_skipped += orders[i].comm == comm && orders[i].call.op != TUTTI_SENDRECV;
}

/* One call's failure does not keep back the others, which peers are waiting for. */
static void
submit_all (GArray *orders, GError **first)
{
  static _Atomic uint64_t n_batches;
  const uint64_t batch = ++n_batches;
  g_autofree const TuttiOrder **partners = g_new0 (const TuttiOrder *, orders->len);
  TuttiOrder *all = (TuttiOrder *) orders->data;
  const gboolean are_paired = pair_self_sends (all, orders->len, partners, first);
  GError *failure = NULL;

  for (guint i = 0; i < orders->len; i++) {
    if (are_paired && submit (&all[i], partners[i], batch, &failure))
      continue;
    if (!g_error_matches (failure, TUTTI_ERROR, TUTTI_ERROR_SUSPENDED))
      count_as_skipped (all, orders->len, i);
    tutti_keep_first_error (first, &failure);
  }
}

gboolean
tutti_group_end (GError **error)
{
  GError *first = NULL, *failure = NULL;

  if (open_group == NULL)
    return tutti_refuse (error, "no group is open on this thread");
  if (--open_group->depth > 0)
    return TRUE;

  g_autoptr (Group) group = g_steal_pointer (&open_group);
  submit_all (group->orders, &first);
  if (!tutti_blocking_calls_run (group->calls, &failure))
    tutti_keep_first_error (&first, &failure);
  for (guint i = 0; i < group->doomed->len; i++)
    if (!tutti_communicator_destroy (group->destroy_name, group->doomed->pdata[i], &failure))
      tutti_keep_first_error (&first, &failure);
  if (!tutti_initialisers_run (group->initialisers, &failure))
    tutti_keep_first_error (&first, &failure);
  return tutti_propagate (error, first);
}
