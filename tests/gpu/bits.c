/* Usage: gpu_bits NODES RANKS_A_NODE threads|processes N_TYPES
 *
 * Runs every algorithm and operator on the host's engine and on GPUs, each with N_TYPES of the
 * types in turn, and compares all bits. Processes each claim a host of their own, so that the real
 * NCCL lets them share a GPU. */
#include "algos/executors/executors.h"
#include "algos/registry/registry.h"
#include "algos/rounds/lower.h"
#include "base/core/arith.h"
#include "exec/gpu/communicator.h"
#include "tests/exec/rig.h"
#include "tests/gpu/support.h"
#include "topologies/description/load.h"

#include <stdio.h>

enum { ROOM = 4 << 20, GUARD = 64, N_LIMITS = 2 };

static const TuttiLimits limits[N_LIMITS] = { { 4 << 10, FALSE, TUTTI_FOR_NCCL },
                                              { 256 << 10, FALSE, TUTTI_FOR_NCCL } };

typedef struct {
  RigRank *rig;
  TuttiNcclComm comm;
  void *stream;
  char *host[2], *device[2], *copy;
  TuttiChoice choice;
  TuttiGpuCommunicator *communicators[N_LIMITS];
  unsigned n_cases, n_mixed, n_captured, n_in_parts;
} Tester;

static void
run_on_gpu (Tester *tester, const TuttiGpuWork *work, gboolean captures)
{
  GError *error = NULL;
  gboolean is_lowered = FALSE;

  if (captures)
    gpu_begin_capture (tester->stream);
  tutti_gpu_enqueue (work, 1, &error);
  g_assert_no_error (error);
  g_assert_true (tutti_gpu_is_lowered (work->communicator, &work->call, &is_lowered, NULL) &&
                 is_lowered);
  if (captures) {
    void *graph = gpu_end_capture (tester->stream);
    gpu_ok (GPU_CALL (GraphLaunch, (void *, void *), graph, tester->stream));
    gpu_ok (GPU_CALL (GraphExecDestroy, (void *), graph));
    tester->n_captured++;
  }
}

/* The buffers start some elements into their memory, so that they do not always suit vectors. */
static TuttiBuffers
place_buffers (char *const *memory, const TuttiCall *call, uint64_t seed)
{
  const size_t size = tutti_dtype_size (call->dtype);
  const TuttiAlias alias = tutti_call_alias (call);
  char *starts[2] = { memory[0] + GUARD / 2 + seed % 3 * size,
                      memory[1] + GUARD / 2 + seed % 2 * size };

  starts[alias.inner] = starts[alias.outer] + alias.offset * size;
  return (TuttiBuffers){ starts[TUTTI_INPUT], starts[TUTTI_OUTPUT], NULL };
}

static void
compare (Tester *tester, const TuttiJob *job, const TuttiCall *call, int limit, uint64_t seed)
{
  const size_t size = tutti_dtype_size (call->dtype);
  const uint64_t own = tutti_mix (seed, call->rank);
  const TuttiBuffers device = place_buffers (tester->device, call, own);
  TuttiBuffers host = place_buffers (tester->host, call, own);
  g_autoptr (TuttiTask) task =
      tutti_task_new (tester->rig->comm, tutti_recipe_schedule (job->recipes[0], call), 0);
  GError *error = NULL;
  size_t bytes[2];

  for (int i = 0; i < 2; i++) {
    bytes[i] = tutti_checked_own_bytes (call, i) + 2 * GUARD;
    g_assert_cmpuint (bytes[i], <=, ROOM);
    fill_randomly (tester->host[i], bytes[i] / size, call->dtype, own + i);
    gpu_upload (tester->device[i], tester->host[i], bytes[i]);
  }
  host.scratch = tester->rig->scratch;
  if (!tutti_task_start (task, &host, &error) || !tutti_task_wait (task, &error))
    g_error ("%s", error->message);
  run_on_gpu (tester,
              &(TuttiGpuWork){ tester->communicators[limit], *call, device.input, device.output,
                               tester->stream },
              seed % 5 == 0);
  for (int i = 0; i < 2; i++) {
    gpu_download (tester->copy, tester->device[i], bytes[i]);
    if (memcmp (tester->copy, tester->host[i], bytes[i]) != 0)
      g_error ("%s %s of %" G_GUINT64_FORMAT
               " bytes of %s (%s, in place %d): the %s of rank %d differs from the host's",
               tester->choice.algo, tutti_operator_names[call->op], job->request.bytes,
               tutti_dtype_names[call->dtype], tutti_redop_names[call->redop], call->in_place,
               tutti_buffer_names[i], call->rank);
  }
}

