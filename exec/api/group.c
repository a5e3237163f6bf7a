#include "exec/api/group.h"

#include "exec/api/self-send.h"
#include "hccl/hccl.h"

typedef struct {
  int depth;
  GArray *initialisers, *orders, *calls;
  GPtrArray *doomed;
} Group;

static _Thread_local Group *open_group __attribute__ ((tls_model ("initial-exec")));

gboolean
tutti_group_is_open (void)
{
  return open_group != NULL;
}

HcclResult
tutti_group_initialise (TuttiInitialiser *initialiser)
{
  if (open_group == NULL)
    return tutti_initialiser_run (initialiser);
  g_array_append_val (open_group->initialisers, *initialiser);
  initialiser->bootstrap = (TuttiBootstrap){ 0 };
  return HCCL_SUCCESS;
}

HcclResult
tutti_group_order (const TuttiOrder *order)
{
  if (G_LIKELY (open_group == NULL))
    return tutti_order_submit (order, 0);

  TuttiOrder kept = *order;
  kept.call.sends = g_memdup2 (kept.call.sends, kept.call.n_sends * sizeof (TuttiBlock));
  kept.call.recvs = g_memdup2 (kept.call.recvs, kept.call.n_recvs * sizeof (TuttiBlock));
  g_array_append_val (open_group->orders, kept);
  return HCCL_SUCCESS;
}

HcclResult
tutti_group_blocking_call (const TuttiBlockingCall *call)
{
  if (open_group == NULL)
    return call->run (call);
  g_array_append_val (open_group->calls, *call);
  return HCCL_SUCCESS;
}

HcclResult
tutti_group_destroy (HcclComm comm)
{
  if (open_group == NULL)
    return tutti_communicator_destroy (comm);
  g_ptr_array_add (open_group->doomed, comm);
  return HCCL_SUCCESS;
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

HcclResult
HcclGroupStart (void)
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
  return HCCL_SUCCESS;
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
static HcclResult
pair_self_sends (const TuttiOrder *orders, guint n_orders, const TuttiOrder **partners)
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
      return tutti_reject (HCCL_E_PARA,
                           "%s: a message of rank %d to itself needs both a send and a receive, "
                           "of one count and type",
                           first->name, first->call.rank);
    partners[i] = &orders[j];
    partners[j] = first;
  }
  return HCCL_SUCCESS;
}

static HcclResult
check_stream (const TuttiOrder *order)
{
  if (tutti_handle_check (order->stream, &tutti_stream_kind) == NULL)
    return tutti_reject (HCCL_E_PARA, "%s: its stream has been destroyed", order->name);
  return HCCL_SUCCESS;
}

static HcclResult
submit (const TuttiOrder *order, const TuttiOrder *partner, uint64_t batch)
{
  TUTTI_TRY (check_stream (order));
  if (partner == NULL)
    return tutti_order_submit (order, batch);
  if (order->call.n_sends > 0) {
    TUTTI_TRY (check_stream (partner));
    tutti_self_send_submit (order, partner, batch);
  }
  return HCCL_SUCCESS;
}

static void
keep_first (HcclResult *first, HcclResult result)
{
  if (*first == HCCL_SUCCESS)
    *first = result;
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
static HcclResult
submit_all (GArray *orders)
{
  static _Atomic uint64_t n_batches;
  const uint64_t batch = ++n_batches;
  g_autofree const TuttiOrder **partners = g_new0 (const TuttiOrder *, orders->len);
  TuttiOrder *all = (TuttiOrder *) orders->data;
  HcclResult first = HCCL_SUCCESS;

  const HcclResult pairing = pair_self_sends (all, orders->len, partners);
  for (guint i = 0; i < orders->len; i++) {
    const HcclResult result =
        pairing == HCCL_SUCCESS ? submit (&all[i], partners[i], batch) : pairing;
    if (result != HCCL_SUCCESS && result != HCCL_E_SUSPENDING)
      count_as_skipped (all, orders->len, i);
    keep_first (&first, result);
  }
  return first;
}

HcclResult
HcclGroupEnd (void)
{
  if (open_group == NULL)
    return tutti_reject (HCCL_E_NOT_SUPPORT, "HcclGroupEnd: no group is open on this thread");
  if (--open_group->depth > 0)
    return HCCL_SUCCESS;

  g_autoptr (Group) group = g_steal_pointer (&open_group);
  HcclResult first = submit_all (group->orders);
  keep_first (&first, tutti_blocking_calls_run (group->calls));
  for (guint i = 0; i < group->doomed->len; i++)
    keep_first (&first, tutti_communicator_destroy (group->doomed->pdata[i]));
  keep_first (&first, tutti_initialisers_run (group->initialisers));
  return first;
}
