/* Usage: hccl_scenarios FORM SCENARIO...
 *
 * FORM is `table`, for one rank under `tutti launch`; `root`, the same with a second communicator
 * from a root info; or a number of ranks that are threads. */
#include "scenario.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_THREADS 8

static char **wanted_names;
static HcclRootInfo root_info;

static void
give_up (void)
{
  fflush (NULL);
  _exit (EXIT_FAILURE);
}

void
expect_at (long long got, long long wanted, const char *text, const char *file, int line)
{
  if (got == wanted)
    return;
  fprintf (stderr, "%s:%d: %s is %lld, expected %lld\n", file, line, text, got, wanted);
  give_up ();
}

void
expect_message (const char *text)
{
  const char *message = aclGetRecentErrMsg ();

  if (message != NULL && strstr (message, text) != NULL)
    return;
  fprintf (stderr, "expected an error with \"%s\", got: %s\n", text,
           message != NULL ? message : "none");
  give_up ();
}

int32_t *
series (uint64_t count, int32_t first, int32_t step)
{
  int32_t *values;

  OK (aclrtMalloc ((void **) &values, (count + 1) * sizeof *values, ACL_MEM_MALLOC_HUGE_ONLY));
  for (uint64_t i = 0; i < count; i++)
    values[i] = first + (int32_t) i * step;
  values[count] = POISON;
  return values;
}

void
expect_series (const int32_t *values, uint64_t count, int32_t first, int32_t step)
{
  for (uint64_t i = 0; i < count; i++)
    EXPECT (values[i], first + (int32_t) i * step);
}

void
finish (const Rank *rank)
{
  OK (aclrtSynchronizeStream (rank->stream));
}

void
meet (const Rank *rank)
{
  OK (HcclBarrier (rank->comm, rank->stream));
  finish (rank);
}

void
nap (int milliseconds)
{
  usleep (milliseconds * 1000);
}

Rank
cut (const Rank *self, uint32_t first, uint32_t stride, uint32_t size, HcclCommConfig *config)
{
  Rank sub = { (self->rank - first) / stride, size, self->device, NULL, self->stream };
  HcclComm parent = self->comm;
  HcclCommConfig plain;
  uint32_t members[MAX_THREADS];

  HcclCommConfigInit (&plain);
  for (uint32_t i = 0; i < size; i++)
    members[i] = first + i * stride;
  OK (HcclCreateSubCommConfig (&parent, size, members, 10 * stride + size, sub.rank,
                               config != NULL ? config : &plain, &sub.comm));
  return sub;
}

void
check_sum (const Rank *rank)
{
  int32_t value = (int32_t) rank->rank + 1;

  OK (HcclAllReduce (&value, &value, 1, I32, HCCL_REDUCE_SUM, rank->comm, rank->stream));
  finish (rank);
  EXPECT (value, rank->size * (rank->size + 1) / 2);
}

void
check_crossed_sums (const Rank *rank, const HcclComm comms[2])
{
  int32_t *values[] = { series (50000, 0, 1), series (50000, 1, 0) };

  OK (HcclGroupStart ());
  for (uint32_t i = 0; i < 2; i++) {
    const uint32_t job = (i + rank->rank) % 2;
    OK (HcclAllReduce (values[job], values[job], 50000, I32, HCCL_REDUCE_SUM, comms[job],
                       rank->stream));
  }
  OK (HcclGroupEnd ());
  finish (rank);
  expect_series (values[0], 50000, 0, (int32_t) rank->size);
  expect_series (values[1], 50000, (int32_t) rank->size, 0);
  OK (aclrtFree (values[0]));
  OK (aclrtFree (values[1]));
}

HcclRootInfo
share_root_info (const Rank *rank)
{
  HcclRootInfo info;

  if (rank->rank == 0)
    OK (HcclGetRootInfo (&info));
  OK (HcclBroadcast (&info, sizeof info, HCCL_DATA_TYPE_UINT8, 0, rank->comm, rank->stream));
  finish (rank);
  return info;
}

static const Scenario *
find (const char *name)
{
  const Scenario *const lists[] = { operator_scenarios, stream_scenarios,
                                    group_scenarios,    management_scenarios,
                                    memory_scenarios,   failure_scenarios,
                                    lifetime_scenarios, NULL };

  for (size_t i = 0; lists[i] != NULL; i++)
    for (const Scenario *scenario = lists[i]; scenario->name != NULL; scenario++)
      if (strcmp (scenario->name, name) == 0)
        return scenario;
  fprintf (stderr, "there is no scenario %s\n", name);
  give_up ();
  return NULL;
}

static void
run_scenario (const Rank *rank)
{
  for (char **name = wanted_names; *name != NULL; name++)
    find (*name)->run (rank);
  OK (aclrtDestroyStream (rank->stream));
  OK (HcclCommDestroy (rank->comm));
  printf ("rank %u is done\n", rank->rank);
}

static void *
run_thread (void *data)
{
  Rank *rank = data;

  OK (aclrtSetDevice (rank->device));
  OK (HcclCommInitRootInfo (rank->size, &root_info, rank->rank, &rank->comm));
  OK (aclrtCreateStream (&rank->stream));
  run_scenario (rank);
  return NULL;
}

static void
run_threads (uint32_t size)
{
  pthread_t threads[MAX_THREADS];
  Rank ranks[MAX_THREADS];

  EXPECT (size > 0 && size <= MAX_THREADS, 1);
  OK (aclrtSetDevice (0));
  OK (HcclGetRootInfo (&root_info));
  for (uint32_t i = 0; i < size; i++) {
    ranks[i] = (Rank){ i, size, (int32_t) i, NULL, NULL };
    OK (pthread_create (&threads[i], NULL, run_thread, &ranks[i]));
  }
  for (uint32_t i = 0; i < size; i++)
    OK (pthread_join (threads[i], NULL));
}

static uint32_t
number (const char *text)
{
  return text != NULL ? strtoul (text, NULL, 10) : 0;
}

/* A failed start prints its code, for the tests that expect one. */
static void
run_process (int by_root_info)
{
  Rank rank = { number (getenv ("RANK_ID")), number (getenv ("WORLD_SIZE")),
                (int32_t) number (getenv ("LOCAL_RANK")), NULL, NULL };

  OK (aclrtSetDevice (rank.device));
  OK (aclrtCreateStream (&rank.stream));

  const HcclResult result =
      HcclCommInitClusterInfo (getenv ("RANK_TABLE_FILE"), rank.rank, &rank.comm);
  if (result != HCCL_SUCCESS) {
    printf ("refused with %d\n", result);
    OK (aclrtDestroyStream (rank.stream));
    return;
  }
  if (by_root_info) {
    const HcclRootInfo info = share_root_info (&rank);
    OK (HcclCommDestroy (rank.comm));
    OK (HcclCommInitRootInfo (rank.size, &info, rank.rank, &rank.comm));
  }
  run_scenario (&rank);
}

int
main (int argc, char **argv)
{
  EXPECT (argc > 1, 1);
  wanted_names = argv + 2;
  OK (aclInit (NULL));
  EXPECT (aclInit (NULL), ACL_ERROR_REPEAT_INITIALIZE);
  if (number (argv[1]) > 0)
    run_threads (number (argv[1]));
  else
    run_process (strcmp (argv[1], "root") == 0);
  OK (aclFinalize ());
  EXPECT (aclFinalize (), ACL_ERROR_REPEAT_FINALIZE);
  OK (aclrtResetDevice (0));
  return EXIT_SUCCESS;
}
