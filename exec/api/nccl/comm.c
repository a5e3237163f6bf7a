#include "exec/api/nccl/comm.h"

#include "exec/os/clock.h"
#include "exec/os/lock.h"

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static GHashTable *table;

TuttiShimComm *
tutti_shim_comm_new (TuttiShimSettings settings)
{
  TuttiShimComm *comm = g_atomic_rc_box_new0 (TuttiShimComm);

  comm->settings = settings;
  comm->state = TUTTI_NCCL_IN_PROGRESS;
  comm->deadline = INFINITY;
  comm->children = g_ptr_array_new_with_free_func (tutti_shim_comm_unref);
  comm->slots = g_ptr_array_new_with_free_func (g_free);
  pthread_mutex_init (&comm->lock, NULL);
  pthread_cond_init (&comm->settled, NULL);
  return comm;
}

TuttiShimComm *
tutti_shim_comm_ref (TuttiShimComm *comm)
{
  return g_atomic_rc_box_acquire (comm);
}

static void
clear (void *data)
{
  TuttiShimComm *comm = data;
  const TuttiDriver *driver = comm->context.driver;

  tutti_gpu_communicator_free (comm->executor);
  if (driver != NULL && tutti_gpu_context_enter (&comm->context, NULL)) {
    TuttiCuCaptureMode mode = TUTTI_CU_RELAXED;
    driver->ExchangeCaptureMode (&mode);
    g_clear_pointer (&comm->stream, driver->StreamDestroy);
    g_clear_pointer (&comm->buffer, driver->MemFree);
    driver->ExchangeCaptureMode (&mode);
    tutti_gpu_context_leave (&comm->context);
  }
  tutti_gpu_context_close (&comm->context);
  tutti_team_free (comm->team);
  g_clear_pointer (&comm->allowance, tutti_allowance_free);
  g_clear_pointer (&comm->log_lines, g_hash_table_unref);
  g_ptr_array_unref (comm->children);
  g_ptr_array_unref (comm->slots);
  g_free (comm->failure);
  pthread_cond_destroy (&comm->settled);
  pthread_mutex_destroy (&comm->lock);
}

void
tutti_shim_comm_unref (void *comm)
{
  if (comm != NULL)
    g_atomic_rc_box_release_full (comm, clear);
}

void
tutti_shim_comm_register (TuttiShimComm *comm)
{
  pthread_rwlock_wrlock (&table_lock);
  if (table == NULL)
    table = g_hash_table_new (NULL, NULL);

  /* The library may give a handle out again before the thread that destroyed it has come back. */
  g_autoptr (TuttiShimComm) earlier G_GNUC_UNUSED = g_hash_table_lookup (table, comm->handle);
  g_hash_table_insert (table, comm->handle, tutti_shim_comm_ref (comm));
  pthread_rwlock_unlock (&table_lock);
}

void
tutti_shim_comm_unregister (TuttiShimComm *comm)
{
  pthread_rwlock_wrlock (&table_lock);
  const gboolean is_removed = g_hash_table_lookup (table, comm->handle) == comm &&
                              g_hash_table_remove (table, comm->handle);
  pthread_rwlock_unlock (&table_lock);
  if (is_removed)
    tutti_shim_comm_unref (comm);
}

TuttiShimComm *
tutti_shim_comm_find (TuttiNcclComm handle)
{
  pthread_rwlock_rdlock (&table_lock);
  TuttiShimComm *comm = table != NULL ? g_hash_table_lookup (table, handle) : NULL;
  if (comm != NULL)
    tutti_shim_comm_ref (comm);
  pthread_rwlock_unlock (&table_lock);
  return comm;
}

static void
settle_locked (TuttiShimComm *comm, TuttiNcclResult state, const char *failure)
{
  if (comm->state != TUTTI_NCCL_IN_PROGRESS)
    return;
  comm->failure = g_strdup (failure);
  if (failure != NULL)
    tutti_shim_fail (state, "%s", failure);
  comm->state = state;
  if (comm->out != NULL)
    g_atomic_pointer_set (comm->out, comm->handle);
  pthread_cond_broadcast (&comm->settled);
}

