#include "exec/runtime/communicator.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/memory/heap.h"

/* Calls that remain get this long to end when their communicator is destroyed. */
#define LAST_CALLS_SECONDS 0.6

TuttiHandleKind tutti_communicator_kind = { .size = sizeof (TuttiCommunicator) };

static _Atomic int process_determinism;

gboolean
tutti_communicator_check (const char *call, const TuttiCommunicator *comm, GError **error)
{
  return G_LIKELY (tutti_handle_check (comm, &tutti_communicator_kind) != NULL) ||
         tutti_refuse (error, "%s: " TUTTI_NO_COMMUNICATOR, call);
}

static int
default_determinism (const TuttiDevice *device)
{
  return device->deterministic != TUTTI_NO_LEVEL ? device->deterministic : process_determinism;
}

int
tutti_get_determinism (TuttiDevice *device)
{
  if (device == NULL)
    return process_determinism;

  TUTTI_LOCK_DEVICE (device);
  return default_determinism (device);
}

void
tutti_set_determinism (TuttiDevice *device, int level)
{
  if (device == NULL) {
    process_determinism = level;
    return;
  }

  TUTTI_LOCK_DEVICE (device);
  device->deterministic = level;
  for (guint i = 0; i < device->comms->len; i++)
    ((TuttiCommunicator *) device->comms->pdata[i])->config.deterministic = level;
}

static TuttiCommunicator *
find_named (const TuttiDevice *device, const char *name)
{
  for (guint i = 0; i < device->comms->len; i++) {
    TuttiCommunicator *comm = device->comms->pdata[i];
    if (g_str_equal (comm->config.name, name))
      return comm;
  }
  return NULL;
}

TuttiCommunicator *
tutti_communicator_find (TuttiDevice *device, const char *name)
{
  TUTTI_LOCK_DEVICE (device);

  return find_named (device, name);
}

static TuttiScratch *
share_scratch (const TuttiDevice *device, const char *name)
{
  TuttiScratch *scratch = NULL;

  for (guint i = 0; *name != '\0' && i < device->comms->len; i++) {
    const TuttiCommunicator *comm = device->comms->pdata[i];
    if (g_str_equal (comm->config.scratch_name, name))
      scratch = comm->scratch;
  }
  if (scratch == NULL)
    scratch = g_new0 (TuttiScratch, 1);
  scratch->n_users++;
  return scratch;
}

static void
empty_scratch (TuttiScratch *scratch)
{
  if (scratch->start != NULL)
    tutti_heap_free (g_steal_pointer (&scratch->start));
  scratch->bytes = 0;
}

gboolean
tutti_scratch_reserve (const TuttiCommunicator *comm, TuttiScratch *scratch, size_t bytes,
                       GError **error)
{
  if (G_LIKELY (bytes <= scratch->bytes))
    return TRUE;
  bytes = MAX (bytes, MIN (2 * scratch->bytes, comm->config.buffer_bytes));
  empty_scratch (scratch);
  if ((scratch->start = tutti_heap_alloc (bytes, error)) == NULL)
    return tutti_fail_at (error, "the scratch of rank %d: ", comm->rank);
  scratch->bytes = bytes;
  return TRUE;
}

static TuttiComm *
new_core (TuttiCommunicator *comm, GError **error)
{
  g_autoptr (TuttiComm) core = tutti_comm_new (comm->session->engine, comm->id, comm->members,
                                               comm->size, comm->config.exec_timeout, error);

  comm->n_aborts = comm->device->n_aborts;
  if (core == NULL ||
      !tutti_comm_set_class (core, comm->config.traffic_class, comm->config.service_level, error))
    return NULL;
  return g_steal_pointer (&core);
}

static void
free_core (TuttiCommunicator *comm, const char *why)
{
  g_autoptr (GError) reason = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "rank %d has %s %s",
                                           comm->rank, why, comm->config.name);

  tutti_operations_cancel (comm, reason);
  for (int mode = 0; mode < TUTTI_N_SELECTION_MODES; mode++)
    g_clear_pointer (&comm->choosers[mode].cache, tutti_cache_free);
  g_clear_pointer (&comm->core, tutti_comm_free);
}

void
tutti_communicator_suspend (TuttiCommunicator *comm)
{
  TUTTI_LOCK_DEVICE (comm->device);

  comm->is_suspended = TRUE;
}

/* A rank that aborted its tasks starts afresh even if it had none, since its peers may have had. */
gboolean
tutti_communicator_resume (TuttiCommunicator *comm, GError **error)
{
  TUTTI_LOCK_DEVICE (comm->device);

  comm->is_suspended = FALSE;
  if (tutti_comm_check (comm->core, NULL) && comm->n_aborts == comm->device->n_aborts)
    return TRUE;
  comm->id = tutti_mix (comm->id, 1);

  TuttiComm *core = new_core (comm, error);
  if (core == NULL)
    return FALSE;
  free_core (comm, "resumed");
  comm->core = core;
  comm->n_skipped = 0;
  return tutti_comm_check (core, error);
}

