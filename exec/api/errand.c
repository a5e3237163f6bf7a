#include "exec/api/errand.h"

#include "acl/acl.h"

typedef struct {
  const GArray *errands;
  TuttiCommunicator *comm;
  pthread_t thread;
  gboolean has_started;
  HcclResult result;
  char *message;
} Runner;

static HcclResult
run_one (const TuttiErrand *errand)
{
  TuttiCommunicator *comm;

  TUTTI_TRY (tutti_communicator_get (errand->name, errand->comm, &comm));
  return errand->run (errand);
}

/* One failure does not keep back the rest, which peers are waiting for. */
static void *
run_own (void *data)
{
  Runner *runner = data;

  for (guint i = 0; i < runner->errands->len; i++) {
    const TuttiErrand *errand = &g_array_index (runner->errands, TuttiErrand, i);
    const HcclResult result = errand->comm == runner->comm ? run_one (errand) : HCCL_SUCCESS;
    if (result != HCCL_SUCCESS && runner->result == HCCL_SUCCESS) {
      runner->result = result;
      runner->message = g_strdup (aclGetRecentErrMsg ());
    }
  }
  return NULL;
}

static gboolean
has_runner (const Runner *runners, guint n_runners, const TuttiCommunicator *comm)
{
  for (guint i = 0; i < n_runners; i++)
    if (runners[i].comm == comm)
      return TRUE;
  return FALSE;
}

static HcclResult
await_runner (Runner *runner)
{
  if (!runner->has_started)
    return tutti_reject (HCCL_E_SYSCALL, "HcclGroupEnd: cannot start a thread for a communicator");
  pthread_join (runner->thread, NULL);
  if (runner->message != NULL)
    tutti_remember (runner->message);
  g_free (runner->message);
  return runner->result;
}

HcclResult
tutti_errands_run (const GArray *errands)
{
  g_autofree Runner *runners = g_new (Runner, errands->len);
  HcclResult first = HCCL_SUCCESS;
  guint n_runners = 0;

  for (guint i = 0; i < errands->len; i++) {
    TuttiCommunicator *comm = g_array_index (errands, TuttiErrand, i).comm;
    if (has_runner (runners, n_runners, comm))
      continue;

    Runner *runner = &runners[n_runners++];
    *runner = (Runner){ .errands = errands, .comm = comm };
    runner->has_started = pthread_create (&runner->thread, NULL, run_own, runner) == 0;
  }
  /* Backwards, so that the first failure's text is the one that stays. */
  while (n_runners > 0) {
    const HcclResult result = await_runner (&runners[--n_runners]);
    if (result != HCCL_SUCCESS)
      first = result;
  }
  return first;
}
