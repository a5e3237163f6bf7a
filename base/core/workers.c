#include "base/core/workers.h"

#include "base/core/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROGRESS_INTERVAL_MS = 100 };

typedef struct {
  atomic_size_t n_taken, n_done;
  alignas (max_align_t) char results[];
} Board;

int
tutti_count_cores (void)
{
  cpu_set_t allowed;
  return sched_getaffinity (0, sizeof allowed, &allowed) == 0 ? CPU_COUNT (&allowed)
                                                              : (int) g_get_num_processors ();
}

static void
report (const TuttiTaskSet *work, const Board *board)
{
  if (work->progress != NULL)
    work->progress (atomic_load (&board->n_done), work->data);
}

static gboolean
do_one_task (const TuttiTaskSet *work, Board *board)
{
  const size_t task = atomic_fetch_add (&board->n_taken, 1);

  if (task >= work->n_tasks)
    return FALSE;
  work->run (task, board->results + task * work->result_size, work->data);
  atomic_fetch_add (&board->n_done, 1);
  return TRUE;
}

static pid_t
start_worker (const TuttiTaskSet *work, Board *board)
{
  const pid_t parent = getpid (), pid = fork ();

  if (pid != 0)
    return pid;
  prctl (PR_SET_PDEATHSIG, SIGKILL);
  while (getppid () == parent && do_one_task (work, board))
    continue;
  _exit (0);
}

/* The workers hold the pipe's other end, so it hangs up when the last one is gone. */
static void
run_workers (const TuttiTaskSet *work, Board *board, int n_workers)
{
  g_autofree pid_t *pids = g_new (pid_t, n_workers);
  int alive[2];

  if (pipe2 (alive, O_CLOEXEC) != 0)
    return;
  for (int i = 0; i < n_workers; i++)
    pids[i] = start_worker (work, board);
  close (alive[1]);
  for (struct pollfd end = { alive[0], POLLIN, 0 }; poll (&end, 1, PROGRESS_INTERVAL_MS) <= 0;)
    report (work, board);
  close (alive[0]);
  for (int i = 0; i < n_workers; i++)
    while (pids[i] > 0 && waitpid (pids[i], NULL, 0) < 0 && errno == EINTR)
      continue;
}

gboolean
tutti_work (const TuttiTaskSet *work, int n_workers, void *results, GError **error)
{
  const size_t results_size = work->n_tasks * work->result_size;
  Board *board = mmap (NULL, sizeof *board + results_size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

  if (board == MAP_FAILED)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "no memory for the workers' results: %s",
                       g_strerror (errno));
  n_workers =
      (int) MIN ((size_t) (n_workers > 0 ? n_workers : tutti_count_cores ()), work->n_tasks);
  if (n_workers > 1)
    run_workers (work, board, n_workers);
  /* All of the work if one process is enough, or if no worker could be started. */
  while (do_one_task (work, board))
    report (work, board);

  const gboolean complete = atomic_load (&board->n_done) == work->n_tasks;
  if (results_size > 0)
    memcpy (results, board->results, results_size);
  munmap (board, sizeof *board + results_size);
  return complete ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM,
                     "a worker process was killed, perhaps for lack of memory; try fewer workers");
}
