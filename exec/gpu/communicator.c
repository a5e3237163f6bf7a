#include "exec/gpu/communicator.h"

#include "algos/rounds/lower.h"
#include "base/core/error.h"
#include "exec/gpu/queue.h"
#include "exec/gpu/rounds/cache.h"
#include "exec/gpu/workspace.h"
#include "exec/os/clock.h"

/* More works than this in one batch allocate. */
#define STACK_WORKS 32

/* A group that takes longer is blocked in the library, and only the abort can end that. */
#define CANCEL_SECONDS 1.0

#define NO_GROUP UINT64_MAX
#define NCCL_BYTE 0 /* ncclInt8 */

struct TuttiGpuCommunicator {
  TuttiNcclComm comm;
  int rank;
  double timeout;
  TuttiTeam *team;
  TuttiSelector selector;
  TuttiLaunchCache *cache; /* these two are NULL if nothing can be lowered */
  TuttiWorkspace *workspace;
  int is_cancelled, n_users; /* its works in the batch that is being queued */
  int n_lowered;             /* counts its works while a batch is prepared */
};

gboolean
tutti_gpu_may_lower (const TuttiSelector *selector, const TuttiTeam *team)
{
  const TuttiShape shape = tutti_team_shape (team);
  TuttiLimits limits = selector->limits;

  if (!tutti_target_is_gpu (limits.target))
    limits.target = TUTTI_FOR_NCCL;
  if (!tutti_choice_goes_to_library (&selector->asked, TUTTI_ALLREDUCE, limits))
    return TRUE;
  if (selector->plan == NULL || tutti_choice_is_vendor (&selector->asked))
    return FALSE;
  for (guint i = 0; i < selector->plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (selector->plan, i);
    const TuttiChoice choice = tutti_plan_entry_choice (entry, limits.target);
    if (tutti_plan_entry_serves (entry, shape, entry->op) &&
        !tutti_choice_goes_to_library (&choice, entry->op, limits))
      return TRUE;
  }
  return FALSE;
}

TuttiGpuCommunicator *
tutti_gpu_communicator_new (TuttiNcclComm comm, const TuttiTeam *team,
                            const TuttiSelector *selector, double timeout, GError **error)
{
  int rank = 0, n_ranks = 0, device = 0;

  if (!tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclCommUserRank, comm, &rank), error) ||
      !tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclCommCount, comm, &n_ranks), error) ||
      !tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclCommCuDevice, comm, &device), error))
    return NULL;
  if (n_ranks != team->size)
    return tutti_refuse_null (error,
                              "the communicator has %d ranks, but %d devices are given for it",
                              n_ranks, team->size);

  g_autoptr (TuttiGpuCommunicator) communicator = g_new (TuttiGpuCommunicator, 1);
  TuttiLimits *limits = &communicator->selector.limits;
  *communicator = (TuttiGpuCommunicator){ comm, rank, timeout,
                                          tutti_team_new (team->cluster, team->devices, team->size),
                                          .selector = *selector };
  if (!tutti_target_is_gpu (limits->target))
    limits->target = tutti_nccl ()->is_rccl ? TUTTI_FOR_RCCL : TUTTI_FOR_NCCL;
  if (tutti_gpu_may_lower (selector, team)) {
    communicator->workspace =
        tutti_workspace_new (device, tutti_lowered_scratch_bytes (*limits), error);
    if (communicator->workspace == NULL)
      return NULL;
    communicator->cache = tutti_launch_cache_new (&communicator->selector, communicator->team);
  }
  return g_steal_pointer (&communicator);
}

void
tutti_gpu_communicator_free (TuttiGpuCommunicator *communicator)
{
  if (communicator == NULL)
    return;
  if (communicator->workspace != NULL) {
    tutti_workspace_free (communicator->workspace, communicator->timeout);
    tutti_launch_cache_free (communicator->cache);
  }
  tutti_team_free (communicator->team);
  g_free (communicator);
}

void
tutti_gpu_communicator_cancel (TuttiGpuCommunicator *communicator)
{
  const double deadline = tutti_now () + CANCEL_SECONDS;

  g_atomic_int_set (&communicator->is_cancelled, TRUE);
  while (g_atomic_int_get (&communicator->n_users) > 0 && tutti_now () < deadline)
    g_usleep (100);
}

static gboolean
find_list (TuttiGpuCommunicator *communicator, const TuttiCall *call, const TuttiLaunchList **list,
           GError **error)
{
  *list = NULL;
  if (call->rank != communicator->rank || call->n_ranks != communicator->team->size)
    return tutti_refuse (error, "a call of rank %d of %d was made on rank %d of %d", call->rank,
                         call->n_ranks, communicator->rank, communicator->team->size);
  return communicator->cache == NULL
             ? tutti_call_check (call, error)
             : tutti_launch_cache_find (communicator->cache, call, list, error);
}

static void
trim (TuttiGpuCommunicator *communicator)
{
  if (communicator->cache != NULL)
    tutti_launch_cache_trim (communicator->cache);
}

