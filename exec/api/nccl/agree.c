/* The ranks of a new communicator exchange cards through it. */
#include "exec/api/nccl/setup.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/api/nccl/call.h"
#include "exec/api/nccl/places.h"
#include "exec/bootstrap/card.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/clock.h"
#include "exec/os/lock.h"

#include <inttypes.h>

#define MAGIC UINT64_C (0x31636e6974747574) /* "tuttinc1" */

enum { NCCL_BYTE = 0 };

/* What each rank tells all others. Its size must not change, or ranks of different versions would
 * hang before they could compare their terms. */
typedef struct {
  uint64_t magic, nonce;
  TuttiGpuLocation location;
  uint32_t process;
  uint16_t is_idle, error_code;
  char terms[88], failure[384];
} Card;

G_STATIC_ASSERT (sizeof (Card) == 512);

/* Each device's place in the first communicator that filled the plan's cluster, plus 1. */
static pthread_mutex_t places_lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *places;

static int
recall_place (const TuttiShimComm *comm, int found)
{
  TUTTI_HOLD (&places_lock);
  gpointer device = GINT_TO_POINTER (comm->device);

  if (places == NULL)
    places = g_hash_table_new (NULL, NULL);
  if (found != TUTTI_NO_PLACE && !g_hash_table_contains (places, device))
    g_hash_table_insert (places, device, GINT_TO_POINTER (found + 1));
  return GPOINTER_TO_INT (g_hash_table_lookup (places, device)) - 1;
}

static int
known_place (const TuttiShimComm *comm)
{
  const int place = recall_place (comm, TUTTI_NO_PLACE);
  int rank, n_ranks;

  if (comm->settings.plan != NULL &&
      comm->settings.job_size == tutti_cluster_size (comm->settings.plan->cluster))
    return comm->rank + comm->settings.job_offset;
  return place == TUTTI_NO_PLACE && comm->settings.plan != NULL &&
                 tutti_launch_rank (&rank, &n_ranks, NULL) &&
                 n_ranks == tutti_cluster_size (comm->settings.plan->cluster)
             ? rank
             : place;
}

static gboolean
succeeded (const char *function, TuttiNcclResult result, GError **error)
{
  return tutti_nccl_status (function, result) == TUTTI_GPU_OK ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s", tutti_gpu_last_error ());
}

static gboolean
is_wanted (TuttiShimComm *comm, GError **error)
{
  return tutti_shim_comm_poll (comm) == TUTTI_NCCL_IN_PROGRESS ||
         tutti_fail (error, TUTTI_ERROR_TIMEOUT, "given up");
}

/* Waits until a non-blocking library has queued its work, and the stream has done it. */
static gboolean
await_stream (TuttiShimComm *comm, GError **error)
{
  for (; is_wanted (comm, error); g_usleep (TUTTI_SHIM_PAUSE_US)) {
    const TuttiNcclResult state = tutti_shim_library_state (comm);
    if (state == TUTTI_NCCL_IN_PROGRESS)
      continue;
    if (!succeeded ("ncclAllGather", state, error))
      return FALSE;

    const int code = comm->context.driver->StreamQuery (comm->stream);
    if (code != TUTTI_CU_NOT_READY)
      return tutti_driver_check (code, "compare the ranks' plans", error);
  }
  return FALSE;
}

static void
set_deadline (TuttiShimComm *comm, double deadline)
{
  TUTTI_HOLD (&comm->lock);
  comm->deadline = deadline;
}

