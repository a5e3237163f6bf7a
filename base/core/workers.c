#include "base/core/workers.h"

#include "base/core/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROGRESS_INTERVAL_MS = 100 };

typedef struct {
  atomic_size_t n_taken, n_done;
  alignas (max_align_t) char results[];
} SharedState;

typedef struct {
  pid_t pid;
  size_t task;        /* if tasks are isolated */
  int output, errors; /* then files in memory, and else -1 */
} Worker;

typedef struct {
  const TuttiTaskSet *tasks;
  SharedState *shared;
  Worker *workers;
  struct pollfd *pipes; /* each worker holds the other end of one, which hangs up when it is gone */
  int n_running;
} Pool;

int
tutti_count_cores (void)
{
  cpu_set_t allowed;
  return sched_getaffinity (0, sizeof allowed, &allowed) == 0 ? CPU_COUNT (&allowed)
                                                              : (int) g_get_num_processors ();
}

static void
report (const Pool *pool)
{
  if (pool->tasks->progress != NULL)
    pool->tasks->progress (atomic_load (&pool->shared->n_done), pool->tasks->data);
}

static void
run_task (const Pool *pool, size_t task)
{
  pool->tasks->run (task, pool->shared->results + task * pool->tasks->result_size,
                    pool->tasks->data);
}

static gboolean
run_next_task (const Pool *pool)
{
  const size_t task = atomic_fetch_add (&pool->shared->n_taken, 1);

  if (task >= pool->tasks->n_tasks)
    return FALSE;
  run_task (pool, task);
  atomic_fetch_add (&pool->shared->n_done, 1);
  return TRUE;
}

static G_NORETURN void
be_worker (const Pool *pool, const Worker *worker, pid_t parent)
{
  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (pool->tasks->finished == NULL) {
    while (getppid () == parent && run_next_task (pool))
      continue;
  } else if (getppid () == parent && dup2 (worker->output, STDOUT_FILENO) >= 0 &&
             dup2 (worker->errors, STDERR_FILENO) >= 0) {
    run_task (pool, worker->task);
  }
  _exit (0);
}

/* Returns: (transfer full): all of a file in memory, which it closes. */
static char *
take_text (int descriptor)
{
  const off_t length = MAX (lseek (descriptor, 0, SEEK_END), 0);
  char *text = g_malloc0 (length + 1);

  if (pread (descriptor, text, length, 0) < 0)
    *text = '\0';
  if (descriptor >= 0)
    close (descriptor);
  return text;
}

/* On failure errno tells why. */
static gboolean
start_worker (Pool *pool)
{
  const pid_t parent = getpid ();
  const gboolean isolates = pool->tasks->finished != NULL;
  Worker worker = { -1, pool->shared->n_taken, -1, -1 };
  int alive[2];

  if (pipe2 (alive, O_CLOEXEC) != 0)
    return FALSE;
  if (!isolates || ((worker.output = memfd_create ("output", MFD_CLOEXEC)) >= 0 &&
                    (worker.errors = memfd_create ("errors", MFD_CLOEXEC)) >= 0))
    worker.pid = fork ();
  if (worker.pid == 0)
    be_worker (pool, &worker, parent);
  close (alive[1]);
  if (worker.pid < 0) {
    const int reason = errno;
    close (alive[0]);
    g_free (take_text (worker.output));
    g_free (take_text (worker.errors));
    errno = reason;
    return FALSE;
  }
  pool->shared->n_taken += isolates;
  pool->workers[pool->n_running] = worker;
  pool->pipes[pool->n_running++] = (struct pollfd){ alive[0], POLLIN, 0 };
  return TRUE;
}

/* Returns: whether the work goes on, as it did if @goes_on. */
static gboolean
reap (Pool *pool, int index, gboolean goes_on, GError **error)
{
  const Worker worker = pool->workers[index];
  int status = 0;

  while (waitpid (worker.pid, &status, 0) < 0 && errno == EINTR)
    continue;
  close (pool->pipes[index].fd);
  pool->workers[index] = pool->workers[--pool->n_running];
  pool->pipes[index] = pool->pipes[pool->n_running];
  if (pool->tasks->finished == NULL)
    return goes_on;

  g_autofree char *output = take_text (worker.output), *errors = take_text (worker.errors);
  pool->shared->n_done++;
  return goes_on && pool->tasks->finished (worker.task, &(TuttiTaskExit){ status, output, errors },
                                           pool->tasks->data, error);
}

/* Waits a moment for workers to end. */
static gboolean
attend (Pool *pool, GError **error)
{
  gboolean goes_on = TRUE;

  if (poll (pool->pipes, pool->n_running, PROGRESS_INTERVAL_MS) > 0)
    for (int i = pool->n_running; i-- > 0;)
      if (pool->pipes[i].revents != 0)
        goes_on = reap (pool, i, goes_on, error);
  report (pool);
  return goes_on;
}

static gboolean
run_isolated (Pool *pool, int n_workers, GError **error)
{
  gboolean goes_on = TRUE;

  fflush (stdout);
  if (pool->tasks->n_tasks > 0)
    report (pool);
  while (goes_on && pool->shared->n_done < pool->tasks->n_tasks) {
    if (pool->n_running == n_workers || pool->shared->n_taken == pool->tasks->n_tasks)
      goes_on = attend (pool, error);
    else if (!start_worker (pool))
      goes_on = tutti_fail (error, TUTTI_ERROR_SYSTEM,
                            "cannot start a worker process: %s; try fewer jobs at once",
                            g_strerror (errno));
  }
  while (pool->n_running > 0) {
    kill (pool->workers[0].pid, SIGKILL);
    reap (pool, 0, FALSE, NULL);
  }
  return goes_on;
}

static gboolean
run_together (Pool *pool, int n_workers, GError **error)
{
  while (n_workers > 1 && pool->n_running < n_workers && start_worker (pool))
    continue;
  while (pool->n_running > 0)
    attend (pool, NULL);
  /* All of the work if one process is enough, or if no worker could be started. */
  while (run_next_task (pool))
    report (pool);
  return pool->shared->n_done == pool->tasks->n_tasks ||
         tutti_fail (
             error, TUTTI_ERROR_SYSTEM,
             "a worker process was killed, perhaps for lack of memory; try fewer jobs at once");
}

gboolean
tutti_work (const TuttiTaskSet *tasks, int n_workers, void *results, GError **error)
{
  const size_t results_size = tasks->n_tasks * tasks->result_size;
  SharedState *shared = mmap (NULL, sizeof *shared + results_size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);

  if (shared == MAP_FAILED)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "no memory for the workers' results: %s",
                       g_strerror (errno));
  n_workers =
      (int) MIN ((size_t) (n_workers > 0 ? n_workers : tutti_count_cores ()), tasks->n_tasks);

  g_autofree Worker *workers = g_new (Worker, n_workers);
  g_autofree struct pollfd *pipes = g_new (struct pollfd, n_workers);
  Pool pool = { tasks, shared, workers, pipes, 0 };
  const gboolean is_done =
      (tasks->finished != NULL ? run_isolated : run_together) (&pool, n_workers, error);
  if (results_size > 0)
    memcpy (results, shared->results, results_size);
  munmap (shared, sizeof *shared + results_size);
  return is_done;
}