gboolean
tutti_gpu_is_lowered (TuttiGpuCommunicator *communicator, const TuttiCall *call,
                      gboolean *is_lowered, GError **error)
{
  const TuttiLaunchList *list;
  const gboolean is_found = find_list (communicator, call, &list, error);

  *is_lowered = list != NULL;
  trim (communicator);
  return is_found;
}

/* How far a work has been queued. */
typedef struct {
  const TuttiGpuWork *work;
  const TuttiLaunchList *list; /* NULL for the library's */
  int phase;                   /* the lowered works of its communicator that come before it */
  guint next;                  /* launch */
  TuttiDtype dtype;            /* of the kernel */
  TuttiKernelArguments arguments;
} Progress;

typedef struct {
  Progress *all;
  int n_works;
  TuttiNcclComm *comms; /* room for those of one group */
} Batch;

static gboolean
bind_buffers (Progress *progress, GError **error)
{
  static const int reductions[] = { [TUTTI_SUM] = TUTTI_BY_SUM,
                                    [TUTTI_PROD] = TUTTI_BY_PROD,
                                    [TUTTI_MIN] = TUTTI_BY_MIN,
                                    [TUTTI_MAX] = TUTTI_BY_MAX,
                                    [TUTTI_AVG] = TUTTI_BY_SUM };
  const TuttiGpuWork *work = progress->work;
  const TuttiCall *call = &work->call;
  const uint64_t *bytes = progress->list->demands.bytes;
  char **buffers = progress->arguments.buffers;
  TuttiOperands checked;

  progress->arguments = (TuttiKernelArguments){
    { (char *) work->input, work->output }, reductions[call->redop], call->n_ranks, 0
  };
  tutti_workspace_get_buffers (work->communicator->workspace, buffers);
  if (!tutti_operands_bind (&checked, &progress->list->demands,
                            &(TuttiBuffers){ work->input, work->output, buffers[TUTTI_SCRATCH] },
                            error))
    return FALSE;

  const uintptr_t addresses = (bytes[TUTTI_INPUT] > 0 ? (uintptr_t) work->input : 0) |
                              (bytes[TUTTI_OUTPUT] > 0 ? (uintptr_t) work->output : 0);
  const gboolean is_aligned = addresses % tutti_dtype_size (call->dtype) == 0;
  progress->dtype = is_aligned ? call->dtype : TUTTI_UINT8;
  return is_aligned || !tutti_operator_reduces (call->op) ||
         tutti_refuse (error, "a GPU reduces %s only at addresses that are multiples of its size",
                       tutti_dtype_names[call->dtype]);
}

static gboolean
prepare (const Batch *batch, const TuttiGpuWork *works, GError **error)
{
  for (int i = 0; i < batch->n_works; i++)
    works[i].communicator->n_lowered = 0;
  for (int i = 0; i < batch->n_works; i++) {
    TuttiGpuCommunicator *communicator = works[i].communicator;
    Progress *progress = &batch->all[i];

    *progress = (Progress){ &works[i], .phase = communicator->n_lowered };
    if (!find_list (communicator, &works[i].call, &progress->list, error) ||
        !(progress->list != NULL ? bind_buffers (progress, error)
                                 : tutti_gpu_check_call (&works[i].call, error)))
      return FALSE;
    communicator->n_lowered += progress->list != NULL;
  }
  return TRUE;
}

static const TuttiGpuLaunch *
next_launch (const Progress *progress)
{
  const GArray *launches = progress->list->launches;
  return progress->next < launches->len ? &g_array_index (launches, TuttiGpuLaunch, progress->next)
                                        : NULL;
}

static gboolean
is_lowered_in (const Progress *progress, int phase)
{
  return progress->phase == phase && progress->list != NULL;
}

/* The @group NO_GROUP is that of the library's own collectives. */
static gboolean
is_member (const Progress *progress, int phase, uint64_t group)
{
  if (group == NO_GROUP)
    return progress->phase == phase && progress->list == NULL;
  return is_lowered_in (progress, phase) && next_launch (progress) != NULL &&
         next_launch (progress)->group == group;
}

static TuttiGpuStatus
add_to_group (Progress *progress)
{
  const TuttiGpuWork *work = progress->work;
  TuttiNcclComm comm = work->communicator->comm;
  TuttiGpuStatus status = TUTTI_GPU_OK;

  if (progress->list == NULL)
    return tutti_gpu_queue (comm, &work->call, work->input, work->output, work->stream);

  const TuttiGpuLaunch *launch = next_launch (progress);
  for (guint i = 0; i < launch->count && status == TUTTI_GPU_OK; i++) {
    const TuttiGpuTransfer *transfer =
        &g_array_index (progress->list->transfers, TuttiGpuTransfer, launch->first + i);
    char *data = progress->arguments.buffers[transfer->buffer] + transfer->offset;
    status = transfer->sends ? TUTTI_NCCL_CALL (ncclSend, data, transfer->bytes, NCCL_BYTE,
                                                transfer->peer, comm, work->stream)
                             : TUTTI_NCCL_CALL (ncclRecv, data, transfer->bytes, NCCL_BYTE,
                                                transfer->peer, comm, work->stream);
  }
  progress->next++;
  return status;
}