/* The buffer stays until the communicator goes, because freeing it waits for the whole GPU. */
static gboolean
gather_on_device (TuttiShimComm *comm, const Card *own, Card *cards, GError **error)
{
  const TuttiDriver *driver = comm->context.driver;
  const size_t bytes = comm->n_ranks * sizeof (Card);

  if (comm->buffer == NULL &&
      !(tutti_driver_check (driver->StreamCreate (&comm->stream, TUTTI_CU_NON_BLOCKING),
                            "make a stream", error) &&
        tutti_driver_check (driver->MemAlloc (&comm->buffer, bytes), "allocate", error)))
    return FALSE;

  Card *slot = (Card *) comm->buffer + comm->rank;
  return tutti_driver_check (driver->CopyToDevice (slot, own, sizeof *own, comm->stream),
                             "copy to the GPU", error) &&
         is_wanted (comm, error) &&
         succeeded ("ncclAllGather",
                    TUTTI_SHIM_PASS (ncclAllGather, slot, comm->buffer, sizeof *own, NCCL_BYTE,
                                     comm->handle, comm->stream),
                    error) &&
         await_stream (comm, error) &&
         tutti_driver_check (driver->CopyToHost (cards, comm->buffer, bytes, comm->stream),
                             "copy from the GPU", error) &&
         await_stream (comm, error);
}

static gboolean
check_cards (Card *cards, int n_ranks, GError **error)
{
  for (int rank = 0; rank < n_ranks; rank++) {
    Card *card = &cards[rank];
    card->terms[sizeof card->terms - 1] = card->failure[sizeof card->failure - 1] = '\0';
    if (card->magic != MAGIC)
      return tutti_fail (error, TUTTI_ERROR_MISMATCH,
                         "rank %d does not run under tutti; every rank needs libtutti-nccl.so in "
                         "LD_PRELOAD",
                         rank);
    if (*card->failure != '\0')
      return tutti_fail (error, card->error_code, "on rank %d, %s", rank, card->failure);
  }
  for (int rank = 1; rank < n_ranks; rank++)
    if (!g_str_equal (cards[rank].terms, cards[0].terms))
      return tutti_fail (error, TUTTI_ERROR_MISMATCH,
                         "all ranks need the same TUTTI_PLAN, but rank 0 has \"%s\" and rank %d "
                         "has \"%s\"",
                         cards[0].terms, rank, cards[rank].terms);
  return TRUE;
}

/* Fails on all ranks if any card tells of a failure. */
static gboolean
exchange (TuttiShimComm *comm, const Card *own, Card *cards, GError **error)
{
  TuttiCuCaptureMode relaxed = TUTTI_CU_RELAXED; /* another thread may be capturing a graph */

  cards[0] = *own;
  if (comm->n_ranks > 1) {
    if ((comm->context.driver == NULL &&
         !tutti_gpu_context_open (&comm->context, comm->device, error)) ||
        !tutti_gpu_context_enter (&comm->context, error))
      return FALSE;
    comm->context.driver->ExchangeCaptureMode (&relaxed);
    set_deadline (comm, tutti_now () + comm->settings.timeout);

    const gboolean is_gathered = gather_on_device (comm, own, cards, error);
    tutti_gpu_context_leave (&comm->context);
    if (!is_gathered)
      return FALSE;
    set_deadline (comm, INFINITY);
  }
  return check_cards (cards, comm->n_ranks, error);
}

static void
find_team (TuttiShimComm *comm, const Card *cards)
{
  const TuttiPlan *plan = comm->settings.plan;
  const TuttiCluster *cluster = plan->cluster;
  g_autofree TuttiGpuLocation *locations = g_new (TuttiGpuLocation, comm->n_ranks);
  gboolean has_other_hosts;

  for (int rank = 0; rank < comm->n_ranks; rank++)
    locations[rank] = cards[rank].location;
  comm->team = tutti_locate_team (plan, locations, comm->n_ranks, &has_other_hosts);
  comm->shape = comm->team != NULL ? tutti_team_shape (comm->team) : (TuttiShape){ 0, 0 };
  if (comm->team != NULL && comm->n_ranks == tutti_cluster_size (cluster))
    recall_place (comm, comm->team->devices[comm->rank]);
  if (comm->rank == 0 && (comm->shape.size == 0 || has_other_hosts))
    tutti_say ("TUTTI_PLAN is for %d nodes of %d ranks, and these %d %s", cluster->nodes,
               cluster->devices_per_node, comm->n_ranks,
               has_other_hosts      ? "are spread otherwise; they follow it, but may be slow"
               : comm->team == NULL ? "have no place in it, so NCCL serves their calls"
                                    : "are not evenly spaced in it, so NCCL serves their calls");
}

