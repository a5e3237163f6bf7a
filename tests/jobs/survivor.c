/* Usage: survivor table|root|launcher COUNT ROUNDS [fork] [subgroup]
 * A rank that uses the public API alone. It runs checked collectives of COUNT int32 a block. If one
 * fails it carries on with the other survivors, in a new communicator. It tells what happens on
 * standard output, and meets the other ranks through files in the current folder. */
#include "hccl/hccl.h"
#include "tutti/job.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_RANKS 64
#define N_KINDS 6
#define FILE_SECONDS 60

typedef struct {
  int rank, size;
  size_t count;
  int32_t *input, *output;
  HcclComm comm;
  aclrtStream stream;
} Rank;

static int world_rank;

static double
now (void)
{
  struct timespec time;

  clock_gettime (CLOCK_MONOTONIC, &time);
  return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

static void
tell (const char *event, const char *detail)
{
  printf ("%d %d %.6f %s %s\n", world_rank, getpid (), now (), event, detail != NULL ? detail : "");
  fflush (stdout);
}

static void
insist (bool holds, const char *what)
{
  if (holds)
    return;
  tell ("broken", what);
  exit (EXIT_FAILURE);
}

/* Returns: the first of three variables that is set, as a number; else 0. */
static int
launcher_number (const char *plain, const char *mpirun, const char *srun)
{
  const char *name = getenv (plain) != NULL ? plain : getenv (mpirun) != NULL ? mpirun : srun;
  const char *text = getenv (name);

  return text != NULL ? (int) strtol (text, NULL, 10) : 0;
}

static int
count_entries (const char *path)
{
  DIR *folder = opendir (path);
  int n = 0;

  while (folder != NULL && readdir (folder) != NULL)
    n++;
  if (folder != NULL)
    closedir (folder);
  return n;
}

static bool
read_file (const char *name, void *bytes, size_t length)
{
  FILE *file = fopen (name, "rb");
  const bool whole = file != NULL && fread (bytes, length, 1, file) == 1;

  if (file != NULL)
    fclose (file);
  return whole;
}

/* Returns: the rank that the test is about to kill or freeze, or -1. */
static int
victim (void)
{
  unsigned char rank;

  return read_file ("victim", &rank, 1) ? rank : -1;
}

/* Returns: false if the first rank fell before it had written its root info. */
static bool
share_root_info (const Rank *self, const char *name, int writer, HcclRootInfo *info)
{
  const double deadline = now () + FILE_SECONDS;

  if (self->rank == 0) {
    FILE *file = fopen (name, "wb");
    insist (HcclGetRootInfo (info) == HCCL_SUCCESS, "HcclGetRootInfo");
    insist (file != NULL && fwrite (info, sizeof *info, 1, file) == 1 && fclose (file) == 0, name);
  }
  while (!read_file (name, info, sizeof *info)) {
    if (writer >= 0 && access ("fallen", F_OK) == 0 && victim () == writer)
      return read_file (name, info, sizeof *info);
    insist (now () < deadline, "no root info came");
    usleep (1000);
  }
  return true;
}

static int32_t
value (int round, int rank, size_t index)
{
  return (int32_t) (index % 1009) * (rank + 1) + round % 1000 * 7 + rank;
}

static int32_t
sum (const Rank *self, int round, size_t index)
{
  int32_t total = 0;

  for (int rank = 0; rank < self->size; rank++)
    total += value (round, rank, index);
  return total;
}

static HcclResult
start_call (const Rank *self, int round)
{
  const HcclDataType type = HCCL_DATA_TYPE_INT32;
  const size_t n = self->count;
  HcclSendRecvItem ring[] = {
    { HCCL_SEND, self->input, n, type, (self->rank + 1) % self->size },
    { HCCL_RECV, self->output, n, type, (self->rank + self->size - 1) % self->size },
  };

  switch (round % N_KINDS) {
  case 0:
    return HcclAllReduce (self->input, self->output, n, type, HCCL_REDUCE_SUM, self->comm,
                          self->stream);
  case 1:
    memcpy (self->output, self->input, n * sizeof *self->input);
    return HcclBroadcast (self->output, n, type, round / N_KINDS % self->size, self->comm,
                          self->stream);
  case 2:
    return HcclBatchSendRecv (ring, 2, self->comm, self->stream);
  case 3:
    return HcclReduceScatter (self->input, self->output, n, type, HCCL_REDUCE_SUM, self->comm,
                              self->stream);
  case 4:
    return HcclAllGather (self->input, self->output, n, type, self->comm, self->stream);
  default:
    return HcclAlltoAll (self->input, n, type, self->output, n, type, self->comm, self->stream);
  }
}

static int32_t
expected (const Rank *self, int round, size_t i)
{
  const size_t n = self->count;

  switch (round % N_KINDS) {
  case 0:
    return sum (self, round, i);
  case 1:
    return value (round, round / N_KINDS % self->size, i);
  case 2:
    return value (round, (self->rank + self->size - 1) % self->size, i);
  case 3:
    return sum (self, round, self->rank * n + i);
  case 4:
    return value (round, (int) (i / n), i % n);
  default:
    return value (round, (int) (i / n), self->rank * n + i % n);
  }
}

/* Returns: false if a call fails. One that succeeds must be right. */
static bool
run_rounds (const Rank *self, int n_rounds)
{
  for (int round = 0; round < n_rounds; round++) {
    const size_t n_results = self->count * (round % N_KINDS >= 4 ? self->size : 1);

    for (size_t i = 0; i < self->count * self->size; i++)
      self->input[i] = value (round, self->rank, i);
    memset (self->output, 0xff, n_results * sizeof *self->output);
    if (start_call (self, round) != HCCL_SUCCESS ||
        aclrtSynchronizeStream (self->stream) != ACL_SUCCESS)
      return false;
    for (size_t i = 0; i < n_results; i++)
      insist (self->output[i] == expected (self, round, i), "a wrong result");
  }
  return true;
}

static void
regroup (Rank *self, bool as_subgroup)
{
  const int lost = victim ();
  HcclComm world = self->comm;
  uint32_t members[MAX_RANKS];
  HcclCommConfig config;
  HcclRootInfo info;

  if (lost < 0)
    HcclCommDestroy (world); /* so that the others hear the cause, and not only of this exit */
  insist (lost >= 0, "an error without a fault");
  self->size--;
  self->rank -= self->rank > lost;
  for (int rank = 0; rank < self->size; rank++)
    members[rank] = rank + (rank >= lost);
  HcclCommConfigInit (&config);
  config.hcclExecTimeOut = FILE_SECONDS;
  if (as_subgroup && world != NULL) {
    insist (HcclCreateSubCommConfig (&world, self->size, members, 1, self->rank, &config,
                                     &self->comm) == HCCL_SUCCESS,
            "HcclCreateSubCommConfig");
    insist (run_rounds (self, N_KINDS), "the survivors' subgroup failed");
    insist (HcclCommDestroy (self->comm) == HCCL_SUCCESS, "HcclCommDestroy of the subgroup");
  }
  insist (HcclCommDestroy (world) == HCCL_SUCCESS, "HcclCommDestroy after the fault");
  tell ("destroyed", NULL);
  share_root_info (self, "survivors", -1, &info);
  insist (HcclCommInitRootInfoConfig (self->size, &info, self->rank, &config, &self->comm) ==
              HCCL_SUCCESS,
          "the survivors cannot meet");
  insist (run_rounds (self, N_KINDS), "the survivors' communicator failed");
}

static HcclResult
meet (Rank *self, const char *how, const HcclRootInfo *info)
{
  if (strcmp (how, "root") == 0)
    return HcclCommInitRootInfo (self->size, info, self->rank, &self->comm);
  if (strcmp (how, "table") == 0)
    return HcclCommInitClusterInfo (getenv ("RANK_TABLE_FILE"), self->rank, &self->comm);
  return tutti_job_join (&self->comm);
}

/* Returns: whether the world came about. */
static bool
join (Rank *self, const char *how)
{
  HcclRootInfo info;

  if (strcmp (how, "root") == 0 && !share_root_info (self, "world", 0, &info)) {
    tell ("uninformed", NULL);
    return false;
  }
  tell ("joining", NULL);
  if (meet (self, how, &info) == HCCL_SUCCESS)
    return true;
  tell ("error", aclGetRecentErrMsg ());
  self->comm = NULL;
  return false;
}

static bool
has_word (char **words, const char *word)
{
  while (*words != NULL && strcmp (*words, word) != 0)
    words++;
  return *words != NULL;
}

static void
work (Rank *self, char **argv)
{
  bool well = join (self, argv[1]);

  if (well) {
    /* Like a data loader, the child has all of the rank's descriptors. */
    if (has_word (argv, "fork") && run_rounds (self, 1) && fork () == 0)
      _exit ((int) sleep (FILE_SECONDS));
    tell ("joined", NULL);
    well = run_rounds (self, (int) strtol (argv[3], NULL, 10));
    if (!well)
      tell ("error", aclGetRecentErrMsg ());
  }
  if (!well)
    regroup (self, has_word (argv, "subgroup"));
  insist (HcclCommDestroy (self->comm) == HCCL_SUCCESS, "HcclCommDestroy");
}

int
main (int argc, char **argv)
{
  const int n_descriptors = count_entries ("/proc/self/fd");
  const int device = launcher_number ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID");
  Rank self = { .rank = launcher_number ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"),
                .size = launcher_number ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS") };

  world_rank = self.rank;
  insist (argc >= 4 && self.size > 1 && self.size <= MAX_RANKS, "usage");
  tell ("started", NULL);
  self.count = strtoul (argv[2], NULL, 10);

  const size_t bytes = self.count * self.size * sizeof (int32_t);
  insist (aclInit (NULL) == ACL_SUCCESS && aclrtSetDevice (device) == ACL_SUCCESS &&
              aclrtCreateStream (&self.stream) == ACL_SUCCESS &&
              aclrtMalloc ((void **) &self.input, bytes, 0) == ACL_SUCCESS &&
              aclrtMalloc ((void **) &self.output, bytes, 0) == ACL_SUCCESS,
          "setting up");
  work (&self, argv);
  insist (aclrtFree (self.input) == ACL_SUCCESS && aclrtFree (self.output) == ACL_SUCCESS &&
              aclrtDestroyStream (self.stream) == ACL_SUCCESS &&
              aclrtResetDevice (device) == ACL_SUCCESS && aclFinalize () == ACL_SUCCESS,
          "tidying up");
  insist (count_entries ("/proc/self/fd") == n_descriptors, "descriptors are left");
  tell ("finished", NULL);
  return EXIT_SUCCESS;
}
