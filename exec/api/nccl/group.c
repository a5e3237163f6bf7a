#include "exec/api/nccl/group.h"

#include "exec/os/clock.h"

typedef struct {
  TuttiNcclOp op;
  TuttiNcclComm handle;
} Reduction;

/* The arrays are kept for the thread's next group. */
typedef struct {
  int depth;
  TuttiNcclResult error;
  gboolean has_lowered, reports;
  GArray *calls, *setups;
  GArray *reductions; /* that the program has destroyed, but held calls may still name */
  GPtrArray *closed;
} Group;

static void
free_group (void *data)
{
  Group *group = data;

  g_array_unref (group->calls);
  g_array_unref (group->setups);
  g_array_unref (group->reductions);
  g_ptr_array_unref (group->closed);
  g_free (group);
}

static GPrivate thread_group = G_PRIVATE_INIT (free_group);

static void
clear_call (void *call)
{
  tutti_shim_comm_unref (((TuttiShimCall *) call)->comm);
}

static Group *
own_group (void)
{
  Group *group = g_private_get (&thread_group);

  if (G_LIKELY (group != NULL))
    return group;
  group = g_new (Group, 1);
  *group = (Group){ .calls = g_array_new (FALSE, FALSE, sizeof (TuttiShimCall)),
                    .setups = g_array_new (FALSE, FALSE, sizeof (TuttiShimSetup)),
                    .reductions = g_array_new (FALSE, FALSE, sizeof (Reduction)),
                    .closed = g_ptr_array_new_with_free_func (tutti_shim_comm_unref) };
  g_array_set_clear_func (group->calls, clear_call);
  g_array_set_clear_func (group->setups, tutti_shim_setup_clear);
  g_private_set (&thread_group, group);
  return group;
}

static Group *
open_group (void)
{
  Group *group = tutti_shim_nesting == 0 ? g_private_get (&thread_group) : NULL;

  return group != NULL && group->depth > 0 ? group : NULL;
}

/* Calls that are passed on are held too, since a lowered one may follow that has to go first. */
gboolean
tutti_shim_group_hold (const TuttiShimCall *call)
{
  Group *group = tutti_shim_holds_groups () ? open_group () : NULL;

  if (group == NULL)
    return FALSE;
  if (call->comm != NULL)
    tutti_shim_comm_ref (call->comm);
  g_array_append_vals (group->calls, call, 1);
  group->has_lowered |= call->is_lowered;
  group->reports |= tutti_shim_reports (call->comm);
  return TRUE;
}

gboolean
tutti_shim_group_hold_setup (const TuttiShimSetup *setup)
{
  Group *group = open_group ();

  if (group != NULL)
    g_array_append_vals (group->setups, setup, 1);
  return group != NULL;
}

void
tutti_shim_group_keep (TuttiShimComm *comm)
{
  Group *group = open_group ();

  if (group != NULL)
    g_ptr_array_add (group->closed, tutti_shim_comm_ref (comm));
}

TuttiNcclResult
tutti_shim_group_fail (TuttiNcclResult result)
{
  Group *group = open_group ();

  if (group != NULL && group->error == TUTTI_NCCL_SUCCESS)
    group->error = result;
  return result;
}

static TuttiNcclResult
first_error (TuttiNcclResult first, TuttiNcclResult second)
{
  return tutti_shim_is_error (first) ? first : second;
}

static TuttiNcclResult
pass_all (const TuttiShimCall *calls, int n_calls)
{
  TuttiNcclResult result = TUTTI_NCCL_SUCCESS;

  for (int i = 0; i < n_calls; i++)
    result = first_error (result, tutti_shim_pass (&calls[i]));
  return result;
}

/* Another thread may abort the communicator meanwhile, which frees its handle. */
static TuttiNcclResult
library_state_of (const TuttiShimCall *call)
{
  TuttiNcclResult state = TUTTI_NCCL_INVALID_USAGE;

  if (call->comm != NULL)
    return tutti_shim_library_state (call->comm);

  const TuttiNcclResult result = TUTTI_SHIM_PASS (ncclCommGetAsyncError, call->handle, &state);
  return result != TUTTI_NCCL_SUCCESS ? result : state;
}

/* A non-blocking communicator takes no call until its last group is on the stream. All are asked
 * each time, since one may wait for ever for another that has failed. */
static TuttiNcclResult
await_queued (const TuttiShimCall *calls, int n_calls)
{
  for (const double deadline = tutti_now () + TUTTI_NCCL_PATIENCE; tutti_now () < deadline;
       g_usleep (10)) {
    gboolean is_pending = FALSE;

    for (int i = 0; i < n_calls; i++) {
      const TuttiNcclResult state = library_state_of (&calls[i]);
      if (tutti_shim_is_error (state))
        return state;
      is_pending |= state == TUTTI_NCCL_IN_PROGRESS;
    }
    if (!is_pending)
      return TUTTI_NCCL_SUCCESS;
  }
  return tutti_shim_fail (TUTTI_NCCL_SYSTEM_ERROR, "ncclGroupEnd is still in progress after %g s",
                          TUTTI_NCCL_PATIENCE);
}

