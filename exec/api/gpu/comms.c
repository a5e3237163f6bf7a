/* The communicators that exist, so that threads can share those of one list of GPUs. */
#include "exec/api/gpu/private.h"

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

static gboolean
is_for (const TuttiGpuComms *comms, const int *devices, int n_devices)
{
  return comms->contexts == NULL && comms->n_devices == n_devices &&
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

/* With the mutex held, which it lets go of while the library works. */
static TuttiGpuStatus
make (const int *devices, int n_devices, double timeout, TuttiGpuComms **result)
{
  TuttiGpuComms *comms = tutti_gpu_comms_new (devices, n_devices);

  registry = g_slist_prepend (registry, comms);
  g_mutex_unlock (&mutex);
  const TuttiGpuStatus status = tutti_gpu_init_all (comms, timeout);
  g_mutex_lock (&mutex);

  g_cond_broadcast (&changed);
  if (status == TUTTI_GPU_OK) {
    comms->is_ready = TRUE;
    *result = comms;
    return status;
  }
  registry = g_slist_remove (registry, comms);
  g_clear_pointer (&failure.comms, tutti_gpu_comms_free);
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

static gboolean
are_among (int first, int n, int size)
{
  return first >= 0 && first < size && n <= size - first;
}

TuttiGpuStatus
tutti_gpu_comms_join (const TuttiGpuJoin *join, TuttiGpuComms **result)
{
  if (join == NULL)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "the description of the ranks is NULL");

  TuttiGpuStatus status = check_arguments (join->devices, join->n_devices, join->timeout, result);
  if (status != TUTTI_GPU_OK)
    return status;
  if (!are_among (join->first_rank, join->n_devices, join->n_ranks) ||
      (join->job_size != 0 && !are_among (join->first_job_rank, join->n_devices, join->job_size)))
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT,
                           "%d ranks from rank %d on are not among %d, or not among the job's",
                           join->n_devices, join->first_rank, join->n_ranks);

  TuttiGpuComms *comms = tutti_gpu_comms_new (join->devices, join->n_devices);
  if ((status = tutti_gpu_init_ranks (comms, join)) != TUTTI_GPU_OK)
    return status;
  comms->is_ready = TRUE;
  g_mutex_lock (&mutex);
  registry = g_slist_prepend (registry, comms);
  g_mutex_unlock (&mutex);
  *result = comms;
  return status;
}

static TuttiGpuStatus
end (TuttiGpuComms *comms, gboolean aborts, gboolean frees)
{
  TuttiGpuStatus worst = TUTTI_GPU_OK;

  g_mutex_lock (&mutex);
  const gboolean exists = g_slist_find (registry, comms) != NULL && comms->is_ready;
  if (exists && frees)
    registry = g_slist_remove (registry, comms);
  g_mutex_unlock (&mutex);
  if (!exists)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT,
                           "these communicators do not exist, or no longer");

  const gboolean has_ended = atomic_exchange (&comms->is_aborted, TRUE);
  for (int i = 0; i < comms->n_devices && !has_ended; i++) {
    const TuttiGpuStatus status =
        aborts ? tutti_gpu_status ("ncclCommAbort", ncclCommAbort (comms->handles[i]))
               : tutti_gpu_status ("ncclCommDestroy", ncclCommDestroy (comms->handles[i]));
    if (status != TUTTI_GPU_OK)
      worst = status;
  }
  if (frees)
    tutti_gpu_comms_free (comms);
  return worst;
}

TuttiGpuStatus
tutti_gpu_comms_abort (TuttiGpuComms *comms)
{
  return end (comms, TRUE, FALSE);
}

TuttiGpuStatus
tutti_gpu_comms_destroy (TuttiGpuComms *comms, int cancel)
{
  return end (comms, cancel, TRUE);
}
