#include "tests/exec/rig.h"

#include "base/core/arith.h"
#include "exec/bootstrap/server.h"
#include "topologies/description/load.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONG_TIMEOUT 60

typedef struct RigShared {
  RigMain rank_main;
  TuttiRendezvous rendezvous;
  pthread_barrier_t barrier;
  TuttiBootstrapServer *server; /* of threads */
} RigShared;

static double
timeout_of (const RigJob *job)
{
  return job->timeout > 0 ? job->timeout : LONG_TIMEOUT;
}

gboolean
rig_choose (void *data, const TuttiCall *call G_GNUC_UNUSED, TuttiChoice *choice,
            GError **error G_GNUC_UNUSED)
{
  *choice = ((RigRank *) data)->choice;
  return TRUE;
}

void
rig_leave (RigRank *rank)
{
  g_clear_pointer (&rank->cache, tutti_cache_free);
  g_clear_pointer (&rank->comm, tutti_comm_free);
  g_clear_pointer (&rank->engine, tutti_engine_free);
}

static gpointer
be_rank (gpointer data)
{
  RigRank *rank = data;
  const RigJob *job = rank->job;
  const gboolean one_host = job->transport != NULL && job->transport->local;
  g_autofree char *host = g_strdup_printf ("%d", one_host ? 0 : rank->rank / job->per_node);
  g_autofree void *scratch = g_malloc (RIG_SCRATCH);
  g_autoptr (TuttiTeam) team =
      tutti_team_of_shape (rank->cluster, (TuttiShape){ rank->size, 1 }, 0);
  TuttiRendezvous rendezvous = rank->shared->rendezvous;
  GError *error = NULL;

  rendezvous.rank = rank->rank;
  rendezvous.host_id = host;
  rank->engine = tutti_engine_new (&rendezvous, job->transport, &error);
  g_assert_no_error (error);
  rank->comm = tutti_comm_new (rank->engine, 0, NULL, 0, timeout_of (job), NULL);
  rank->cache = tutti_cache_new (
      rank->comm, team, (TuttiLimits){ RIG_SCRATCH, FALSE, TUTTI_FOR_TUTTI }, rig_choose, rank);
  rank->scratch = scratch;
  rank->choice = tutti_choice_open ();
  rank->shared->rank_main (rank);
  rig_leave (rank);
  return NULL;
}

static void
run_threads (RigRank *ranks, int size, int listener)
{
  RigShared *shared = ranks[0].shared;
  g_autofree GThread **threads = g_new (GThread *, size);

  shared->server = tutti_bootstrap_server_new (listener, NULL, FALSE, NULL);
  g_assert_nonnull (shared->server);
  for (int i = 0; i < size; i++)
    threads[i] = g_thread_new ("rank", be_rank, &ranks[i]);
  for (int i = 0; i < size; i++)
    g_thread_join (threads[i]);
  tutti_bootstrap_server_free (shared->server);
}

static void
run_processes (RigRank *ranks, int size, int listener)
{
  for (int i = 0; i < size; i++) {
    const pid_t child = fork ();
    g_assert_cmpint (child, >=, 0);
    if (child == 0) {
      prctl (PR_SET_PDEATHSIG, SIGKILL);
      be_rank (&ranks[i]);
      _exit (0);
    }
  }

  G_GNUC_UNUSED g_autoptr (TuttiBootstrapServer) server =
      tutti_bootstrap_server_new (listener, NULL, FALSE, NULL);
  for (int i = 0, status; i < size; i++)
    g_assert_true (wait (&status) > 0 && status == 0);
}

