/* What is kept of the program's calls: a line for TUTTI_LOG, and an entry for TUTTI_RECORD. */
#include "algos/select/auto.h"
#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/api/nccl/call.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/clock.h"
#include "exec/os/lock.h"
#include "exec/runtime/core/describe.h"

#include <inttypes.h>

enum { MAX_KEPT_LINES = 4096, WHOLE_PROCESS = -1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the recorders */

/* As in libhccl, a device keeps one recording of all its communicators. The first of them may hold
 * only some of the ranks that a launcher started. */
gboolean
tutti_shim_begin_recording (TuttiShimComm *comm, gboolean is_alone, GError **error)
{
  static GHashTable *recorders;
  TUTTI_HOLD (&lock);
  int rank, n_ranks, owner = WHOLE_PROCESS;

  if (recorders == NULL)
    recorders = g_hash_table_new (NULL, NULL);
  if (!is_alone || !tutti_is_launched () || !tutti_launch_rank (&rank, &n_ranks, NULL) ||
      n_ranks < comm->n_ranks ||
      g_hash_table_contains (recorders, GINT_TO_POINTER (comm->device))) {
    owner = comm->device;
    rank = comm->rank;
    n_ranks = comm->n_ranks;
  }
  comm->recorder = g_hash_table_lookup (recorders, GINT_TO_POINTER (owner));
  if (comm->recorder == NULL)
    comm->recorder = tutti_recorder_new (comm->settings.record_folder, rank, n_ranks, error);
  if (comm->recorder == NULL)
    return tutti_fail_at (error, "TUTTI_RECORD: ");
  g_hash_table_insert (recorders, GINT_TO_POINTER (owner), comm->recorder);
  return TRUE;
}

void
tutti_shim_flush_recording (const TuttiShimComm *comm)
{
  TUTTI_HOLD (&lock);
  g_autoptr (GError) error = NULL;

  if (comm->recorder != NULL && !tutti_recorder_flush (comm->recorder, &error))
    tutti_say ("TUTTI_RECORD: %s", error->message);
}

static void
record (const TuttiShimComm *comm, const TuttiCall *call, double start, double end)
{
  TUTTI_HOLD (&lock);
  tutti_recorder_add (comm->recorder, comm->id, call, start, end);
}

/* Calls with the same times overlap in a replay, so each message can have a line of its own. A
 * gather is the messages that it is made of. */
static void
record_messages (const TuttiShimCall *call, TuttiCall translated, double start, double end)
{
  const gboolean is_root = call->function == TUTTI_SHIM_GATHER && call->peer == translated.rank;
  const int n_blocks = is_root ? translated.n_ranks - 1 : 1;
  g_autofree TuttiBlock *blocks = g_new (TuttiBlock, n_blocks);

  for (int i = 0; i < n_blocks; i++)
    blocks[i] = (TuttiBlock){ is_root ? i + (i >= translated.rank) : call->peer, 0, call->count };
  translated.sends = translated.recvs = blocks;
  *(is_root || call->function == TUTTI_SHIM_RECV ? &translated.n_recvs : &translated.n_sends) =
      n_blocks;
  record (call->comm, &translated, start, end);
}

/* Hashing a job writes every rank's schedule, so a call's text is kept. */
static const char *
describe_lowered (TuttiShimComm *comm, const TuttiCall *call)
{
  g_autofree char *key = g_strdup_printf ("%d %d %d %d %d %" PRIu64, call->op, call->dtype,
                                          call->redop, call->root, call->in_place, call->count);
  TuttiSelection selection;

  if (comm->log_lines == NULL)
    comm->log_lines = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  if (g_hash_table_size (comm->log_lines) > MAX_KEPT_LINES)
    g_hash_table_remove_all (comm->log_lines);

  char *text = g_hash_table_lookup (comm->log_lines, key);
  if (text != NULL && !tutti_operator_lists_blocks (call->op))
    return text;
  tutti_select (&comm->selector, comm->team, call, &selection, NULL);

  const TuttiLimits limits = comm->selector.limits;
  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (comm->team, call, &selection.choice, limits, NULL);
  text = tutti_describe_call (comm->team, call, &selection.choice, limits, recipe, "plan");
  g_hash_table_insert (comm->log_lines, g_steal_pointer (&key), text);
  return text;
}

static void
log_call (const TuttiShimCall *call, const TuttiCall *translated, gboolean is_exact)
{
  TuttiShimComm *comm = call->comm;
  const TuttiPlanEntry *entry = is_exact ? tutti_shim_entry (comm, translated) : NULL;
  const size_t size = tutti_dtype_size (translated->dtype);

  if (call->is_lowered)
    tutti_say ("comm=%016" PRIx64 " rank=%d %s", comm->id, comm->rank,
               describe_lowered (comm, translated));
  else
    tutti_say ("comm=%016" PRIx64 " rank=%d op=%s bytes=%" PRIu64 " ranks=%d source=%s algo=vendor",
               comm->id, comm->rank, tutti_operator_names[translated->op],
               translated->op == TUTTI_SENDRECV ? call->count * size
                                                : tutti_call_bytes (translated),
               comm->n_ranks,
               entry != NULL && tutti_choice_is_vendor (&entry->choice) ? "plan" : "library");
}

void
tutti_shim_report (const TuttiShimCall *calls, int n_calls, double start)
{
  const double end = MAX (tutti_now (), start + 2e-9);

  for (const TuttiShimCall *call = calls; call < calls + n_calls; call++) {
    TuttiCall translated;
    if (!tutti_shim_reports (call->comm) || call->count == 0)
      continue;

    const gboolean is_exact = tutti_shim_translate (call, &translated);
    if (call->comm->settings.logs)
      log_call (call, &translated, is_exact);
    if (call->comm->recorder != NULL && translated.op == TUTTI_SENDRECV)
      record_messages (call, translated, start, end);
    else if (call->comm->recorder != NULL)
      record (call->comm, &translated, start, end);
  }
}
