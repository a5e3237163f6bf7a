/* Usage: program RANKS OPTION...
 * The ranks are threads, or with "one-thread" share one. With "process" this is the rank in RANK.
 */
#include "program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **options;
static int job_size;

bool
has_option (const char *name)
{
  for (char **option = options; *option != NULL; option++)
    if (strcmp (*option, name) == 0)
      return true;
  return false;
}

void
check (int result, const char *what)
{
  if (result == ncclSuccess || result == ncclInProgress)
    return;
  printf ("%s: %s: %s\n", what, ncclGetErrorString (result), ncclGetLastError (NULL));
  fflush (stdout);
  _exit (result);
}

static int
state_of (ncclComm_t comm)
{
  ncclResult_t state = ncclInProgress;

  for (; comm != NULL; usleep (50)) {
    CHECK (ncclCommGetAsyncError (comm, &state));
    if (state != ncclInProgress)
      return state;
  }
  return ncclSuccess;
}

void
await (ncclComm_t comm)
{
  CHECK (state_of (comm));
}

void
begin_calls (Driver driver)
{
  if (driver.n > 1 || has_option ("grouped"))
    CHECK (ncclGroupStart ());
}

void
end_calls (Driver driver)
{
  if (driver.n > 1 || has_option ("grouped"))
    CHECK (ncclGroupEnd ());
  EACH (rank, driver)
    await (rank->comm);
}

/* Ids pass through files, as they do through a framework's store. */
static ncclUniqueId
share_id (const char *name, bool makes)
{
  ncclUniqueId id = { "" };
  FILE *file = NULL;

  if (makes) {
    char draft[64];
    snprintf (draft, sizeof draft, "%s.draft", name);
    CHECK (ncclGetUniqueId (&id));
    CHECK ((file = fopen (draft, "w")) == NULL || fwrite (&id, sizeof id, 1, file) != 1 ||
           fclose (file) != 0 || rename (draft, name) != 0);
    return id;
  }
  for (int tries = 0; tries < 30000 && (file = fopen (name, "r")) == NULL; tries++)
    usleep (1000);
  CHECK (file == NULL || fread (&id, sizeof id, 1, file) != 1 || fclose (file) != 0);
  return id;
}

static int
join (Rank *rank, const char *name)
{
  ncclUniqueId id = share_id (name, rank->rank == 0);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

  config.blocking = !has_option ("non-blocking");
  CHECK (cudaSetDevice (rank->device));
  if (has_option ("scalable"))
    return ncclCommInitRankScalable (&rank->comm, rank->n_ranks, rank->rank, 1, &id, &config);
  return config.blocking
             ? ncclCommInitRank (&rank->comm, rank->n_ranks, id, rank->rank)
             : ncclCommInitRankConfig (&rank->comm, rank->n_ranks, id, rank->rank, &config);
}

/* A communicator that could not be made refuses calls, and can be destroyed. */
static void
fail_to_join (Rank *rank)
{
  const int joined = join (rank, "world");
  const int result = joined == ncclInProgress ? state_of (rank->comm) : joined;

  printf ("%s\n", ncclGetLastError (NULL));
  fflush (stdout);
  CHECK (ncclAllReduce (rank->input, rank->output, LARGE, ncclInt32, ncclSum, rank->comm,
                        rank->stream) != (ncclResult_t) result);
  CHECK (ncclCommDestroy (rank->comm));
  _exit (result);
}

static void
make_world (Driver driver)
{
  ncclComm_t comms[MAX_RANKS];

  if (has_option ("fails"))
    fail_to_join (driver.ranks);
  if (has_option ("gives-up")) {
    CHECK (join (driver.ranks, "world"));
    usleep (200000);
    CHECK (ncclCommAbort (driver.ranks->comm));
    driver.ranks->comm = NULL;
    return;
  }
  if (has_option ("init-all")) {
    CHECK (ncclCommInitAll (comms, driver.n, NULL));
    EACH (rank, driver)
      await (rank->comm = comms[rank->rank]);
    return;
  }
  begin_calls (driver);
  EACH (rank, driver)
    CHECK (join (rank, "world"));
  end_calls (driver);
}

