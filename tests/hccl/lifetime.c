/* Long runs, for ranks that are processes. Sanitizers keep memory of their own, so under them only
 * threads and descriptors are compared, over fewer rounds. */
#include "scenario.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif

#define PAGES_OF_SLACK 64

typedef struct {
  long pages, threads, descriptors;
} Usage;

static long
count_entries (const char *path)
{
  DIR *folder = opendir (path);
  long count = 0;

  while (folder != NULL && readdir (folder) != NULL)
    count++;
  if (folder != NULL)
    closedir (folder);
  return count;
}

/* Resident pages that no file backs: code is paged in whenever it is first run. */
static Usage
measure (void)
{
  FILE *file = fopen ("/proc/self/statm", "r");
  char line[128] = "", *rest;

  EXPECT (file != NULL && fgets (line, sizeof line, file) != NULL && fclose (file) == 0, 1);
  strtol (line, &rest, 10);

  const long resident = strtol (rest, &rest, 10);
  nap (20); /* a thread that has been joined is listed for a moment longer */
  return (Usage){ resident - strtol (rest, NULL, 10), count_entries ("/proc/self/task"),
                  count_entries ("/proc/self/fd") };
}

static void
expect_flat (const Rank *rank, void (*round) (const Rank *), int n_rounds)
{
  n_rounds /= IS_SANITIZED ? 10 : 1;
  for (int i = 0; i < n_rounds / 10; i++)
    round (rank);

  const Usage before = measure ();
  for (int i = 0; i < n_rounds; i++)
    round (rank);

  const Usage after = measure ();
  printf ("pages %ld to %ld\n", before.pages, after.pages);
  EXPECT (after.threads, before.threads);
  EXPECT (after.descriptors, before.descriptors);
  EXPECT (IS_SANITIZED || after.pages <= before.pages + PAGES_OF_SLACK, 1);
  meet (rank);
}

static void
many_calls (const Rank *rank)
{
  expect_flat (rank, check_sum, 1000000);
}

static void
live_once (const Rank *rank)
{
  const HcclRootInfo info = share_root_info (rank);
  Rank other = *rank;

  OK (HcclCommInitRootInfo (rank->size, &info, rank->rank, &other.comm));
  OK (aclrtCreateStream (&other.stream));

  const Rank sub = cut (&other, 0, 1, rank->size, NULL);
  check_sum (&other);
  OK (HcclCommDestroy (other.comm));
  check_sum (&sub);
  OK (HcclCommDestroy (sub.comm));
  OK (aclrtDestroyStream (other.stream));
}

static void
many_lives (const Rank *rank)
{
  expect_flat (rank, live_once, 1000);
}

static void
idleness (const Rank *rank)
{
  check_sum (rank);
  nap (200);

  const clock_t before = clock ();
  nap (300);
  EXPECT (clock () - before < CLOCKS_PER_SEC / 500, 1);
  check_sum (rank);
}

const Scenario lifetime_scenarios[] = {
  { "many_calls", many_calls },
  { "many_lives", many_lives },
  { "idleness", idleness },
  { NULL, NULL },
};
