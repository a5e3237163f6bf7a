/* Says who waits for whom when a simulation runs out of events. */
#include "sim/core/world-private.h"

#include "base/core/error.h"

enum { MAX_WAITS_NAMED = 8 };

/* Returns: the end that waits for the other to be posted; zero for a message that has arrived. */
static TuttiActiveOp
waiting_end (const TuttiTransfer *transfer)
{
  if (transfer->recv.op != NULL || transfer->arrival > 0)
    return transfer->recv;
  return transfer->send;
}

/* Follows the waits from @device until they close a circle or reach a device that has none. */
static void
describe_chain (TuttiActiveOp *earliest, int device, GString *text)
{
  for (int n_named = 0; n_named < MAX_WAITS_NAMED; n_named++) {
    const TuttiOp *op = g_steal_pointer (&earliest[device].op);
    const int peer = earliest[device].active->task.devices[op->peer];
    g_autofree char *what = tutti_op_describe (op);

    g_string_append_printf (text, "%sdevice %d waits for device %d in %s", n_named > 0 ? "; " : "",
                            device, peer, what);
    if (earliest[peer].active == NULL)
      g_string_append_printf (text, "; device %d has nothing left to do", peer);
    if (earliest[peer].op == NULL)
      return;
    device = peer;
  }
  g_string_append (text, "; and so on");
}

static void
explain_deadlock (TuttiWorld *world, const GPtrArray *unmatched)
{
  g_autofree TuttiActiveOp *earliest =
      g_new0 (TuttiActiveOp, tutti_cluster_size (world->network.cluster));
  g_autoptr (GString) text = g_string_new (NULL);

  for (guint i = 0; i < unmatched->len; i++) {
    const TuttiActiveOp end = waiting_end (unmatched->pdata[i]);
    if (end.op == NULL)
      continue;

    TuttiActiveOp *known = &earliest[end.active->device];
    if (known->op == NULL || end.op->id < known->op->id)
      *known = end;
  }
  describe_chain (earliest, ((TuttiActiveTask *) g_queue_peek_head (&world->active_tasks))->device,
                  text);
  g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_FAULTY, "deadlock after %.3f us: %s",
               world->events.now * 1e6, text->str);
}

void
tutti_world_explain_deadlock (TuttiWorld *world)
{
  if (world->unmatched.length == 0)
    return;

  g_autoptr (GPtrArray) unmatched = tutti_index_list (&world->unmatched);
  const TuttiTransfer *first = unmatched->pdata[0];
  if (!g_queue_is_empty (&world->active_tasks))
    explain_deadlock (world, unmatched);
  else
    g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_FAULTY,
                 "device %d never receives %.0f bytes that device %d sends it",
                 tutti_transfer_receiver (first), first->message.bytes,
                 tutti_transfer_sender (first));
}
