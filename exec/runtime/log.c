/* What is kept of a call that has run: a line with the hashes that `tutti sim` prints, and an entry
 * in the device's recording. */
#include "base/core/log.h"
#include "algos/job/job.h"
#include "algos/select/argcheck.h"
#include "algos/select/auto.h"
#include "base/core/arith.h"
#include "exec/os/clock.h"
#include "exec/runtime/communicator.h"

#define MAX_KEPT_LINES 4096

static uint64_t
hash_team (const TuttiTeam *team, TuttiCall call, const TuttiChoice *choice, TuttiLimits limits)
{
  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (team, &call, choice, limits, NULL);
  const TuttiChoice open = tutti_choice_open ();
  uint64_t sum = tutti_argcheck_applies (&call)
                     ? hash_team (team, tutti_argcheck_call (&call), &open, tutti_argcheck_limits)
                     : 0;

  for (call.rank = 0; recipe != NULL && call.rank < team->size; call.rank++) {
    g_autoptr (TuttiSchedule) schedule = tutti_recipe_schedule (recipe, &call);
    uint64_t hash;

    if (tutti_schedule_hash (schedule, &hash, NULL))
      sum += hash;
  }
  return sum;
}

/* Returns: the sum over all groups of this shape making the call, as with --group; for a group that
 * has no such siblings, over its own ranks. */
static uint64_t
hash_job (const TuttiChooser *chooser, const TuttiCall *call, const TuttiChoice *choice)
{
  const TuttiTeam *own = chooser->comm->team;
  TuttiShape shape = tutti_team_shape (own);
  uint64_t sum = 0;

  if (shape.size == 0 || !tutti_shape_resolve (&shape, own->cluster, NULL))
    return hash_team (own, *call, choice, chooser->limits);
  for (int sibling = 0; sibling < tutti_cluster_size (own->cluster) / shape.size; sibling++) {
    g_autoptr (TuttiTeam) team = tutti_team_of_shape (own->cluster, shape, sibling);
    sum += hash_team (team, *call, choice, chooser->limits);
  }
  return sum;
}

static char *
describe (TuttiChooser *chooser, const TuttiCall *call, const TuttiRecipe *recipe)
{
  const TuttiTeam *team = chooser->comm->team;
  const TuttiShape shape = tutti_team_shape (team);
  GString *text = g_string_new (NULL);
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  const char *source;
  TuttiChoice choice;

  tutti_choose (chooser, call, &choice, &source, NULL);
  g_string_append_printf (text, "op=%s bytes=%" G_GUINT64_FORMAT " dtype=%s in_place=%d ranks=%d",
                          tutti_operator_names[call->op], tutti_call_bytes (call),
                          tutti_dtype_names[call->dtype], call->in_place, team->size);
  if (shape.size > 0)
    g_string_append_printf (text, " group=%d:%d", shape.size, shape.stride);
  g_string_append_printf (text, " source=%s algo=%s", source, recipe->name);
  if (!isnan (recipe->choice.split))
    g_string_append_printf (text, " split=%s",
                            g_ascii_formatd (number, sizeof number, "%g", recipe->choice.split));
  g_string_append_printf (text, " loops=%" G_GUINT64_FORMAT, recipe->n_loops);
  if (!tutti_operator_hides_size (call->op) &&
      tutti_cluster_size (team->cluster) <= TUTTI_MAX_HASHED_RANKS)
    g_string_append_printf (text, " schedule_hash=%016" G_GINT64_MODIFIER "x",
                            hash_job (chooser, call, &choice));
  return g_string_free (text, FALSE);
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