static gboolean
is_cancelled (const void *data)
{
  const Batch *batch = data;

  for (int i = 0; i < batch->n_works; i++)
    if (g_atomic_int_get (&batch->all[i].work->communicator->is_cancelled))
      return TRUE;
  return FALSE;
}

/* On a non-blocking communicator the group may not be on its stream yet when it has ended, and the
 * next kernel would overtake it. */
static gboolean
queue_group (const Batch *batch, int phase, uint64_t group, GError **error)
{
  TuttiGpuStatus status = TUTTI_GPU_OK;
  double timeout = 0;
  int n_comms = 0;

  if (is_cancelled (batch))
    return tutti_fail (error, TUTTI_ERROR_LOST, "the communicator was aborted");
  for (int i = 0; i < batch->n_works && status == TUTTI_GPU_OK; i++) {
    const TuttiGpuCommunicator *communicator = batch->all[i].work->communicator;
    if (!is_member (&batch->all[i], phase, group))
      continue;
    if (n_comms == 0 && !tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclGroupStart, ), error))
      return FALSE;
    batch->comms[n_comms++] = communicator->comm;
    timeout = MAX (timeout, communicator->timeout);
    status = add_to_group (&batch->all[i]);
  }
  if (n_comms == 0)
    return TRUE;

  const TuttiNcclResult ended = tutti_nccl ()->ncclGroupEnd ();
  return tutti_gpu_succeeded (
      status != TUTTI_GPU_OK ? status
                             : tutti_nccl_finish_unless ("ncclGroupEnd", ended, batch->comms,
                                                         n_comms, timeout, is_cancelled, batch),
      error);
}

/* Goes as far as the next group, and lowers @group to its number. */
static gboolean
queue_kernels (Progress *progress, uint64_t *group, GError **error)
{
  for (const TuttiGpuLaunch *launch; (launch = next_launch (progress)) != NULL; progress->next++) {
    if (launch->kind == TUTTI_GROUP_LAUNCH) {
      *group = MIN (*group, launch->group);
      break;
    }
    progress->arguments.n_words = (int) launch->count;
    if (!tutti_workspace_launch (
            progress->work->communicator->workspace, progress->dtype, launch->n_blocks,
            &progress->arguments,
            &g_array_index (progress->list->words, TuttiKernelWord, launch->first),
            progress->work->stream, error))
      return FALSE;
  }
  return TRUE;
}

/* The library connects two ranks while a group ends, and both must be in it. So the ranks of one
 * thread share each group. */
static gboolean
queue_rounds (const Batch *batch, int phase, GError **error)
{
  for (;;) {
    uint64_t group = NO_GROUP;
    for (int i = 0; i < batch->n_works; i++)
      if (is_lowered_in (&batch->all[i], phase) && !queue_kernels (&batch->all[i], &group, error))
        return FALSE;
    if (group == NO_GROUP)
      return TRUE;
    if (!queue_group (batch, phase, group, error))
      return FALSE;
  }
}

/* The end is recorded after a failure too, since what was queued before it still uses the scratch.
 */
static gboolean
queue_lowered (const Batch *batch, int phase, GError **error)
{
  const Progress *end = batch->all;

  while (end < batch->all + batch->n_works &&
         (!is_lowered_in (end, phase) ||
          tutti_workspace_acquire (end->work->communicator->workspace, end->work->stream, error)))
    end++;

  gboolean is_queued = end == batch->all + batch->n_works && queue_rounds (batch, phase, error);
  for (const Progress *progress = batch->all; progress < end; progress++)
    if (is_lowered_in (progress, phase))
      is_queued &= tutti_workspace_release (progress->work->communicator->workspace,
                                            progress->work->stream, is_queued ? error : NULL);
  return is_queued;
}

gboolean
tutti_gpu_enqueue (const TuttiGpuWork *works, int n_works, GError **error)
{
  Progress few[STACK_WORKS];
  TuttiNcclComm few_comms[STACK_WORKS];
  g_autofree Progress *many = n_works > STACK_WORKS ? g_new (Progress, n_works) : NULL;
  g_autofree TuttiNcclComm *many_comms = many != NULL ? g_new (TuttiNcclComm, n_works) : NULL;
  const Batch batch = { many != NULL ? many : few, n_works, many != NULL ? many_comms : few_comms };
  gboolean is_queued = prepare (&batch, works, error);
  int n_phases = 0;

  for (int i = 0; i < n_works && is_queued; i++)
    n_phases = MAX (n_phases, batch.all[i].phase + 1);
  for (int i = 0; i < n_works; i++)
    g_atomic_int_inc (&works[i].communicator->n_users);
  for (int phase = 0; phase < n_phases && is_queued; phase++)
    is_queued =
        queue_group (&batch, phase, NO_GROUP, error) && queue_lowered (&batch, phase, error);
  for (int i = 0; i < n_works; i++) {
    trim (works[i].communicator);
    g_atomic_int_add (&works[i].communicator->n_users, -1);
  }
  return is_queued;
}
