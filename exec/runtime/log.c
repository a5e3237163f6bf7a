/* What is kept of a call that has run: a line with the hashes that `tutti sim` prints, and an entry
 * in the device's recording. */
#include "base/core/log.h"
#include "base/core/arith.h"
#include "exec/os/clock.h"
#include "exec/runtime/communicator.h"
#include "exec/runtime/core/describe.h"

#define MAX_KEPT_LINES 4096

static char *
describe (TuttiChooser *chooser, const TuttiCall *call, const TuttiRecipe *recipe)
{
  const char *source;
  TuttiChoice choice;

  tutti_choose (chooser, call, &choice, &source, NULL);
  return tutti_describe_call (chooser->comm->team, call, &choice, chooser->limits, recipe, source);
}

static uint64_t
key_of (const TuttiChooser *chooser, const TuttiCall *call, uint64_t rank_hash)
{
  const uint64_t parts[] = {
    chooser->limits.deterministic, call->op, call->dtype, call->redop, call->root, call->in_place,
    tutti_call_bytes (call)
  };
  uint64_t key = rank_hash;

  for (size_t i = 0; i < G_N_ELEMENTS (parts); i++)
    key = tutti_mix (key, parts[i]);
  return key;
}

void
tutti_log_call (TuttiChooser *chooser, const TuttiCall *call, const TuttiPrepared *prepared)
{
  TuttiCommunicator *comm = chooser->comm;
  const uint64_t rank_hash = tutti_task_hash (prepared->task);
  gpointer key = GSIZE_TO_POINTER (key_of (chooser, call, rank_hash));

  if (comm->log_lines == NULL)
    comm->log_lines = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  if (g_hash_table_size (comm->log_lines) > MAX_KEPT_LINES)
    g_hash_table_remove_all (comm->log_lines);
  if (!g_hash_table_contains (comm->log_lines, key))
    g_hash_table_insert (comm->log_lines, key, describe (chooser, call, prepared->recipe));
  tutti_say ("comm=%s%s%s rank=%d %s rank_hash=%016" G_GINT64_MODIFIER "x", comm->config.name,
             *comm->config.label != '\0' ? " udi=" : "", comm->config.label, comm->rank,
             (const char *) g_hash_table_lookup (comm->log_lines, key), rank_hash);
}

/* A communicator's id is unique in its session, and where rank 0 listens tells sessions apart. */
void
tutti_record_call (const TuttiCommunicator *comm, const TuttiCall *call, double start)
{
  const TuttiCard *first = tutti_engine_card (comm->session->engine, 0);
  const guint8 *address = (const guint8 *) &first->local;
  uint64_t group = tutti_mix (tutti_mix (comm->id, first->machine), first->process);

  if (tutti_engine_size (comm->session->engine) == 1)
    group = tutti_mix (group, comm->device->id);
  for (size_t i = 0; i < first->local.length; i++)
    group = tutti_mix (group, address[i]);
  tutti_recorder_add (comm->device->recorder, group, call, start, tutti_now ());
}