static gboolean
make_executor (TuttiShimComm *comm, GError **error)
{
  const TuttiPlan *plan = comm->settings.plan;
  const TuttiTarget target = tutti_nccl ()->is_rccl ? TUTTI_FOR_RCCL : TUTTI_FOR_NCCL;
  gboolean has_schedules = FALSE;

  comm->selector = (TuttiSelector){ plan,
                                    tutti_choice_open (),
                                    { plan->buffer_bytes, plan->deterministic, target } };
  for (guint i = 0; i < plan->entries->len && comm->n_ranks > 1; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    has_schedules |= tutti_plan_entry_serves (entry, comm->shape, entry->op) &&
                     !tutti_choice_is_vendor (&entry->choice);
  }
  if (!has_schedules || !is_wanted (comm, error))
    return !has_schedules;
  comm->allowance = tutti_allowance_new (comm->n_ranks);
  comm->executor = tutti_gpu_communicator_new (comm->handle, comm->team, &comm->selector,
                                               TUTTI_NCCL_PATIENCE, error);
  return comm->executor != NULL;
}

static gboolean
prepare (TuttiShimComm *comm, const Card *cards, GError **error)
{
  const Card *own = &cards[comm->rank];
  int n_in_process = 0;

  for (int rank = 0; rank < comm->n_ranks; rank++)
    n_in_process +=
        cards[rank].process == own->process && cards[rank].location.host == own->location.host;
  if (comm->settings.plan != NULL)
    find_team (comm, cards);
  return (comm->settings.record_folder == NULL ||
          tutti_shim_begin_recording (comm, n_in_process == 1, error)) &&
         (comm->settings.plan == NULL || make_executor (comm, error));
}

static Card
card_of (const TuttiShimComm *comm)
{
  const TuttiShimSettings *settings = &comm->settings;
  const TuttiCard host = tutti_card_of_caller (settings->host_id);
  Card card = {
    MAGIC,
    tutti_mix (tutti_mix (tutti_mix (host.host, host.process), (uintptr_t) comm),
               g_get_real_time ()),
    { host.host, comm->device, known_place (comm) },
    host.process,
    .is_idle = settings->plan == NULL && settings->record_folder == NULL && !settings->logs,
    .error_code = TUTTI_ERROR_INPUT,
  };

  g_strlcpy (card.terms, settings->terms, sizeof card.terms);
  g_strlcpy (card.failure, settings->failure != NULL ? settings->failure : "", sizeof card.failure);
  return card;
}

/* A second exchange tells all ranks if one could not get ready, for which they would wait. */
gboolean
tutti_shim_agree (TuttiShimComm *comm, GError **error)
{
  Card own = card_of (comm);
  g_autofree Card *cards = g_new (Card, comm->n_ranks);
  g_autoptr (GError) failure = NULL;

  if (!exchange (comm, &own, cards, error))
    return FALSE;
  comm->id = cards[0].nonce;
  comm->is_idle = TRUE;
  for (int rank = 0; rank < comm->n_ranks; rank++)
    comm->is_idle &= cards[rank].is_idle;
  if (comm->is_idle)
    return TRUE;
  if (!prepare (comm, cards, &failure)) {
    own.error_code = failure->code;
    g_strlcpy (own.failure, failure->message, sizeof own.failure);
  }
  if (!exchange (comm, &own, cards, error))
    return FALSE;
  if (comm->settings.logs)
    tutti_say ("comm=%016" PRIx64 " rank=%d ranks=%d device=%d place=%d group=%d:%d library=%s, %s",
               comm->id, comm->rank, comm->n_ranks, comm->device,
               comm->team != NULL ? comm->team->devices[comm->rank] : TUTTI_NO_PLACE,
               comm->shape.size, comm->shape.stride, tutti_nccl ()->path, comm->settings.terms);
  return TRUE;
}