void
tutti_shim_comm_settle (TuttiShimComm *comm, TuttiNcclResult state, const char *failure)
{
  TUTTI_HOLD (&comm->lock);
  settle_locked (comm, state, failure);
}

/* Whoever looks enforces the deadline, since the thread of the exchange may be stuck in NCCL. */
static void
check_deadline (TuttiShimComm *comm)
{
  if (comm->state != TUTTI_NCCL_IN_PROGRESS || tutti_now () < comm->deadline)
    return;

  g_autofree char *failure = g_strdup_printf (
      "rank %d of %d: the other ranks did not compare their plans with it within %d s "
      "(TUTTI_NCCL_TIMEOUT); every rank needs libtutti-nccl.so in LD_PRELOAD",
      comm->rank, comm->n_ranks, comm->settings.timeout);
  settle_locked (comm, TUTTI_NCCL_SYSTEM_ERROR, failure);
}

TuttiNcclResult
tutti_shim_comm_poll (TuttiShimComm *comm)
{
  const TuttiNcclResult state = comm->state;

  if (G_LIKELY (state != TUTTI_NCCL_IN_PROGRESS && !comm->has_children))
    return state;

  TUTTI_HOLD (&comm->lock);
  check_deadline (comm);
  for (guint i = comm->children->len; i-- > 0;)
    if (tutti_shim_comm_poll (comm->children->pdata[i]) != TUTTI_NCCL_IN_PROGRESS)
      g_ptr_array_remove_index (comm->children, i);
  comm->has_children = comm->children->len > 0;
  return comm->has_children ? TUTTI_NCCL_IN_PROGRESS : comm->state;
}

/* The lock keeps the program from aborting @comm meanwhile. */
TuttiNcclResult
tutti_shim_library_state (TuttiShimComm *comm)
{
  TUTTI_HOLD (&comm->lock);
  TuttiNcclResult state = TUTTI_NCCL_INVALID_USAGE;

  if (comm->is_closed)
    return state;

  const TuttiNcclResult result = TUTTI_SHIM_PASS (ncclCommGetAsyncError, comm->handle, &state);
  return result != TUTTI_NCCL_SUCCESS ? result : state;
}

TuttiNcclResult
tutti_shim_comm_wait (TuttiShimComm *comm)
{
  TUTTI_HOLD (&comm->lock);

  for (; comm->state == TUTTI_NCCL_IN_PROGRESS; check_deadline (comm)) {
    struct timespec soon;
    clock_gettime (CLOCK_REALTIME, &soon);
    soon.tv_sec++;
    pthread_cond_timedwait (&comm->settled, &comm->lock, &soon);
  }
  return comm->state;
}

TuttiNcclResult
tutti_shim_comm_check (TuttiShimComm *comm, const char *function)
{
  const TuttiNcclResult state = tutti_shim_comm_poll (comm);

  if (G_LIKELY (state == TUTTI_NCCL_SUCCESS))
    return state;
  if (state == TUTTI_NCCL_IN_PROGRESS)
    return tutti_shim_fail (TUTTI_NCCL_INVALID_ARGUMENT,
                            "%s: the communicator is not ready; poll ncclCommGetAsyncError first",
                            function);
  return tutti_shim_fail (state, "%s: the communicator could not be made%s%s", function,
                          comm->failure != NULL ? ": " : "",
                          comm->failure != NULL ? comm->failure : "");
}

static void
abandon (void *data, void *unused G_GNUC_UNUSED)
{
  TuttiShimComm *child = data;
  TUTTI_HOLD (&child->lock);

  child->out = NULL;
  settle_locked (child, TUTTI_NCCL_INVALID_USAGE, NULL);
}

void
tutti_shim_comm_close (TuttiShimComm *comm)
{
  TUTTI_HOLD (&comm->lock);

  comm->is_closed = TRUE;
  if (comm->state == TUTTI_NCCL_SUCCESS && comm->executor != NULL)
    tutti_gpu_communicator_cancel (comm->executor);
  settle_locked (comm, TUTTI_NCCL_INVALID_USAGE, NULL);
  g_ptr_array_foreach (comm->children, abandon, NULL);
}
