/* A communicator may fail before this rank has made it. The news is kept until then. */
#include "exec/engine/private.h"

/* Of each kind; the oldest is forgotten first. */
#define MAX_REMEMBERED 1024

static GList *
find_abort (const TuttiEngine *engine, uint32_t id)
{
  GList *item = engine->early_aborts.head;

  while (item != NULL && ((const TuttiNotice *) item->data)->comm != id)
    item = item->next;
  return item;
}

void
tutti_absent_keep_abort (TuttiEngine *engine, const TuttiNotice *notice)
{
  /* News of a freed communicator must not fail a later one with its id. */
  if (g_queue_find (&engine->freed_ids, GUINT_TO_POINTER (notice->comm)) != NULL ||
      find_abort (engine, notice->comm) != NULL)
    return;
  if (engine->early_aborts.length == MAX_REMEMBERED)
    g_free (g_queue_pop_head (&engine->early_aborts));
  g_queue_push_tail (&engine->early_aborts, g_memdup2 (notice, sizeof *notice));
}

void
tutti_absent_note_made (TuttiComm *comm)
{
  GList *item = find_abort (comm->engine, comm->id);

  if (item == NULL)
    return;

  g_autofree TuttiNotice *notice = item->data;
  g_queue_delete_link (&comm->engine->early_aborts, item);
  tutti_watchdog_hear (comm->engine, notice);
}

void
tutti_absent_note_freed (const TuttiComm *comm)
{
  GQueue *ids = &comm->engine->freed_ids;

  if (ids->length == MAX_REMEMBERED)
    g_queue_pop_head (ids);
  g_queue_push_tail (ids, GUINT_TO_POINTER (comm->id));
}

void
tutti_absent_clear (TuttiEngine *engine)
{
  g_queue_clear_full (&engine->early_aborts, g_free);
  g_queue_clear (&engine->freed_ids);
}
