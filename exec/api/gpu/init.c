/* Makes the library's communicators, and has their ranks compare their plans. */
#include "exec/api/gpu/private.h"

#include "exec/api/nccl/setup.h"

#include <string.h>

G_STATIC_ASSERT (sizeof (TuttiGpuId) == sizeof (TuttiNcclId));

#define LONGEST_WAIT 1e9

static const char *_Atomic plan_path; /* interned */

TuttiGpuStatus
tutti_gpu_use_plan (const char *path)
{
  g_autofree char *absolute = path != NULL ? g_canonicalize_filename (path, NULL) : NULL;
  g_autoptr (GError) error = NULL;

  if (path != NULL && tutti_shim_load_plan (absolute, &error) == NULL)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "%s", error->message);
  plan_path = g_intern_string (absolute);
  return TUTTI_GPU_OK;
}

TuttiGpuStatus
tutti_gpu_unique_id (TuttiGpuId *id)
{
  return id != NULL ? TUTTI_NCCL_CALL (ncclGetUniqueId, (TuttiNcclId *) id)
                    : tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "the id is NULL");
}

TuttiGpuComms *
tutti_gpu_comms_new (const int *devices, int n_devices)
{
  TuttiGpuComms *comms = g_new (TuttiGpuComms, 1);

  *comms =
      (TuttiGpuComms){ n_devices, 0, n_devices, g_memdup2 (devices, n_devices * sizeof *devices),
                       .handles = g_new0 (TuttiNcclComm, n_devices) };
  return comms;
}

void
tutti_gpu_comms_free (TuttiGpuComms *comms)
{
  for (int i = 0; comms->contexts != NULL && i < comms->n_devices; i++)
    tutti_gpu_context_close (&comms->contexts[i]);
  g_free (comms->contexts);
  g_free (comms->devices);
  g_free (comms->handles);
  g_free (comms);
}

static void
abort_handles (TuttiGpuComms *comms)
{
  for (int i = 0; i < comms->n_devices; i++)
    if (comms->handles[i] != NULL)
      ncclCommAbort (g_steal_pointer (&comms->handles[i]));
}

/* Waits for the library's @function, which gave @result. */
static TuttiGpuStatus
finish (TuttiGpuComms *comms, const char *function, TuttiNcclResult result, double timeout)
{
  const TuttiGpuStatus status =
      tutti_nccl_finish (function, result, comms->handles, comms->n_devices, timeout);

  /* Those that were handed out half made are the caller's to end. */
  if (status != TUTTI_GPU_OK && result == TUTTI_NCCL_IN_PROGRESS)
    abort_handles (comms);
  return status;
}

static TuttiShimSettings
read_settings (void)
{
  TuttiShimSettings settings = tutti_shim_settings (plan_path);

  settings.record_folder = NULL; /* libhccl may be writing the same files */
  return settings;
}

static TuttiGpuStatus
agree (TuttiGpuComms *comms, TuttiShimSettings settings)
{
  g_autofree TuttiShimSetup *setups = g_new (TuttiShimSetup, comms->n_devices);

  for (int i = 0; i < comms->n_devices; i++)
    setups[i] = (TuttiShimSetup){ tutti_shim_comm_new (settings), .slot = &comms->handles[i] };

  const TuttiNcclResult result = tutti_shim_set_up (setups, comms->n_devices, TUTTI_NCCL_SUCCESS);
  const TuttiGpuStatus status = tutti_gpu_status ("comparing the ranks' plans", result);
  for (int i = comms->n_devices; i-- > 0;) {
    if (status != TUTTI_GPU_OK && setups[i].comm->failure != NULL)
      tutti_gpu_fail (status, "%s", setups[i].comm->failure);
    tutti_shim_setup_clear (&setups[i]);
  }
  if (status != TUTTI_GPU_OK)
    abort_handles (comms);
  return status;
}

TuttiGpuStatus
tutti_gpu_init_all (TuttiGpuComms *comms, double timeout)
{
  const TuttiShimSettings settings = read_settings ();

  if (settings.failure != NULL)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_USAGE, "%s", settings.failure);
  tutti_shim_use (tutti_nccl ()->handle);

  const TuttiGpuStatus status =
      finish (comms, "ncclCommInitAll",
              tutti_nccl ()->ncclCommInitAll (comms->handles, comms->n_devices, comms->devices),
              timeout > 0 ? timeout : TUTTI_NCCL_PATIENCE);
  return status == TUTTI_GPU_OK && (settings.plan != NULL || settings.logs)
             ? agree (comms, settings)
             : status;
}

