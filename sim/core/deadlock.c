/* Says who waits for whom when a simulation runs out of events. */
#include "sim/core/world-private.h"

#include "base/core/error.h"

enum { MAX_WAITS_NAMED = 8 };

typedef struct {
  TuttiActiveOp *earliest;   /* by device: the first of its operations that waits */
  const TuttiTransfer *lost; /* the first message that has arrived without a receive */
} Waits;

static void
note_wait (const TuttiWaitingEnd *waiting, void *data)
{
  TuttiActiveOp end = { waiting->owner, waiting->recv };
  Waits *waits = data;

  if (waiting->recv == NULL) {
    const TuttiTransfer *transfer = waiting->owner;

    if (transfer->arrival > 0) {
      waits->lost = waits->lost != NULL ? waits->lost : transfer;
      return;
    }
    end = transfer->send;
  }

  TuttiActiveOp *known = &waits->earliest[end.active->device];
  if (known->op == NULL || end.op->id < known->op->id)
    *known = end;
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

void
tutti_world_explain_deadlock (TuttiWorld *world)
{
  if (world->unmatched.channels.length == 0)
    return;

  g_autofree TuttiActiveOp *earliest =
      g_new0 (TuttiActiveOp, tutti_cluster_size (world->network.cluster));
  g_autoptr (GString) text = g_string_new (NULL);
  const TuttiActiveTask *stuck = g_queue_peek_head (&world->active_tasks);
  Waits waits = { earliest, NULL };

  tutti_matching_foreach (&world->unmatched, note_wait, &waits);
  if (stuck == NULL) {
    g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_FAULTY,
                 "device %d never receives %.0f bytes that device %d sends it", waits.lost->to,
                 waits.lost->message.bytes, waits.lost->from);
    return;
  }
  describe_chain (earliest, stuck->device, text);
  g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_FAULTY, "deadlock after %.3f us: %s",
               world->events.now * 1e6, text->str);
}
