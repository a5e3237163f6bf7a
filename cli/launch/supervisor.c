#include "cli/launch/supervisor.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "cli/launch/children.h"
#include "cli/output/console.h"
#include "exec/os/clock.h"
#include "exec/os/socket.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* From SIGTERM to SIGKILL, and from SIGKILL to giving up on a process that is stuck in the kernel.
 */
#define TERM_SECONDS 2.0
#define KILL_SECONDS 30.0

/* From the launcher to the supervisor: at its death, or with the number of a signal that it got,
 * negated if the ranks got that too. */
#define RELAY_SIGNAL SIGRTMIN

/* A failure usually reaches every rank. Only the first to fail leaves its error, for the parent. */
typedef struct {
  atomic_int claimed, complete;
  int code, stop_signal;
  char message[2048];
} Report;

typedef struct {
  const TuttiSupervisorRules *rules;
  pid_t launcher; /* in a supervisor, its parent; else 0 */
  pid_t parent;
  pid_t *children; /* 0 for one that is not running */
  int n_running;
  GHashTable *inherited; /* children from before the job, such as a shell's >(tee log) */
  Report *report;        /* shared with them */
  sigset_t awaited;
  double deadline;
  gboolean is_ending; /* so a rank's death is no news */
  int stop_signal, n_stops;
  GError *failure;
} Supervised;

static sigset_t original_mask;

/* A signal that the user chose to ignore, as nohup does, stays ignored. */
static void
hold_signals (sigset_t *held)
{
  static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
  struct sigaction action;

  signal (SIGCHLD, SIG_DFL); /* if it is ignored, wait() gives no status */
  sigemptyset (held);
  sigaddset (held, SIGCHLD);
  for (size_t i = 0; i < G_N_ELEMENTS (passed_on); i++)
    if (sigaction (passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset (held, passed_on[i]);

  /* A note to a closed pipe must not end this process before its ranks. */
  sigset_t blocked = *held;
  sigaddset (&blocked, SIGPIPE);
  sigaddset (&blocked, RELAY_SIGNAL);
  sigprocmask (SIG_BLOCK, &blocked, &original_mask);
}

void
tutti_supervisor_release_signals (void)
{
  sigprocmask (SIG_SETMASK, &original_mask, NULL);
}

static void
leave_error (Report *report, const GError *error)
{
  report->code = error->code;
  g_strlcpy (report->message, error->message, sizeof report->message);
  atomic_store (&report->complete, TRUE);
}

/* Returns: the child's exit status. */
static int
be_rank (const Supervised *job, int rank)
{
  g_autoptr (GError) error = NULL;

  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (getppid () != job->parent)
    return EXIT_FAILURE;
  tutti_supervisor_release_signals ();
  if (job->rules->rank_main (rank, job->rules->data, &error) && tutti_console_flush (&error))
    return EXIT_SUCCESS;
  /* Another rank is leaving its error, and its end will end this one. */
  if (atomic_exchange (&job->report->claimed, TRUE))
    return EXIT_SUCCESS;
  leave_error (job->report, error);
  return EXIT_FAILURE;
}

static gboolean
start_ranks (Supervised *job, GError **error)
{
  fflush (NULL);
  for (int rank = 0; rank < job->rules->n_ranks; rank++) {
    const pid_t child = fork ();

    if (child == 0)
      _exit (be_rank (job, rank));
    if (child < 0)
      return tutti_fail_errno (error, "start a process for each rank");
    job->children[rank] = child;
    job->n_running++;
    if (job->rules->first_only != NULL)
      tutti_close (job->rules->first_only);
  }
  return TRUE;
}

static GError *
explain (const Supervised *job, int rank, int status)
{
  if (WIFSIGNALED (status))
    return g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                        "rank %d (process %d) was killed by signal %d (%s)", rank,
                        job->children[rank], WTERMSIG (status), g_strsignal (WTERMSIG (status)));
  if (atomic_load (&job->report->complete))
    return g_error_new_literal (TUTTI_ERROR, job->report->code, job->report->message);
  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "rank %d (process %d) exited with status %d",
                      rank, job->children[rank], WEXITSTATUS (status));
}

static void
begin_grace (Supervised *job)
{
  job->deadline = MIN (job->deadline, tutti_now () + job->rules->grace);
}

static void
record_failure (Supervised *job, GError *failure)
{
  const char *path = job->rules->failure_path;

  job->failure = failure;
  if (path != NULL)
    tutti_file_replace (path, failure->message, strlen (failure->message), NULL);
}

static void
record_end (Supervised *job, int rank, int status)
{
  if (status != 0 && !job->is_ending && job->stop_signal == 0) {
    g_autoptr (GError) failure = explain (job, rank, status);

    begin_grace (job);
    if (job->rules->grace > 0 && (job->failure != NULL || job->n_running > 1))
      tutti_note ("%s", failure->message);
    if (job->failure == NULL)
      record_failure (job, g_steal_pointer (&failure));
  }
  job->children[rank] = 0;
  job->n_running--;
}

/* @which is a process, or -1 for all that have ended. */
static void
reap (Supervised *job, pid_t which)
{
  int status = 0;
  pid_t child;

  while ((child = waitpid (which, &status, WNOHANG)) > 0)
    for (int rank = 0; rank < job->rules->n_ranks; rank++)
      if (job->children[rank] == child)
        record_end (job, rank, status);
}

static void
signal_ranks (const Supervised *job, int number)
{
  for (int rank = 0; rank < job->rules->n_ranks; rank++)
    if (job->children[rank] > 0)
      kill (job->children[rank], number);
}