static gboolean
has_parts (const TuttiJob *job)
{
  g_autoptr (GArray) members =
      tutti_rounds_of_team (job->recipes[0], job->teams[0], job->calls, NULL);
  const GArray *entries = g_array_index (members, TuttiRoundMember, 0).entries;

  for (guint i = 0; i < entries->len; i++)
    if (g_array_index (entries, TuttiRoundEntry, i).n_parts > 1)
      return TRUE;
  return FALSE;
}

static void
open_communicator (Tester *tester, const TuttiTeam *team, TuttiChoice choice, int limit)
{
  GError *error = NULL;

  tester->communicators[limit] = tutti_gpu_communicator_new (
      tester->comm, team, &(TuttiSelector){ NULL, choice, limits[limit] }, 60, &error);
  g_assert_no_error (error);
}

static void
check_case (Tester *tester, const TuttiTeam *team, TuttiOperator op, TuttiDtype dtype)
{
  const int n_ranks = tester->rig->size;
  const uint64_t seed = tutti_mix (n_ranks, ++tester->n_cases);
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  const gboolean is_large = g_rand_int_range (random, 0, 48) == 0;
  const int limit = is_large || g_rand_boolean (random);
  const gboolean may_be_in_place = !tutti_operator_hides_size (op) && op != TUTTI_BARRIER;
  const int largest = is_large ? 600000 : g_rand_boolean (random) ? 200 : 9000;
  TuttiRequest request = { op, dtype, .skew = TUTTI_DEFAULT_SKEW, .seed = seed };
  GError *error = NULL;

  request.redop = g_rand_int_range (random, 0, 3) == 0
                      ? TUTTI_SUM
                      : g_rand_int_range (random, 0, TUTTI_N_REDOPS);
  request.root = tutti_operator_has_root (op) ? g_rand_int_range (random, 0, n_ranks) : 0;
  request.in_place = may_be_in_place && g_rand_boolean (random);
  request.bytes = g_rand_int_range (random, is_large ? largest / 2 : 0, largest);

  g_autoptr (TuttiJob) job =
      tutti_job_new (team->cluster, &request, &tester->choice, limits[limit], &error);
  if (job == NULL)
    g_error ("%s %s: %s", tester->choice.algo, tutti_operator_names[op], error->message);
  /* A communicator solves nothing, so it is given the trees of each call. */
  if (job->recipes[0]->choice.forest != NULL) {
    TuttiChoice choice = tester->choice;
    choice.forest = job->recipes[0]->choice.forest;
    tutti_gpu_communicator_free (tester->communicators[limit]);
    open_communicator (tester, team, choice, limit);
  }

  TuttiCall call = tutti_calls_get (job->calls, tester->rig->rank);
  if (call.in_place && op != TUTTI_ALLTOALL && g_rand_boolean (random)) {
    call.in_place = (call.rank + seed) % 2 == 0;
    tester->n_mixed++;
  }
  tester->n_in_parts += is_large && call.rank == 0 && has_parts (job);
  compare (tester, job, &call, limit, seed);
}

