#include "exec/api/nccl/setup.h"

#include "exec/os/lock.h"

/* This is the program's own wait, which it ends by aborting the communicator. */
static TuttiNcclResult
await_library (TuttiShimComm *comm)
{
  TuttiNcclResult state;

  while ((state = tutti_shim_library_state (comm)) == TUTTI_NCCL_IN_PROGRESS)
    g_usleep (TUTTI_SHIM_PAUSE_US);
  return state;
}

static TuttiNcclResult
read_identity (TuttiShimComm *comm)
{
  TUTTI_HOLD (&comm->lock);
  TuttiNcclComm handle = comm->handle;
  TuttiNcclResult result = TUTTI_NCCL_INVALID_USAGE;

  if (!comm->is_closed &&
      (result = TUTTI_SHIM_PASS (ncclCommUserRank, handle, &comm->rank)) == TUTTI_NCCL_SUCCESS &&
      (result = TUTTI_SHIM_PASS (ncclCommCount, handle, &comm->n_ranks)) == TUTTI_NCCL_SUCCESS)
    result = TUTTI_SHIM_PASS (ncclCommCuDevice, handle, &comm->device);
  return result;
}

static void
adopt_handle (TuttiShimComm *comm, TuttiNcclComm handle)
{
  TUTTI_HOLD (&comm->lock);
  comm->handle = handle;
}

/* Children that share their parent's resources must use them in the same order on all ranks. */
static TuttiNcclResult
await_handle (const TuttiShimSetup *setup)
{
  TuttiShimComm *comm = setup->comm;
  TuttiNcclResult state = TUTTI_NCCL_SUCCESS;

  if (setup->parent != NULL) {
    /* A parent that has failed can still be shrunk. */
    state = await_library (setup->parent);
    if (setup->parent->is_closed || *setup->slot == NULL)
      return tutti_shim_is_error (state) ? state : TUTTI_NCCL_INVALID_USAGE;
    adopt_handle (comm, *setup->slot);
    tutti_shim_comm_register (comm);
  }
  if (setup->sibling != NULL)
    tutti_shim_comm_wait (setup->sibling);
  state = await_library (comm);
  return state == TUTTI_NCCL_SUCCESS ? read_identity (comm) : state;
}

static void *
run_setup (void *data)
{
  g_autofree TuttiShimSetup *setup = data;
  g_autoptr (GError) error = NULL;

  tutti_shim_nesting++;

  TuttiNcclResult state = await_handle (setup);
  if (state == TUTTI_NCCL_SUCCESS && !tutti_shim_agree (setup->comm, &error)) {
    state = tutti_shim_result_of (error, TUTTI_NCCL_INVALID_USAGE);
    g_prefix_error (&error, "rank %d of %d: ", setup->comm->rank, setup->comm->n_ranks);
  }
  tutti_shim_comm_settle (setup->comm, state, error != NULL ? error->message : NULL);
  tutti_shim_setup_clear (setup);
  return NULL;
}

void
tutti_shim_setup_clear (void *data)
{
  TuttiShimSetup *setup = data;

  tutti_shim_comm_unref (setup->comm);
  tutti_shim_comm_unref (setup->parent);
  tutti_shim_comm_unref (setup->sibling);
}

static TuttiShimComm *
add_child (TuttiShimComm *parent, TuttiShimComm *child)
{
  TUTTI_HOLD (&parent->lock);
  const guint n_before = parent->children->len;

  g_ptr_array_add (parent->children, tutti_shim_comm_ref (child));
  parent->has_children = TRUE;
  return n_before > 0 ? tutti_shim_comm_ref (parent->children->pdata[n_before - 1]) : NULL;
}

/* Returns: whether the library itself is still at work. */
static gboolean
start (const TuttiShimSetup *asked)
{
  TuttiShimSetup *setup = g_new0 (TuttiShimSetup, 1);
  TuttiShimComm *comm = setup->comm = tutti_shim_comm_ref (asked->comm);
  pthread_t thread;

  if (asked->parent != NULL) {
    setup->parent = tutti_shim_comm_ref (asked->parent);
    setup->slot = asked->slot;
    setup->sibling = add_child (asked->parent, comm);
  } else {
    comm->handle = comm->handle != NULL ? comm->handle : *asked->slot;
    tutti_shim_comm_register (comm);
  }

  const gboolean is_pending =
      tutti_shim_library_state (asked->parent != NULL ? asked->parent : comm) ==
      TUTTI_NCCL_IN_PROGRESS;
  if (pthread_create (&thread, NULL, run_setup, setup) == 0) {
    pthread_detach (thread);
  } else {
    tutti_shim_comm_settle (comm, TUTTI_NCCL_SYSTEM_ERROR, "cannot start a thread");
    tutti_shim_setup_clear (setup);
    g_free (setup);
  }
  return is_pending;
}

TuttiNcclResult
tutti_shim_set_up (const TuttiShimSetup *setups, int n_setups, TuttiNcclResult result)
{
  gboolean is_pending = result == TUTTI_NCCL_IN_PROGRESS;

  if (tutti_shim_is_error (result))
    return result;
  for (int i = 0; i < n_setups; i++)
    is_pending |= start (&setups[i]);
  for (int i = 0; i < n_setups && !is_pending; i++) {
    const TuttiNcclResult state = tutti_shim_comm_wait (setups[i].comm);
    result = result == TUTTI_NCCL_SUCCESS ? state : result;
    if (setups[i].parent != NULL)
      tutti_shim_comm_poll (setups[i].parent); /* which lets go of the child */
  }
  return result;
}
