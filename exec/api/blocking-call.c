#include "exec/api/blocking-call.h"

#include "acl/acl.h"

typedef struct {
  const GArray *calls;
  TuttiCommunicator *comm;
  pthread_t thread;
  gboolean has_started;
  HcclResult result;
  char *message;
} Thread;

static HcclResult
run_one (const TuttiBlockingCall *call)
{
  TuttiCommunicator *comm;

  TUTTI_TRY (tutti_communicator_get (call->name, call->comm, &comm));
  return call->run (call);
}

/* One failure does not keep back the rest, which peers are waiting for. */
static void *
run_own (void *data)
{
  Thread *thread = data;

  for (guint i = 0; i < thread->calls->len; i++) {
    const TuttiBlockingCall *call = &g_array_index (thread->calls, TuttiBlockingCall, i);
    const HcclResult result = call->comm == thread->comm ? run_one (call) : HCCL_SUCCESS;
    if (result != HCCL_SUCCESS && thread->result == HCCL_SUCCESS) {
      thread->result = result;
      thread->message = g_strdup (aclGetRecentErrMsg ());
    }
  }
  return NULL;
}

static gboolean
has_thread (const Thread *threads, guint n_threads, const TuttiCommunicator *comm)
{
  for (guint i = 0; i < n_threads; i++)
    if (threads[i].comm == comm)
      return TRUE;
  return FALSE;
}

static HcclResult
await_thread (Thread *thread)
{
  if (!thread->has_started)
    return tutti_reject (HCCL_E_SYSCALL, "HcclGroupEnd: cannot start a thread for a communicator");
  pthread_join (thread->thread, NULL);
  if (thread->message != NULL)
    tutti_remember (thread->message);
  g_free (thread->message);
  return thread->result;
}

HcclResult
tutti_blocking_calls_run (const GArray *calls)
{
  g_autofree Thread *threads = g_new (Thread, calls->len);
  HcclResult first = HCCL_SUCCESS;
  guint n_threads = 0;

  for (guint i = 0; i < calls->len; i++) {
    TuttiCommunicator *comm = g_array_index (calls, TuttiBlockingCall, i).comm;
    if (has_thread (threads, n_threads, comm))
      continue;

    Thread *thread = &threads[n_threads++];
    *thread = (Thread){ .calls = calls, .comm = comm };
    thread->has_started = pthread_create (&thread->thread, NULL, run_own, thread) == 0;
  }
  /* Backwards, so that the first failure's text is the one that stays. */
  while (n_threads > 0) {
    const HcclResult result = await_thread (&threads[--n_threads]);
    if (result != HCCL_SUCCESS)
      first = result;
  }
  return first;
}
