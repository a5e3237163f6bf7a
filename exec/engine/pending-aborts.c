/* A communicator may fail before this rank has made it. The abort is kept until then. */
#include "exec/engine/private.h"

/* Of each kind; the oldest is forgotten first. */
#define MAX_REMEMBERED 1024

static GList *
find_abort (const TuttiEngine *engine, uint32_t id)
{
  GList *item = engine->pending_aborts.head;

  while (item != NULL && ((const TuttiControlMessage *) item->data)->comm != id)
    item = item->next;
  return item;
}

void
tutti_pending_aborts_add (TuttiEngine *engine, const TuttiControlMessage *message)
{
  /* The abort of a freed communicator must not fail a later one with its id. */
  if (g_queue_find (&engine->freed_ids, GUINT_TO_POINTER (message->comm)) != NULL ||
      find_abort (engine, message->comm) != NULL)
    return;
  if (engine->pending_aborts.length == MAX_REMEMBERED)
    g_free (g_queue_pop_head (&engine->pending_aborts));
  g_queue_push_tail (&engine->pending_aborts, g_memdup2 (message, sizeof *message));
}

void
tutti_pending_aborts_apply (TuttiComm *comm)
{
  GList *item = find_abort (comm->engine, comm->id);

  if (item == NULL)
    return;

  g_autofree TuttiControlMessage *message = item->data;
  g_queue_delete_link (&comm->engine->pending_aborts, item);
  tutti_watchdog_receive (comm->engine, message);
}

void
tutti_pending_aborts_forget (const TuttiComm *comm)
{
  GQueue *ids = &comm->engine->freed_ids;

  if (ids->length == MAX_REMEMBERED)
    g_queue_pop_head (ids);
  g_queue_push_tail (ids, GUINT_TO_POINTER (comm->id));
}