/* Each stretch of calls that are passed on is one group of the library. The first is the one that
 * the program opened, which also has the calls that we do not intercept. */
static TuttiNcclResult
queue_in_turns (TuttiShimCall *calls, int n_calls)
{
  g_autofree int *ends = tutti_shim_order (calls, n_calls);
  TuttiNcclResult result = TUTTI_NCCL_SUCCESS;

  for (int first = 0;;) {
    int end = first;
    while (end < n_calls && !calls[end].is_lowered)
      end++;
    result = pass_all (calls + first, end - first);
    result = first_error (result, TUTTI_SHIM_PASS (ncclGroupEnd, ));
    if (result == TUTTI_NCCL_IN_PROGRESS && end < n_calls)
      result = await_queued (calls, n_calls);
    for (first = end; result == TUTTI_NCCL_SUCCESS && first < n_calls && calls[first].is_lowered;
         first = ends[first])
      result = tutti_shim_lower (calls + first, ends[first] - first);
    if (result != TUTTI_NCCL_SUCCESS || first == n_calls ||
        (result = TUTTI_SHIM_PASS (ncclGroupStart, )) != TUTTI_NCCL_SUCCESS)
      return result;
  }
}

static TuttiNcclResult
check_open (const TuttiShimCall *calls, int n_calls)
{
  for (int i = 0; i < n_calls; i++)
    if (calls[i].comm != NULL && calls[i].comm->is_closed)
      return tutti_shim_fail (TUTTI_NCCL_INVALID_USAGE,
                              "%s: the communicator was destroyed before the group ended",
                              tutti_shim_call_name (&calls[i]));
  return TUTTI_NCCL_SUCCESS;
}

/* With an @estimate, the library only simulates the calls, all as its own. */
static TuttiNcclResult
end_outermost (Group *group, void *estimate)
{
  TuttiShimCall *calls = (TuttiShimCall *) group->calls->data;
  const int n_calls = (int) group->calls->len;
  const double start = group->reports ? tutti_now () : 0;
  TuttiNcclResult result = first_error (group->error, check_open (calls, n_calls));

  if (result == TUTTI_NCCL_SUCCESS && group->has_lowered && estimate == NULL) {
    result = queue_in_turns (calls, n_calls);
  } else {
    result = result == TUTTI_NCCL_SUCCESS ? pass_all (calls, n_calls) : result;
    result =
        first_error (result, estimate != NULL ? TUTTI_SHIM_PASS (ncclGroupSimulateEnd, estimate)
                                              : TUTTI_SHIM_PASS (ncclGroupEnd, ));
  }
  if (group->reports && estimate == NULL && !tutti_shim_is_error (result))
    tutti_shim_report (calls, n_calls, start);
  if (group->reductions->len > 0 && result == TUTTI_NCCL_IN_PROGRESS)
    result = await_queued (calls, n_calls);
  for (guint i = 0; i < group->reductions->len; i++) {
    const Reduction *reduction = &g_array_index (group->reductions, Reduction, i);
    result =
        first_error (result, TUTTI_SHIM_PASS (ncclRedOpDestroy, reduction->op, reduction->handle));
  }
  result =
      tutti_shim_set_up ((TuttiShimSetup *) group->setups->data, (int) group->setups->len, result);
  g_array_set_size (group->calls, 0);
  g_array_set_size (group->setups, 0);
  g_array_set_size (group->reductions, 0);
  g_ptr_array_set_size (group->closed, 0);
  group->error = TUTTI_NCCL_SUCCESS;
  group->has_lowered = group->reports = FALSE;
  return result;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclGroupStart (void)
{
  const TuttiNcclResult result = TUTTI_SHIM_PASS (ncclGroupStart, );

  if (result == TUTTI_NCCL_SUCCESS && tutti_shim_nesting == 0)
    own_group ()->depth++;
  return result;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclGroupEnd (void)
{
  Group *group = open_group ();

  return group != NULL && --group->depth == 0 ? end_outermost (group, NULL)
                                              : TUTTI_SHIM_PASS (ncclGroupEnd, );
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclGroupSimulateEnd (void *estimate)
{
  Group *group = tutti_shim_library ()->ncclGroupSimulateEnd != NULL ? open_group () : NULL;

  return group != NULL && --group->depth == 0 ? end_outermost (group, estimate)
                                              : TUTTI_SHIM_PASS (ncclGroupSimulateEnd, estimate);
}

/* PyTorch destroys a reduction of its own making right after the call, inside its group. */
TUTTI_NCCL_EXPORT TuttiNcclResult
ncclRedOpDestroy (TuttiNcclOp op, TuttiNcclComm handle)
{
  Group *group = open_group ();
  const Reduction reduction = { op, handle };

  if (group == NULL || group->calls->len == 0)
    return TUTTI_SHIM_PASS (ncclRedOpDestroy, op, handle);
  g_array_append_val (group->reductions, reduction);
  return TUTTI_NCCL_SUCCESS;
}
