#include "exec/api/group.h"

#include "exec/api/acl.h"
#include "hccl/hccl.h"

typedef struct {
  int depth;
  GArray *initialisers, *orders;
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
  initialiser->meeting = (TuttiMeeting){ 0 };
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
    open_group->doomed = g_ptr_array_new ();
    g_array_set_clear_func (open_group->orders, clear_order);
  }
  open_group->depth++;
  return HCCL_SUCCESS;
}

/* Returns: the block of a send to, or a receive from, the order's own rank; else NULL. */
static const TuttiBlock *
own_block (const TuttiOrder *order)
{
  const TuttiCall *call = &order->call;
  const TuttiBlock *block = call->n_sends > 0 ? call->sends : call->recvs;

  return call->op == TUTTI_SENDRECV && block->peer == call->rank ? block : NULL;
}

/* Gives each receive from its own rank the input of the send that it meets, in list order. */
static HcclResult
pair_own_messages (TuttiOrder *orders, guint n_orders)
{
  g_autofree gboolean *is_paired = g_new0 (gboolean, n_orders);

  for (guint i = 0; i < n_orders; i++) {
    TuttiOrder *first = &orders[i];
    guint j = i + 1;

    if (own_block (first) == NULL || is_paired[i])
      continue;
    while (j < n_orders &&
           (own_block (&orders[j]) == NULL || is_paired[j] || orders[j].comm != first->comm ||
            orders[j].call.n_sends == first->call.n_sends))
      j++;
    if (j == n_orders || own_block (&orders[j])->count != own_block (first)->count ||
        orders[j].call.dtype != first->call.dtype)
      return tutti_reject (HCCL_E_PARA,
                           "%s: a message of rank %d to itself needs both a send and a receive, "
                           "of one count and type",
                           first->name, first->call.rank);
    is_paired[j] = TRUE;
    first->input = orders[j].input = first->call.n_sends > 0 ? first->input : orders[j].input;
  }
  return HCCL_SUCCESS;
}

static HcclResult
submit (const TuttiOrder *order, uint64_t batch)
{
  const TuttiBlock *own = own_block (order);

  if (tutti_handle_check (order->stream, &tutti_stream_kind) == NULL)
    return tutti_reject (HCCL_E_PARA, "%s: its stream has been destroyed", order->name);
  if (own == NULL)
    return tutti_order_submit (order, batch);
  if (order->call.n_recvs > 0)
    tutti_copy_submit (order->stream, batch, order->output, order->input, 0,
                       own->count * tutti_dtype_size (order->call.dtype));
  return HCCL_SUCCESS;
}

static void
keep_first (HcclResult *first, HcclResult result)
{
  if (*first == HCCL_SUCCESS)
    *first = result;
}

/* One call's failure does not keep back the others, which peers are waiting for. */
static HcclResult
submit_all (GArray *orders)
{
  static _Atomic uint64_t n_batches;
  const uint64_t batch = ++n_batches;
  HcclResult first = HCCL_SUCCESS;

  TUTTI_TRY (pair_own_messages ((TuttiOrder *) orders->data, orders->len));
  for (guint i = 0; i < orders->len; i++)
    keep_first (&first, submit (&g_array_index (orders, TuttiOrder, i), batch));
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
  for (guint i = 0; i < group->doomed->len; i++)
    keep_first (&first, tutti_communicator_destroy (group->doomed->pdata[i]));
  keep_first (&first, tutti_initialisers_run (group->initialisers));
  return first;
}