/* One node, whose devices share both a mesh and a switch. */
static TuttiCluster *
load_two_ways (int n_ranks)
{
  g_autofree char *text = g_strdup_printf (
      "{\"version\": 1, \"nodes\": 1, \"devices_per_node\": %d, \"intra\": {\"kind\": \"ubx\", "
      "\"island\": %d, \"bandwidth\": \"50 GB/s\", \"switch\": {\"bandwidth\": \"50 GB/s\"}}}",
      n_ranks, n_ranks);

  return tutti_cluster_parse (text, NULL);
}

static void
check_algorithm (Tester *tester, const TuttiAlgorithm *algorithm)
{
  const int n_types = *(const int *) tester->rig->job->data, n_ranks = tester->rig->size;
  g_autoptr (TuttiCluster) two_ways =
      algorithm == &tutti_concurrent ? load_two_ways (n_ranks) : NULL;
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (
      two_ways != NULL ? two_ways : tester->rig->cluster, (TuttiShape){ n_ranks, 1 }, 0);

  tester->choice.algo = g_intern_string (algorithm->name);
  for (int i = 0; i < N_LIMITS; i++)
    open_communicator (tester, team, tester->choice, i);
  for (TuttiOperator op = 0; op < TUTTI_N_OPERATORS; op++)
    for (int i = 0; i < n_types && algorithm->operators & TUTTI_OPERATOR_BIT (op); i++)
      check_case (tester, team, op, tester->n_cases % TUTTI_N_DTYPES);
  for (int i = 0; i < N_LIMITS; i++)
    tutti_gpu_communicator_free (tester->communicators[i]);
}

static TuttiNcclComm
connect_ranks (RigRank *rig)
{
  TuttiNcclComm comm = NULL;
  TuttiNcclId id;

  if (rig->rank == 0)
    gpu_ok (tutti_nccl ()->ncclGetUniqueId (&id));
  rig_call (rig, (TuttiCall){ TUTTI_BROADCAST, TUTTI_UINT8, .in_place = TRUE, .count = sizeof id },
            &id, &id);

  const TuttiNcclResult result = tutti_nccl ()->ncclCommInitRank (&comm, rig->size, id, rig->rank);
  if (tutti_nccl_finish ("ncclCommInitRank", result, &comm, 1, 60) != TUTTI_GPU_OK)
    g_error ("%s", tutti_gpu_last_error ());
  return comm;
}

static void
check_all (RigRank *rig)
{
  g_autofree char *host = g_strdup_printf ("host-of-rank-%d", rig->rank);
  g_autofree char *memory = g_malloc (3 * (size_t) ROOM);

  if (rig->job->processes)
    g_setenv ("NCCL_HOSTID", host, TRUE);
  gpu_use (rig->rank);

  Tester tester = { rig,
                    connect_ranks (rig),
                    gpu_stream_new (),
                    { memory, memory + ROOM },
                    { gpu_allocate (ROOM), gpu_allocate (ROOM) },
                    memory + 2 * (size_t) ROOM,
                    .choice = tutti_choice_open () };
  for (const TuttiAlgorithm *const *algorithm = tutti_algorithms (); *algorithm != NULL;
       algorithm++)
    check_algorithm (&tester, *algorithm);
  rig_meet (rig);
  gpu_ok (tutti_nccl ()->ncclCommAbort (tester.comm));
  if (rig->rank == 0)
    printf ("%d ranks: %u calls give the host's bits; %u in place on some ranks only, %u captured, "
            "%u with rounds in parts\n",
            rig->size, tester.n_cases, tester.n_mixed, tester.n_captured, tester.n_in_parts);
  fflush (stdout);
}

int
main (int argc, char **argv)
{
  g_assert_cmpint (argc, ==, 5);

  const int n_types = (int) strtol (argv[4], NULL, 10);
  rig_run ((RigJob){ (int) strtol (argv[1], NULL, 10), (int) strtol (argv[2], NULL, 10),
                     .data = &n_types, .processes = g_str_equal (argv[3], "processes") },
           check_all);
  return 0;
}
