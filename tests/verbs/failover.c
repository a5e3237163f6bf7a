/* Usage: verbs_failover TIMES [alone]
 * Loses a link in each of four ways, at seeded moments of an AllReduce loop on three ranks: TIMES
 * without another NIC and, unless the primary is to be alone, TIMES with a standby and a quarter as
 * often with a second stripe. */
#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/os/clock.h"
#include "tests/exec/rig.h"
#include "tests/verbs/fabric.h"

#include <stdatomic.h>

#define N_RANKS 3
#define MAX_ELEMENTS (1 << 18)
#define LARGE_ELEMENTS (1 << 20) /* so that buffers are registered message by message */
#define LATEST_FAULT_US 100000
#define CALLS_AFTER_FAULT 3
#define TIMEOUT 20

typedef struct {
  const char *name;
  FabricFault fault;
  int device;
} Way;

/* In an AllReduce every rank both sends and receives. Rank 0 is the one that dials. */
static const Way ways[] = { { "the cable of rank 0", FABRIC_CABLE, 0 },
                            { "the NIC of rank 1", FABRIC_NIC, 2 },
                            { "silent loss at rank 1", FABRIC_SILENCE, 2 },
                            { "the NIC of rank 0", FABRIC_NIC, 0 } };

typedef enum { ALONE, STANDBY, STRIPED } Spare;

static const char *const spare_names[] = { "alone", "with a standby", "striped" };

typedef struct {
  const Way *way;
  uint64_t seed;
  Spare spare;
  uint32_t max_elements;
  atomic_bool has_started, has_broken;
  _Atomic double broken_at;
  double ended_at[N_RANKS];
} Failover;

static gpointer
break_link (gpointer data)
{
  Failover *run = data;

  while (!run->has_started)
    g_usleep (1000);
  g_usleep (run->seed % LATEST_FAULT_US);
  run->broken_at = tutti_now ();
  fabric_break (run->way->fault, run->way->device);
  run->has_broken = TRUE;
  return NULL;
}

static uint32_t
element (int rank, uint32_t call, uint32_t index)
{
  return (index * 2654435761u + call) * (rank + 1);
}

/* The sum is in place, so a piece that is added twice or not at all shows. Its first element tells
 * all ranks alike whether the link is broken. The calls after that are large. */
static GError *
sum_once (RigRank *rank, uint32_t *data, uint32_t call, gboolean *has_broken)
{
  Failover *run = (Failover *) rank->job->data;
  const uint64_t dice = tutti_mix (run->seed, call);
  const uint32_t count =
      (run->max_elements >> (*has_broken || dice % 3 > 0 ? dice % 2 : 8 + dice % 9));

  for (uint32_t i = 0; i < count; i++)
    data[i] = element (rank->rank, call, i);
  data[0] = run->has_broken;

  GError *error = rig_try (
      rank,
      (TuttiCall){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_UINT32, .count = count, .in_place = TRUE },
      data, data);
  for (uint32_t i = 1; error == NULL && i < count; i++)
    if (data[i] != element (0, call, i) + element (1, call, i) + element (2, call, i))
      g_error ("%s: element %u of call %u is wrong", run->way->name, i, call);
  *has_broken = data[0] > 0;
  return error;
}

static void
check_error (const Failover *run, const GError *error)
{
  g_autofree char *device = g_strdup_printf ("rxe%d:1", run->way->device);

  rig_assert_says (error, "the verbs connection of rank ");
  rig_assert_says (error, device);
  /* A link that is lost while its queue pairs are being set up has no completion to fail. */
  if (!g_regex_match_simple ("completion status| is down|cannot reach", error->message, 0, 0))
    g_error ("no cause is given: %s", error->message);
  g_assert_cmpint (error->code, ==, TUTTI_ERROR_LOST);
}

static void
loop (RigRank *rank)
{
  Failover *run = (Failover *) rank->job->data;
  const size_t bytes = run->max_elements * sizeof (uint32_t);
  g_autofree uint32_t *data = g_malloc (bytes);
  g_autoptr (GError) error = NULL;
  gboolean has_broken = FALSE;

  if (run->seed >> 32 & 1)
    tutti_region_add (data, bytes);
  for (uint32_t call = 0, n_after = 0; error == NULL && n_after <= CALLS_AFTER_FAULT; call++) {
    error = sum_once (rank, data, call, &has_broken);
    n_after += has_broken;
    run->has_started = TRUE;
  }
  run->ended_at[rank->rank] = tutti_now ();
  if (run->spare != ALONE)
    g_assert_no_error (error);
  else
    check_error (run, error);
  if (error != NULL && rank->rank == 2)
    g_print ("  %s\n", error->message);
  tutti_region_remove (data, bytes);
}

/* Returns: the seconds from the fault to the end of the last rank. */
static double
run_trial (const Way *way, uint64_t seed, Spare spare, uint32_t max_elements)
{
  Failover run = { .way = way, .seed = seed, .spare = spare, .max_elements = max_elements };
  const FabricCounters before = fabric_counters ();
  double last = 0;

  fabric_name_nics (spare == STRIPED ? FABRIC_BOTH_NICS : FABRIC_FIRST_NICS,
                    spare == STANDBY ? FABRIC_SECOND_NICS : NULL);
  /* With 7, Soft-RoCE tries for ever, and only the transport's own deadline is left. */
  g_setenv ("HCCL_RDMA_RETRY_CNT", seed >> 33 & 1 ? "7" : "6", TRUE);

  GThread *vandal = g_thread_new ("fault", break_link, &run);
  rig_run ((RigJob){ .nodes = N_RANKS,
                     .per_node = 1,
                     .transport = &tutti_verbs_transport,
                     .timeout = TIMEOUT,
                     .data = &run },
           loop);
  g_thread_join (vandal);
  fabric_mend (way->fault, way->device);
  if (spare != ALONE)
    g_assert_cmpuint (fabric_sent_since (&before).sent[way->device + 1], >, MAX_ELEMENTS);
  for (int rank = 0; rank < N_RANKS; rank++)
    last = MAX (last, run.ended_at[rank] - run.broken_at);
  g_assert_cmpfloat (last, <, TIMEOUT * (double) max_elements / MAX_ELEMENTS);
  return last;
}

int
main (int argc, char **argv)
{
  const int times = argc > 1 ? (int) g_ascii_strtoll (argv[1], NULL, 10) : 1;

  fabric_require ();
  g_setenv ("HCCL_RDMA_TIMEOUT", "14", TRUE);
  for (Spare spare = ALONE; spare <= (argc > 2 ? ALONE : STRIPED); spare++)
    for (size_t i = 0; i < G_N_ELEMENTS (ways); i++) {
      const int n_trials = spare == STRIPED ? (times + 3) / 4 : times;
      double longest = 0;
      for (int time = 0; time < n_trials; time++) {
        const uint64_t seed = tutti_mix (tutti_mix (i + 1, spare), time);
        const double seconds =
            run_trial (&ways[i], seed, spare,
                       spare == STRIPED && time % 2 == 1 ? LARGE_ELEMENTS : MAX_ELEMENTS);
        longest = MAX (longest, seconds);
      }
      g_print ("%s, %s, %d times: %s within %.1f s\n", ways[i].name, spare_names[spare], n_trials,
               spare != ALONE ? "right results, and three more calls," : "an error on every rank",
               longest);
    }
  return 0;
}