void
rig_run (RigJob job, RigMain rank_main)
{
  const int size = job.nodes * job.per_node;
  g_autoptr (TuttiCluster) cluster = tutti_cluster_of_hosts (job.nodes, job.per_node, NULL);
  RigShared *shared =
      mmap (NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  g_autofree RigRank *ranks = g_new (RigRank, size);
  pthread_barrierattr_t between_processes;

  g_assert (size > 0);
  *shared = (RigShared){ .rank_main = rank_main,
                         .rendezvous = { .n_ranks = size,
                                         .server = tutti_address_loopback (),
                                         .one_machine = TRUE,
                                         .timeout = LONG_TIMEOUT } };
  const int listener = tutti_rendezvous_listen (&shared->rendezvous, NULL);
  shared->rendezvous.server = tutti_socket_address (listener);
  pthread_barrierattr_init (&between_processes);
  pthread_barrierattr_setpshared (&between_processes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init (&shared->barrier, &between_processes, size);
  for (int i = 0; i < size; i++)
    ranks[i] =
        (RigRank){ .job = &job, .rank = i, .size = size, .cluster = cluster, .shared = shared };
  (job.processes ? run_processes : run_threads) (ranks, size, listener);
  pthread_barrier_destroy (&shared->barrier);
  munmap (shared, sizeof *shared);
}

void
rig_meet (RigRank *rank)
{
  pthread_barrier_wait (&rank->shared->barrier);
}

void
rig_end_server (RigRank *rank)
{
  rig_meet (rank);
  if (rank->rank == 0)
    g_clear_pointer (&rank->shared->server, tutti_bootstrap_server_free);
  rig_meet (rank);
}

static TuttiCall
own_call (const RigRank *rank, TuttiCall call)
{
  call.rank = rank->rank;
  call.n_ranks = rank->size;
  return call;
}

GError *
rig_try (RigRank *rank, TuttiCall call, const void *input, void *output)
{
  GError *error = NULL;

  call = own_call (rank, call);
  tutti_cache_run (rank->cache, &call, &(TuttiBuffers){ input, output, rank->scratch }, &error);
  return error;
}

TuttiPrepared *
rig_start (RigRank *rank, TuttiCall call, const void *input, void *output)
{
  GError *error = NULL;

  call = own_call (rank, call);
  TuttiPrepared *prepared = tutti_cache_acquire (rank->cache, &call, &error);
  g_assert_no_error (error);
  tutti_task_start (prepared->task, &(TuttiBuffers){ input, output, rank->scratch }, &error);
  g_assert_no_error (error);
  return prepared;
}

void
rig_finish (RigRank *rank, TuttiPrepared *prepared)
{
  GError *error = NULL;

  tutti_task_wait (prepared->task, &error);
  g_assert_no_error (error);
  tutti_cache_release (rank->cache, prepared);
}

void
rig_call (RigRank *rank, TuttiCall call, const void *input, void *output)
{
  rig_finish (rank, rig_start (rank, call, input, output));
}

void
rig_barrier (RigRank *rank)
{
  rig_call (rank, (TuttiCall){ .op = TUTTI_BARRIER }, NULL, NULL);
}

TuttiPrepared *
rig_start_message (RigRank *rank, int sender, void *data, size_t bytes)
{
  const gboolean sends = rank->rank == sender;
  const TuttiBlock block = { 1 - rank->rank, 0, bytes };
  const TuttiCall call = { .op = TUTTI_SENDRECV,
                           .dtype = TUTTI_UINT8,
                           .sends = &block,
                           .n_sends = sends,
                           .recvs = &block,
                           .n_recvs = !sends };

  return rig_start (rank, call, sends ? data : NULL, sends ? NULL : data);
}

TuttiTask *
rig_task (RigRank *rank, TuttiOperator op, uint64_t count,
          void (*write) (TuttiBuilder *builder, uint64_t loop, void *state))
{
  const TuttiCall call =
      own_call (rank, (TuttiCall){ .op = op, .dtype = TUTTI_INT32, .count = count });
  const TuttiWriter writer = { .n_loops = 1, .window = 1, .write = write };

  return tutti_task_new (rank->comm, tutti_schedule_new (&call, &writer), 0);
}

void
rig_check_job (RigRank *rank, const TuttiJob *job, uint64_t id, const char *name)
{
  GError *error = NULL;
  int sibling, team_rank;

  tutti_shape_locate (job->request.shape, rank->rank, &sibling, &team_rank);
  const TuttiTeam *team = job->teams[sibling];
  g_autoptr (TuttiComm) comm =
      tutti_comm_new (rank->engine, id, team->devices, team->size, timeout_of (rank->job), NULL);
  g_autoptr (TuttiTask) task = tutti_task_new (comm, tutti_job_schedule (job, rank->rank), 0);
  g_autoptr (TuttiCheckedBuffers) checked =
      tutti_checked_new (job->calls, team_rank, job->recipes[sibling]->scratch_bytes, FALSE, NULL);

  for (int round = 0; round < 2; round++) {
    tutti_checked_arm (checked, tutti_mix (id, round));
    if (!tutti_task_start (task, tutti_checked_get (checked), &error) ||
        !tutti_task_wait (task, &error))
      g_error ("%s: %s", name, error->message);
    if (tutti_checked_wrong (checked) != 0)
      g_error ("%s: rank %d has wrong elements", name, rank->rank);
  }
}