/* A terminal sends its keys' signals to the ranks as well. */
static gboolean
has_reached_ranks (const siginfo_t *info)
{
  return info->si_code == SI_KERNEL && info->si_signo != SIGHUP;
}

static void
pass_on (Supervised *job, const siginfo_t *info)
{
  const gboolean is_relayed = info->si_signo == RELAY_SIGNAL;
  const int number = is_relayed ? abs (info->si_value.sival_int) : info->si_signo;

  if (is_relayed ? info->si_value.sival_int > 0 : !has_reached_ranks (info))
    signal_ranks (job, number);
  if (number == SIGUSR1 || number == SIGUSR2)
    return;
  /* A scheduler signals both launcher and supervisor, which is not yet a second signal. */
  if ((is_relayed || job->launcher == 0) && ++job->n_stops > 1)
    job->deadline = 0;
  job->stop_signal = number;
  begin_grace (job);
}

static gboolean
is_abandoned (const Supervised *job)
{
  return job->launcher != 0 && getppid () != job->launcher;
}

static void
await_ranks (Supervised *job)
{
  while (job->n_running > 0 && tutti_now () < job->deadline && !is_abandoned (job)) {
    const int wait_ms = tutti_poll_timeout (job->deadline - tutti_now ());
    const struct timespec wait = { wait_ms / 1000, wait_ms % 1000 * 1000000L };
    siginfo_t info;
    const int number = sigtimedwait (&job->awaited, &info, &wait);

    /* Of several that have ended, the signal names the first. */
    if (number == SIGCHLD)
      reap (job, info.si_pid);
    else if (number > 0 && !is_abandoned (job))
      pass_on (job, &info);
    reap (job, -1);
  }
}

/* Orphans become this process's children, so each round reaches one more generation. */
static void
end_everyone (Supervised *job)
{
  job->is_ending = TRUE;
  if (job->n_running > 0 && job->rules->grace > 0 && !is_abandoned (job))
    tutti_note ("ending the ranks that still run (%d); --grace gives them longer", job->n_running);
  signal_ranks (job, SIGTERM);
  signal_ranks (job, SIGCONT);
  job->deadline = tutti_now () + TERM_SECONDS;
  await_ranks (job);

  const double deadline = tutti_now () + KILL_SECONDS;
  signal_ranks (job, SIGKILL);
  while ((tutti_children_kill (job->inherited) || job->n_running > 0) && tutti_now () < deadline) {
    g_usleep (G_USEC_PER_SEC / 500);
    reap (job, -1);
  }
}

/* Runs the job for a launcher, and outlives it to clear up. The ranks stay in the launcher's
 * process group, for the terminal; this process leaves it, or a kill of the group would end it. */
static G_NORETURN void
be_supervisor (Supervised *job)
{
  sigset_t background;

  job->launcher = job->parent;
  job->parent = getpid ();
  g_hash_table_remove_all (job->inherited);
  sigemptyset (&background);
  sigaddset (&background, SIGTTOU);
  sigprocmask (SIG_BLOCK, &background, NULL);
  sigaddset (&job->awaited, RELAY_SIGNAL);
  prctl (PR_SET_PDEATHSIG, RELAY_SIGNAL);
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (start_ranks (job, &job->failure)) {
    setpgid (0, 0);
    await_ranks (job);
  }
  end_everyone (job);
  job->rules->clear_up (job->rules->data);
  job->report->stop_signal = job->stop_signal;
  if (job->failure != NULL)
    leave_error (job->report, job->failure);
  _exit (job->failure != NULL);
}

static void
await_supervisor (Supervised *job, pid_t child)
{
  int status = 0;
  siginfo_t info;

  while (waitpid (child, &status, WNOHANG) == 0) {
    const int number = sigwaitinfo (&job->awaited, &info);
    if (number > 0 && number != SIGCHLD)
      sigqueue (child, RELAY_SIGNAL,
                (union sigval){ .sival_int = has_reached_ranks (&info) ? -number : number });
  }
  job->stop_signal = job->report->stop_signal;
  if (WIFSIGNALED (status))
    job->failure = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                "the ranks' parent was killed by signal %d", WTERMSIG (status));
  else if (status != 0)
    job->failure = g_error_new_literal (TUTTI_ERROR, job->report->code, job->report->message);
}

static void
run_supervised (Supervised *job)
{
  fflush (NULL);

  const pid_t child = fork ();
  if (child == 0)
    be_supervisor (job);
  if (child > 0)
    await_supervisor (job, child);
  else
    tutti_fail_errno (&job->failure, "start a process for each rank");
}

gboolean
tutti_supervisor_run (const TuttiSupervisorRules *rules, GError **error)
{
  g_autofree pid_t *children = g_new0 (pid_t, rules->n_ranks);
  g_autoptr (GHashTable) inherited = tutti_children_list ();
  Supervised job = { rules, .parent = getpid (), .children = children, .inherited = inherited };

  hold_signals (&job.awaited);
  job.deadline = INFINITY; /* the ranks have timeouts of their own */
  job.report =
      mmap (NULL, sizeof (Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (job.report == MAP_FAILED)
    return tutti_fail_errno (error, "map shared memory");
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (rules->clear_up != NULL)
    run_supervised (&job);
  else if (start_ranks (&job, &job.failure))
    await_ranks (&job);
  end_everyone (&job);
  prctl (PR_SET_CHILD_SUBREAPER, 0);
  munmap (job.report, sizeof (Report));
  if (job.stop_signal != 0)
    raise (job.stop_signal);
  return tutti_propagate (error, job.failure) &&
         (job.stop_signal == 0 ||
          tutti_fail (error, TUTTI_ERROR_LOST, "%s", g_strsignal (job.stop_signal)));
}
