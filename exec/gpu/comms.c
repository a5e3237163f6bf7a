#include "exec/gpu/comms.h"

#include <stdint.h>
#include <string.h>

enum { MAX_DEVICES = 1024 };

#define LONGEST_WAIT 1e9

static GMutex mutex;
static GCond changed;
static GSList *registry;

/* The last attempt that failed, so that those who waited for it learn why. */
static struct {
  uint64_t number;
  TuttiGpuComms *comms;
  TuttiGpuStatus status;
  char *message;
} failure;

static void
free_comms (TuttiGpuComms *comms)
{
  g_free (comms->devices);
  g_free (comms->comms);
  g_free (comms);
}

static gboolean
is_for (const TuttiGpuComms *comms, const int *devices, int n_devices)
{
  return comms->n_devices == n_devices &&
         memcmp (comms->devices, devices, n_devices * sizeof *devices) == 0;
}

static TuttiGpuComms *
find (const int *devices, int n_devices)
{
  for (const GSList *link = registry; link != NULL; link = link->next)
    if (is_for (link->data, devices, n_devices))
      return link->data;
  return NULL;
}

static TuttiGpuStatus
check_arguments (const int *devices, int n_devices, double timeout, TuttiGpuComms **comms)
{
  if (comms == NULL || devices == NULL || n_devices < 1 || n_devices > MAX_DEVICES ||
      !(timeout >= 0))
    return tutti_gpu_fail (
        TUTTI_GPU_INVALID_ARGUMENT,
        "give 1 to %d devices, a timeout of 0 or more, and a place for the result", MAX_DEVICES);
  *comms = NULL;
  for (int i = 0; i < n_devices; i++)
    for (int j = 0; j <= i; j++)
      if (devices[i] < 0 || (j < i && devices[j] == devices[i]))
        return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "device %d is negative or listed twice",
                               devices[i]);
  return tutti_nccl ()->ncclCommInitAll != NULL ? TUTTI_GPU_OK
                                                : tutti_nccl_lacks ("ncclCommInitAll");
}

/* With the mutex held. */
static TuttiGpuStatus
await (const int *devices, int n_devices, double timeout, TuttiGpuComms **comms)
{
  const gint64 deadline =
      g_get_monotonic_time () + (gint64) (MIN (timeout, LONGEST_WAIT) * G_TIME_SPAN_SECOND);
  const uint64_t earlier_failures = failure.number;

  for (gboolean in_time = TRUE;; in_time = g_cond_wait_until (&changed, &mutex, deadline)) {
    TuttiGpuComms *found = find (devices, n_devices);
    if (found != NULL && found->is_ready) {
      *comms = found;
      return TUTTI_GPU_OK;
    }
    if (failure.number > earlier_failures && is_for (failure.comms, devices, n_devices))
      return tutti_gpu_fail (failure.status, "%s", failure.message);
    if (!in_time)
      return tutti_gpu_fail (TUTTI_GPU_TIMEOUT,
                             "the communicators of these %d GPUs were not made within %g s",
                             n_devices, timeout);
  }
}

static TuttiGpuStatus
initialise (TuttiGpuComms *comms, double timeout)
{
  const TuttiNccl *nccl = tutti_nccl ();
  const TuttiNcclResult result =
      nccl->ncclCommInitAll (comms->comms, comms->n_devices, comms->devices);
  const TuttiGpuStatus status =
      tutti_nccl_finish ("ncclCommInitAll", result, comms->comms, comms->n_devices,
                         timeout > 0 ? timeout : TUTTI_NCCL_PATIENCE);

  /* Those that were handed out half made are the caller's to end. */
  if (status != TUTTI_GPU_OK && result == TUTTI_NCCL_IN_PROGRESS && nccl->ncclCommAbort != NULL)
    for (int rank = 0; rank < comms->n_devices; rank++)
      nccl->ncclCommAbort (comms->comms[rank]);
  return status;
}

/* With the mutex held, which it lets go of while the library works. */
static TuttiGpuStatus
make (const int *devices, int n_devices, double timeout, TuttiGpuComms **result)
{
  TuttiGpuComms *comms = g_new (TuttiGpuComms, 1);

  *comms = (TuttiGpuComms){ n_devices, g_memdup2 (devices, n_devices * sizeof *devices),
                            g_new0 (TuttiNcclComm, n_devices), FALSE };
  registry = g_slist_prepend (registry, comms);
  g_mutex_unlock (&mutex);
  const TuttiGpuStatus status = initialise (comms, timeout);
  g_mutex_lock (&mutex);

  g_cond_broadcast (&changed);
  if (status == TUTTI_GPU_OK) {
    comms->is_ready = TRUE;
    *result = comms;
    return status;
  }
  registry = g_slist_remove (registry, comms);
  g_clear_pointer (&failure.comms, free_comms);
  g_free (failure.message);
  failure.number++;
  failure.comms = comms;
  failure.status = status;
  failure.message = g_strdup (tutti_gpu_last_error ());
  return status;
}

static TuttiGpuStatus
obtain (const int *devices, int n_devices, double timeout, gboolean may_make, TuttiGpuComms **comms)
{
  TuttiGpuStatus status = check_arguments (devices, n_devices, timeout, comms);

  if (status != TUTTI_GPU_OK)
    return status;
  g_mutex_lock (&mutex);
  status = may_make && find (devices, n_devices) == NULL
               ? make (devices, n_devices, timeout, comms)
               : await (devices, n_devices, timeout, comms);
  g_mutex_unlock (&mutex);
  return status;
}

TuttiGpuStatus
tutti_gpu_comms_init (const int *devices, int n_devices, double timeout, TuttiGpuComms **comms)
{
  return obtain (devices, n_devices, timeout, TRUE, comms);
}

TuttiGpuStatus
tutti_gpu_comms_wait (const int *devices, int n_devices, double timeout, TuttiGpuComms **comms)
{
  return obtain (devices, n_devices, timeout, FALSE, comms);
}

TuttiGpuStatus
tutti_gpu_comms_destroy (TuttiGpuComms *comms, int cancel)
{
  TuttiGpuStatus worst = TUTTI_GPU_OK;

  g_mutex_lock (&mutex);
  const gboolean exists = g_slist_find (registry, comms) != NULL && comms->is_ready;
  if (exists)
    registry = g_slist_remove (registry, comms);
  g_mutex_unlock (&mutex);
  if (!exists)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT,
                           "these communicators do not exist, or no longer");

  for (int rank = 0; rank < comms->n_devices; rank++) {
    const TuttiGpuStatus status = cancel ? TUTTI_NCCL_CALL (ncclCommAbort, comms->comms[rank])
                                         : TUTTI_NCCL_CALL (ncclCommDestroy, comms->comms[rank]);
    if (status != TUTTI_GPU_OK)
      worst = status;
  }
  free_comms (comms);
  return worst;
}
