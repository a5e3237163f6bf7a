#include "exec/runtime/blocking-call.h"

#include "base/core/error.h"
#include "base/core/log.h"

typedef struct {
  void *subject;
  const GArray *calls;
  GThread *thread;
  GError *error;
  gboolean has_failed;
} Helper;

void
tutti_keep_first_error (GError **first, GError **failure)
{
  if (*first == NULL)
    *first = g_steal_pointer (failure);
  else if (*failure != NULL)
    tutti_say ("%s", (*failure)->message);
  g_clear_error (failure);
}

static gboolean
run_helpers (Helper *helpers, guint n_helpers, GThreadFunc help, GError **error)
{
  GError *first = NULL;

  for (Helper *helper = helpers; helper < helpers + n_helpers; helper++)
    if ((helper->thread = g_thread_try_new ("tutti-group", help, helper, NULL)) == NULL)
      g_set_error (&helper->error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM,
                   "cannot start a thread for a communicator");
  for (Helper *helper = helpers; helper < helpers + n_helpers; helper++) {
    if (helper->thread != NULL)
      g_thread_join (helper->thread);
    helper->has_failed = helper->error != NULL;
    tutti_keep_first_error (&first, &helper->error);
  }
  return tutti_propagate (error, first);
}

gboolean
tutti_initialiser_run (TuttiInitialiser *initialiser, GError **error)
{
  const int n_ranks = initialiser->bootstrap.rendezvous.n_ranks;
  g_autoptr (TuttiSession) session =
      tutti_session_new (initialiser->device, &initialiser->bootstrap, &initialiser->config, error);
  TuttiCommunicator *comm = session != NULL ? tutti_communicator_new (session, &initialiser->config,
                                                                      NULL, n_ranks, 0, error)
                                            : NULL;

  tutti_bootstrap_clear (&initialiser->bootstrap);
  if (comm != NULL)
    *initialiser->result = comm;
  return comm != NULL;
}

static void *
initialise (void *data)
{
  Helper *helper = data;

  tutti_initialiser_run (helper->subject, &helper->error);
  return NULL;
}

gboolean
tutti_initialisers_run (GArray *initialisers, GError **error)
{
  g_autofree Helper *helpers = g_new0 (Helper, initialisers->len);

  for (guint i = 0; i < initialisers->len; i++)
    helpers[i].subject = &g_array_index (initialisers, TuttiInitialiser, i);
  if (run_helpers (helpers, initialisers->len, initialise, error))
    return TRUE;
  g_prefix_error (error, "a rank could not be initialised: ");
  for (guint i = 0; i < initialisers->len; i++) {
    TuttiInitialiser *initialiser = helpers[i].subject;
    tutti_bootstrap_clear (&initialiser->bootstrap);
    if (!helpers[i].has_failed)
      tutti_communicator_destroy (__func__, g_steal_pointer (initialiser->result), NULL);
  }
  return FALSE;
}

/* One failure does not keep back the rest, which peers are waiting for. */
static void *
run_calls (void *data)
{
  Helper *helper = data;
  GError *failure = NULL;

  for (guint i = 0; i < helper->calls->len; i++) {
    const TuttiBlockingCall *call = &g_array_index (helper->calls, TuttiBlockingCall, i);
    if (call->comm == helper->subject &&
        tutti_communicator_check (call->name, call->comm, &failure))
      call->run (call, &failure);
    tutti_keep_first_error (&helper->error, &failure);
  }
  return NULL;
}

gboolean
tutti_blocking_calls_run (const GArray *calls, GError **error)
{
  g_autofree Helper *helpers = g_new (Helper, calls->len);
  guint n_helpers = 0;

  for (guint i = 0; i < calls->len; i++) {
    TuttiCommunicator *comm = g_array_index (calls, TuttiBlockingCall, i).comm;
    guint own = 0;

    while (own < n_helpers && helpers[own].subject != comm)
      own++;
    if (own == n_helpers)
      helpers[n_helpers++] = (Helper){ comm, .calls = calls };
  }
  return run_helpers (helpers, n_helpers, run_calls, error);
}
