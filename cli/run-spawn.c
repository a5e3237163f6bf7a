#include "base/error.h"
#include "cli/console.h"
#include "cli/run.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A failure usually reaches every rank. Only the first to fail leaves its error, for the parent. */
typedef struct {
  atomic_int claimed, complete;
  int code;
  char message[2048];
} Report;

typedef struct {
  int n_ranks;
  pid_t parent;
  pid_t *children; /* 0 for one that has ended */
  Report *report;  /* shared with them */
} Family;

/* Gives each rank its own share of the processors, if there are enough. */
static void
bind_to_share (int rank, int n_ranks)
{
  cpu_set_t allowed, share;

  if (sched_getaffinity (0, sizeof allowed, &allowed) != 0 || CPU_COUNT (&allowed) < n_ranks)
    return;
  CPU_ZERO (&share);
  for (int cpu = 0, index = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET (cpu, &allowed) && index++ * n_ranks / CPU_COUNT (&allowed) == rank)
      CPU_SET (cpu, &share);
  sched_setaffinity (0, sizeof share, &share);
}

/* Returns: the child's exit status. */
static int
be_rank (const Family *family, int rank, TuttiRankMain rank_main, void *data)
{
  g_autoptr (GError) error = NULL;

  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (getppid () != family->parent)
    return EXIT_FAILURE;
  bind_to_share (rank, family->n_ranks);
  if (rank_main (rank, data, &error) && tutti_console_flush (&error))
    return EXIT_SUCCESS;
  /* Another rank is leaving its error, and its end will end this one. */
  if (atomic_exchange (&family->report->claimed, TRUE))
    return EXIT_SUCCESS;
  family->report->code = error->code;
  g_strlcpy (family->report->message, error->message, sizeof family->report->message);
  atomic_store (&family->report->complete, TRUE);
  return EXIT_FAILURE;
}

static gboolean
explain (const Family *family, int rank, int status, GError **error)
{
  if (WIFSIGNALED (status))
    return tutti_fail (error, TUTTI_ERROR_LOST, "rank %d (process %d) was killed by signal %d (%s)",
                       rank, family->children[rank], WTERMSIG (status),
                       g_strsignal (WTERMSIG (status)));
  if (atomic_load (&family->report->complete))
    return tutti_fail (error, family->report->code, "%s", family->report->message);
  return tutti_fail (error, TUTTI_ERROR_LOST, "rank %d (process %d) exited with status %d", rank,
                     family->children[rank], WEXITSTATUS (status));
}

/* The ranks have timeouts of their own. */
static gboolean
supervise (Family *family, GError **error)
{
  for (int n_left = family->n_ranks; n_left > 0;) {
    int status = 0;
    const pid_t child = wait (&status);

    if (child < 0 && errno != EINTR)
      return tutti_fail_errno (error, "wait for the ranks");
    for (int rank = 0; rank < family->n_ranks; rank++) {
      if (family->children[rank] != child)
        continue;
      const gboolean well = status == 0 || explain (family, rank, status, error);
      family->children[rank] = 0;
      n_left--;
      if (!well)
        return FALSE;
    }
  }
  return TRUE;
}

static void
end_children (const Family *family)
{
  for (int rank = 0; rank < family->n_ranks; rank++)
    if (family->children[rank] > 0)
      kill (family->children[rank], SIGKILL);
  for (int rank = 0; rank < family->n_ranks; rank++)
    if (family->children[rank] > 0)
      waitpid (family->children[rank], NULL, 0);
}

gboolean
tutti_run_spawn (int n_ranks, int first_only, TuttiRankMain rank_main, void *data, GError **error)
{
  g_autofree pid_t *children = g_new0 (pid_t, n_ranks);
  Family family = { n_ranks, getpid (), children,
                    mmap (NULL, sizeof (Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                          -1, 0) };
  gboolean well = family.report != MAP_FAILED || tutti_fail_errno (error, "map shared memory");

  signal (SIGCHLD, SIG_DFL); /* if it is ignored, wait() gives no status */
  fflush (NULL);
  for (int rank = 0; well && rank < n_ranks; rank++) {
    children[rank] = fork ();
    if (children[rank] == 0)
      _exit (be_rank (&family, rank, rank_main, data));
    well = children[rank] > 0 || tutti_fail_errno (error, "start a process for each rank");
    tutti_close (&first_only);
  }
  well = well && supervise (&family, error);
  end_children (&family);
  tutti_close (&first_only);
  if (family.report != MAP_FAILED)
    munmap (family.report, sizeof (Report));
  return well;
}