/* "split" and "own-ids" join the ranks that are 2 apart; "shrink" drops all but the first two. */
static Driver
make_part (Driver world, Rank *ranks)
{
  int excluded[MAX_RANKS];
  Driver part = { ranks, 0 };

  for (int i = 2; i < job_size; i++)
    excluded[i - 2] = i;
  begin_calls (world);
  EACH (parent, world) {
    const int color = parent->job_rank % 2;
    Rank *rank = &ranks[part.n];
    if (has_option ("shrink") && parent->job_rank >= 2)
      continue;
    *rank = *parent;
    part.n++;
    if (has_option ("shrink")) {
      CHECK (ncclCommShrink (parent->comm, excluded, job_size - 2, &rank->comm, NULL,
                             NCCL_SHRINK_DEFAULT));
    } else if (has_option ("split")) {
      CHECK (ncclCommSplit (parent->comm,
                            color == 1 && has_option ("only-even") ? NCCL_SPLIT_NOCOLOR : color,
                            parent->job_rank, &rank->comm, NULL));
    } else {
      rank->rank = parent->job_rank / 2;
      rank->n_ranks = job_size / 2;
      CHECK (join (rank, color == 0 ? "even" : "odd"));
    }
  }
  end_calls (world);

  const int n_asked = part.n;
  part.n = 0;
  for (Rank *rank = ranks; rank < ranks + n_asked; rank++) {
    if (rank->comm == NULL)
      continue;
    if (has_option ("own-ids"))
      await (rank->comm);
    CHECK (ncclCommUserRank (rank->comm, &rank->rank));
    CHECK (ncclCommCount (rank->comm, &rank->n_ranks));
    ranks[part.n++] = *rank;
  }
  return part;
}

static void
end_communicators (Driver driver)
{
  EACH (rank, driver)
    if (rank->comm != NULL && has_option ("abort")) {
      CHECK (ncclCommAbort (rank->comm));
    } else if (rank->comm != NULL) {
      CHECK (ncclCommFinalize (rank->comm));
      await (rank->comm);
      CHECK (ncclCommDestroy (rank->comm));
    }
}

static void *
drive (void *data)
{
  const Driver world = *(Driver *) data;
  const bool has_part = has_option ("split") || has_option ("shrink") || has_option ("own-ids");
  Rank members[MAX_RANKS];
  cudaGraph_t graph;

  EACH (rank, world) {
    CHECK (cudaSetDevice (rank->device));
    CHECK (cudaStreamCreateWithFlags (&rank->stream, cudaStreamNonBlocking));
    CHECK (cudaMalloc ((void **) &rank->input, CAPACITY * sizeof (int)));
    CHECK (cudaMalloc ((void **) &rank->output, CAPACITY * sizeof (int)));
  }
  if (!has_option ("no-world"))
    make_world (world);

  if (has_option ("while-capturing"))
    CHECK (cudaStreamBeginCapture (world.ranks->stream, cudaStreamCaptureModeGlobal));

  const Driver used = has_part ? make_part (world, members) : world;
  if (has_option ("while-capturing"))
    CHECK (cudaStreamEndCapture (world.ranks->stream, &graph) || cudaGraphDestroy (graph));
  if (has_option ("operators"))
    run_operators (used);
  if (has_option ("changing"))
    run_changing_sizes (used);
  if (has_option ("mixed"))
    run_mixed_group (used);
  if (has_option ("both"))
    run_two_communicators (world, used);
  if (has_option ("graph"))
    run_graph (used);
  if (has_option ("unplannable"))
    run_unplannable (used);
  if (has_option ("average"))
    run_large_average (used);
  if (has_part)
    end_communicators (used);
  end_communicators (world);
  EACH (rank, world) {
    CHECK (cudaSetDevice (rank->device));
    CHECK (cudaFree (rank->input) || cudaFree (rank->output) || cudaStreamDestroy (rank->stream));
  }
  return NULL;
}

static int
number (const char *text)
{
  return text != NULL ? (int) strtol (text, NULL, 10) : 0;
}

__attribute__ ((visibility ("default"))) int
main (int argc, char **argv)
{
  Rank ranks[MAX_RANKS];
  Driver drivers[MAX_RANKS];
  pthread_t threads[MAX_RANKS];

  options = argv;
  job_size = number (argv[argc > 1]);
  for (int i = 0; i < job_size; i++) {
    ranks[i] = (Rank){ .rank = i, .n_ranks = job_size, .job_rank = i, .device = i };
    drivers[i] = (Driver){ &ranks[i], 1 };
  }
  if (has_option ("process")) {
    Driver *own = &drivers[number (getenv ("RANK"))];
    own->ranks->device = number (getenv ("DEVICE"));
    drive (own);
  } else if (has_option ("one-thread")) {
    drive (&(Driver){ ranks, job_size });
  } else {
    for (int i = 0; i < job_size; i++)
      CHECK (pthread_create (&threads[i], NULL, drive, &drivers[i]));
    for (int i = 0; i < job_size; i++)
      pthread_join (threads[i], NULL);
  }
  puts ("right");
  return 0;
}
