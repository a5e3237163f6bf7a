/* A receiver lets its peer write a large message straight to its destination. Long-lived memory is
 * registered already. Any other is registered for this one message and no longer, so it does not
 * matter what the program frees or maps afterwards. */
#include "exec/transport/verbs/private.h"

/* Below this, copying out of the ring is cheaper than registering. */
#define MIN_TO_REGISTER ((uint64_t) 1 << 20)

typedef struct {
  TuttiKey key;
  uint64_t bytes;
  TuttiGrant grant;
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
message_new (const TuttiFrame *ready, TuttiGrant grant)
{
  Message *message = g_new (Message, 1);

  *message = (Message){ .key = ready->key, .bytes = ready->size, .grant = grant };
  return message;
}

static gboolean
open_to_strand (Message *message, void *destination, TuttiNic *nic, int strand)
{
  const struct ibv_mr *memory =
      tutti_region_registration (&nic->registrar, destination, message->bytes);

  if (memory == NULL && message->bytes >= MIN_TO_REGISTER)
    memory = message->registered[strand] =
        tutti_nic_try_register (nic, destination, message->bytes);
  if (memory != NULL)
    message->grant.keys[strand] = memory->rkey;
  return memory != NULL;
}

gboolean
tutti_grant_give (TuttiVerbsPipe *pipe, const TuttiFrame *ready, TuttiGrant *grant)
{
  const TuttiPipeSetup *setup = &pipe->base.setup;
  void *destination =
      ready->size > TUTTI_EAGER_BYTES ? setup->events->destination (setup->owner, ready) : NULL;

  if (destination == NULL)
    return FALSE;

  Message *message =
      message_new (ready, (TuttiGrant){ .address = (uintptr_t) destination, .epoch = pipe->epoch });
  for (int strand = 0; strand < pipe->n_strands; strand++)
    if (!open_to_strand (message, destination, pipe->strands[strand].nic, strand)) {
      message_free (message);
      return FALSE;
    }
  *grant = message->grant;
  g_queue_push_tail (&pipe->given, message);
  return TRUE;
}

void
tutti_grant_take (TuttiVerbsPipe *pipe, const TuttiFrame *ready, const TuttiGrant *grant)
{
  if (grant->epoch == pipe->epoch)
    g_queue_push_tail (&pipe->taken, message_new (ready, *grant));
}

/* Messages go in about the order of their grants, so the search ends near the front.
 * Returns: whether @data has a @grant, which is gone from @messages if this is its end. */
static gboolean
advance (GQueue *messages, const TuttiFrame *data, TuttiGrant *grant)
{
  for (GList *item = messages->head; item != NULL; item = item->next) {
    Message *message = item->data;
    const uint64_t end = data->offset + data->length;

    if (!tutti_key_equal (&message->key, &data->key) || end > message->bytes)
      continue;
    *grant = message->grant;
    if (end == message->bytes) {
      g_queue_delete_link (messages, item);
      message_free (message);
    }
    return TRUE;
  }
  return FALSE;
}

gboolean
tutti_grant_use (TuttiVerbsPipe *pipe, const TuttiFrame *data, int strand, TuttiPlace *target)
{
  TuttiGrant grant;

  if (!advance (&pipe->taken, data, &grant))
    return FALSE;
  *target = (TuttiPlace){ grant.address + data->offset, grant.keys[strand] };
  return TRUE;
}

void
tutti_grant_close_if_done (TuttiVerbsPipe *pipe, const TuttiFrame *data)
{
  TuttiGrant grant;

  advance (&pipe->given, data, &grant);
}

void
tutti_grants_revoke (TuttiVerbsPipe *pipe)
{
  g_queue_clear_full (&pipe->given, message_free);
  g_queue_clear_full (&pipe->taken, message_free);
}