/* Leaves the session to the caller, who does not hold the lock. */
static void
dismantle (TuttiCommunicator *comm)
{
  free_core (comm, "destroyed");
  if (comm->config.on_destroy != NULL)
    comm->config.on_destroy (comm);
  empty_scratch (&comm->fallback);
  if (--comm->scratch->n_users == 0) {
    empty_scratch (comm->scratch);
    g_free (comm->scratch);
  }
  g_ptr_array_remove (comm->device->comms, comm);
  g_clear_pointer (&comm->log_lines, g_hash_table_unref);
  tutti_team_free (comm->team);
  g_free (comm->messages);
  g_free (comm->members);
  tutti_handle_free (&comm->handle);
}

/* The engine needs an id that these members have never used. */
static uint64_t
fresh_id (const TuttiCommunicator *comm, uint64_t id)
{
  GHashTable *generations = comm->session->generations;
  uint64_t key = tutti_mix (comm->is_sub, id);

  for (int rank = 0; rank < comm->size; rank++)
    key = tutti_mix (key, comm->members[rank]);

  const gsize generation =
      GPOINTER_TO_SIZE (g_hash_table_lookup (generations, GSIZE_TO_POINTER (key)));
  g_hash_table_insert (generations, GSIZE_TO_POINTER (key), GSIZE_TO_POINTER (generation + 1));
  return tutti_mix (key, generation);
}

static void
set_members (TuttiCommunicator *comm, const int *members)
{
  g_autofree int *places = g_new (int, comm->size);

  comm->is_sub = members != NULL;
  comm->members = g_new (int, comm->size);
  for (int rank = 0; rank < comm->size; rank++) {
    comm->members[rank] = members != NULL ? members[rank] : rank;
    places[rank] = comm->session->places[comm->members[rank]];
    if (comm->members[rank] == tutti_engine_rank (comm->session->engine))
      comm->rank = rank;
  }
  comm->team = tutti_team_new (comm->session->cluster, places, comm->size);
}

static void
complete_config (TuttiCommunicator *comm)
{
  TuttiCommConfig *config = &comm->config;
  const TuttiPlan *plan = comm->session->plan;

  if (config->buffer_bytes == 0)
    config->buffer_bytes = plan != NULL ? plan->buffer_bytes : TUTTI_DEFAULT_BUFFER;
  if (config->deterministic == TUTTI_NO_LEVEL)
    config->deterministic = default_determinism (comm->device);
}

TuttiCommunicator *
tutti_communicator_new (TuttiSession *session, const TuttiCommConfig *config, const int *members,
                        int size, uint64_t id, GError **error)
{
  TUTTI_LOCK_DEVICE (session->device);

  if (find_named (session->device, config->name) != NULL)
    return tutti_refuse_null (error, "this device has a communicator called %s", config->name);

  TuttiCommunicator *comm = tutti_handle_new (&tutti_communicator_kind);
  comm->device = session->device;
  comm->session = session;
  comm->size = size;
  comm->config = *config;
  comm->scratch = share_scratch (comm->device, config->scratch_name);
  complete_config (comm);
  set_members (comm, members);
  comm->id = fresh_id (comm, id);
  if ((comm->core = new_core (comm, error)) == NULL) {
    dismantle (comm);
    return NULL;
  }
  session->n_users++;
  g_ptr_array_add (comm->device->comms, comm);
  return comm;
}

static gboolean
dismantle_unless_busy (const char *call, TuttiCommunicator *comm, TuttiDevice *device,
                       TuttiSession **session, GError **error)
{
  TUTTI_LOCK_DEVICE (device);

  if (!tutti_communicator_check (call, comm, error))
    return FALSE;
  if (tutti_operations_are_moving (comm))
    return tutti_fail (error, TUTTI_ERROR_BUSY, "%s: calls of %s are still moving data", call,
                       comm->config.name);
  *session = comm->session;
  dismantle (comm);
  return TRUE;
}

gboolean
tutti_communicator_destroy (const char *call, TuttiCommunicator *comm, GError **error)
{
  g_autoptr (TuttiSession) session = NULL;

  if (!tutti_communicator_check (call, comm, error))
    return FALSE;
  tutti_device_lock (comm->device);
  const uint64_t n_submitted = comm->n_submitted;
  tutti_device_unlock (comm->device);
  tutti_device_wait (comm->device, &comm->n_ended, n_submitted, LAST_CALLS_SECONDS);
  return dismantle_unless_busy (call, comm, comm->device, &session, error);
}
