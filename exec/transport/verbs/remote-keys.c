/* A receiver lets its peer write a large message straight to its destination. Long-lived memory is
 * registered already. Any other is registered for this one message and no longer, so it does not
 * matter what the program frees or maps afterwards. */
#include "exec/transport/verbs/private.h"

/* Below this, copying out of the ring is cheaper than registering. */
#define MIN_TO_REGISTER ((uint64_t) 1 << 20)

typedef struct {
  TuttiKey key;
  uint64_t bytes;
  TuttiRemoteKeys rkeys;
  struct ibv_mr *registered[TUTTI_MAX_NICS]; /* for this message */
} Message;

static void
message_free (void *data)
{
  Message *message = data;

  for (int i = 0; i < TUTTI_MAX_NICS; i++)
    g_clear_pointer (&message->registered[i], ibv_dereg_mr);
  g_free (message);
}

static Message *
message_new (const TuttiFrame *cts, TuttiRemoteKeys rkeys)
{
  Message *message = g_new (Message, 1);

  *message = (Message){ .key = cts->key, .bytes = cts->size, .rkeys = rkeys };
  return message;
}

static gboolean
open_to_qp (Message *message, void *destination, TuttiNic *nic, int qp)
{
  const struct ibv_mr *memory =
      tutti_region_registration (&nic->registrar, destination, message->bytes);

  if (memory == NULL && message->bytes >= MIN_TO_REGISTER)
    memory = message->registered[qp] = tutti_nic_try_register (nic, destination, message->bytes);
  if (memory != NULL)
    message->rkeys.keys[qp] = memory->rkey;
  return memory != NULL;
}

gboolean
tutti_rkeys_give (TuttiVerbsEndpoint *endpoint, const TuttiFrame *cts, TuttiRemoteKeys *rkeys)
{
  const TuttiEndpointSetup *setup = &endpoint->base.setup;
  void *destination =
      cts->size > TUTTI_EAGER_BYTES ? setup->events->destination (setup->owner, cts) : NULL;

  if (destination == NULL)
    return FALSE;

  Message *message = message_new (
      cts, (TuttiRemoteKeys){ .address = (uintptr_t) destination, .epoch = endpoint->epoch });
  for (int qp = 0; qp < endpoint->n_qps; qp++)
    if (!open_to_qp (message, destination, endpoint->qps[qp].nic, qp)) {
      message_free (message);
      return FALSE;
    }
  *rkeys = message->rkeys;
  g_queue_push_tail (&endpoint->given, message);
  return TRUE;
}

void
tutti_rkeys_take (TuttiVerbsEndpoint *endpoint, const TuttiFrame *cts, const TuttiRemoteKeys *rkeys)
{
  if (rkeys->epoch == endpoint->epoch)
    g_queue_push_tail (&endpoint->taken, message_new (cts, *rkeys));
}

/* Messages go in about the order of their remote keys, so the search ends near the front.
 * Returns: whether @data has a @rkeys, which is gone from @messages if this is its end. */
static gboolean
advance (GQueue *messages, const TuttiFrame *data, TuttiRemoteKeys *rkeys)
{
  for (GList *item = messages->head; item != NULL; item = item->next) {
    Message *message = item->data;
    const uint64_t end = data->offset + data->length;

    if (!tutti_key_equal (&message->key, &data->key) || end > message->bytes)
      continue;
    *rkeys = message->rkeys;
    if (end == message->bytes) {
      g_queue_delete_link (messages, item);
      message_free (message);
    }
    return TRUE;
  }
  return FALSE;
}

gboolean
tutti_rkeys_use (TuttiVerbsEndpoint *endpoint, const TuttiFrame *data, int qp,
                 TuttiRdmaAddress *target)
{
  TuttiRemoteKeys rkeys;

  if (!advance (&endpoint->taken, data, &rkeys))
    return FALSE;
  *target = (TuttiRdmaAddress){ rkeys.address + data->offset, rkeys.keys[qp] };
  return TRUE;
}

void
tutti_rkeys_close_if_done (TuttiVerbsEndpoint *endpoint, const TuttiFrame *data)
{
  TuttiRemoteKeys rkeys;

  advance (&endpoint->given, data, &rkeys);
}

void
tutti_rkeys_revoke (TuttiVerbsEndpoint *endpoint)
{
  g_queue_clear_full (&endpoint->given, message_free);
  g_queue_clear_full (&endpoint->taken, message_free);
}