/* The library waits for the other ranks with no timeout, so a thread of its own does that. */
typedef struct {
  TuttiGpuComms *comms;
  TuttiNcclId id;
  double timeout;
  GAsyncQueue *ended; /* gets the attempt itself */
  TuttiGpuStatus status;
  char *message;
} Attempt;

/* A thread that was given up may still make the handles. */
static void
clear_attempt (void *data)
{
  Attempt *attempt = data;

  if (attempt->comms != NULL && attempt->status == TUTTI_GPU_OK)
    abort_handles (attempt->comms);
  g_clear_pointer (&attempt->comms, tutti_gpu_comms_free);
  g_async_queue_unref (attempt->ended);
  g_free (attempt->message);
}

static TuttiGpuStatus
init_rank (const Attempt *attempt, int index)
{
  TuttiGpuComms *comms = attempt->comms;
  TuttiGpuContext *context = &comms->contexts[index];
  g_autoptr (GError) error = NULL;

  if (!tutti_gpu_context_open (context, comms->devices[index], &error) ||
      !tutti_gpu_context_enter (context, &error))
    return tutti_gpu_fail (TUTTI_GPU_DEVICE_ERROR, "GPU %d: %s", comms->devices[index],
                           error->message);

  const TuttiGpuStatus status =
      TUTTI_NCCL_CALL (ncclCommInitRank, &comms->handles[index], comms->n_ranks, attempt->id,
                       comms->first_rank + index);
  tutti_gpu_context_leave (context);
  return status;
}

static TuttiGpuStatus
init_group (const Attempt *attempt)
{
  TuttiGpuStatus status = TUTTI_NCCL_CALL (ncclGroupStart, );

  if (status != TUTTI_GPU_OK)
    return status;
  for (int i = 0; i < attempt->comms->n_devices && status == TUTTI_GPU_OK; i++)
    status = init_rank (attempt, i);
  /* Ending the group would wait for the rank that has failed. It goes with this thread. */
  return status != TUTTI_GPU_OK ? status
                                : finish (attempt->comms, "ncclCommInitRank",
                                          tutti_nccl ()->ncclGroupEnd (), attempt->timeout);
}

static void *
run_attempt (void *data)
{
  Attempt *attempt = data;

  attempt->status = init_group (attempt);
  attempt->message = g_strdup (tutti_gpu_last_error ());
  g_async_queue_push (attempt->ended, attempt);
  g_atomic_rc_box_release_full (attempt, clear_attempt);
  return NULL;
}

static TuttiGpuStatus
await_attempt (Attempt *attempt)
{
  GThread *thread =
      g_thread_try_new ("tutti-join", run_attempt, g_atomic_rc_box_acquire (attempt), NULL);

  if (thread == NULL) {
    g_atomic_rc_box_release (attempt);
    return tutti_gpu_fail (TUTTI_GPU_SYSTEM_ERROR, "cannot start a thread");
  }
  if (g_async_queue_timeout_pop (attempt->ended, (guint64) (attempt->timeout * 1e6)) == NULL) {
    g_thread_unref (thread);
    return tutti_gpu_fail (TUTTI_GPU_TIMEOUT, "not all of the %d ranks have joined within %g s",
                           attempt->comms->n_ranks, attempt->timeout);
  }
  g_thread_join (thread);
  return attempt->status != TUTTI_GPU_OK ? tutti_gpu_fail (attempt->status, "%s", attempt->message)
                                         : TUTTI_GPU_OK;
}

/* A rank whose plan does not load still joins, so that the others learn of it. */
TuttiGpuStatus
tutti_gpu_init_ranks (TuttiGpuComms *comms, const TuttiGpuJoin *join)
{
  Attempt *attempt = g_atomic_rc_box_new (Attempt);

  comms->n_ranks = join->n_ranks;
  comms->first_rank = join->first_rank;
  comms->contexts = g_new0 (TuttiGpuContext, comms->n_devices);
  *attempt = (Attempt){ comms,
                        .timeout = join->timeout > 0 ? MIN (join->timeout, LONGEST_WAIT)
                                                     : TUTTI_NCCL_PATIENCE,
                        .ended = g_async_queue_new () };
  memcpy (&attempt->id, &join->id, sizeof attempt->id);
  tutti_shim_use (tutti_nccl ()->handle);

  TuttiGpuStatus status = await_attempt (attempt);
  if (status == TUTTI_GPU_OK && !join->ignores_plan) {
    TuttiShimSettings settings = read_settings ();
    settings.job_size = join->job_size;
    settings.job_offset = join->first_job_rank - join->first_rank;
    status = agree (comms, settings);
  }
  if (status == TUTTI_GPU_OK)
    attempt->comms = NULL;
  g_atomic_rc_box_release_full (attempt, clear_attempt);
  return status;
}
