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
  const TuttiFamilyRules *rules;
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
} Family;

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
tutti_family_release_signals (void)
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
be_rank (const Family *family, int rank)
{
  g_autoptr (GError) error = NULL;

  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (getppid () != family->parent)
    return EXIT_FAILURE;
  tutti_family_release_signals ();
  if (family->rules->rank_main (rank, family->rules->data, &error) && tutti_console_flush (&error))
    return EXIT_SUCCESS;
  /* Another rank is leaving its error, and its end will end this one. */
  if (atomic_exchange (&family->report->claimed, TRUE))
    return EXIT_SUCCESS;
  leave_error (family->report, error);
  return EXIT_FAILURE;
}

static gboolean
start_ranks (Family *family, GError **error)
{
  fflush (NULL);
  for (int rank = 0; rank < family->rules->n_ranks; rank++) {
    const pid_t child = fork ();

    if (child == 0)
      _exit (be_rank (family, rank));
    if (child < 0)
      return tutti_fail_errno (error, "start a process for each rank");
    family->children[rank] = child;
    family->n_running++;
    if (family->rules->first_only != NULL)
      tutti_close (family->rules->first_only);
  }
  return TRUE;
}

static GError *
explain (const Family *family, int rank, int status)
{
  if (WIFSIGNALED (status))
    return g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                        "rank %d (process %d) was killed by signal %d (%s)", rank,
                        family->children[rank], WTERMSIG (status), g_strsignal (WTERMSIG (status)));
  if (atomic_load (&family->report->complete))
    return g_error_new_literal (TUTTI_ERROR, family->report->code, family->report->message);
  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "rank %d (process %d) exited with status %d",
                      rank, family->children[rank], WEXITSTATUS (status));
}

static void
begin_grace (Family *family)
{
  family->deadline = MIN (family->deadline, tutti_now () + family->rules->grace);
}

static void
record_failure (Family *family, GError *failure)
{
  const char *path = family->rules->failure_path;

  family->failure = failure;
  if (path != NULL)
    tutti_file_replace (path, failure->message, strlen (failure->message), NULL);
}

static void
record_end (Family *family, int rank, int status)
{
  if (status != 0 && !family->is_ending && family->stop_signal == 0) {
    g_autoptr (GError) failure = explain (family, rank, status);

    begin_grace (family);
    if (family->rules->grace > 0 && (family->failure != NULL || family->n_running > 1))
      tutti_note ("%s", failure->message);
    if (family->failure == NULL)
      record_failure (family, g_steal_pointer (&failure));
  }
  family->children[rank] = 0;
  family->n_running--;
}

/* @which is a process, or -1 for all that have ended. */
static void
reap (Family *family, pid_t which)
{
  int status = 0;
  pid_t child;

  while ((child = waitpid (which, &status, WNOHANG)) > 0)
    for (int rank = 0; rank < family->rules->n_ranks; rank++)
      if (family->children[rank] == child)
        record_end (family, rank, status);
}

static void
signal_ranks (const Family *family, int number)
{
  for (int rank = 0; rank < family->rules->n_ranks; rank++)
    if (family->children[rank] > 0)
      kill (family->children[rank], number);
}

/* A terminal sends its keys' signals to the ranks as well. */
static gboolean
has_reached_ranks (const siginfo_t *info)
{
  return info->si_code == SI_KERNEL && info->si_signo != SIGHUP;
}

static void
pass_on (Family *family, const siginfo_t *info)
{
  const gboolean is_relayed = info->si_signo == RELAY_SIGNAL;
  const int number = is_relayed ? abs (info->si_value.sival_int) : info->si_signo;

  if (is_relayed ? info->si_value.sival_int > 0 : !has_reached_ranks (info))
    signal_ranks (family, number);
  if (number == SIGUSR1 || number == SIGUSR2)
    return;
  /* A scheduler signals both launcher and supervisor, which is not yet a second signal. */
  if ((is_relayed || family->launcher == 0) && ++family->n_stops > 1)
    family->deadline = 0;
  family->stop_signal = number;
  begin_grace (family);
}

static gboolean
is_abandoned (const Family *family)
{
  return family->launcher != 0 && getppid () != family->launcher;
}

static void
await_ranks (Family *family)
{
  while (family->n_running > 0 && tutti_now () < family->deadline && !is_abandoned (family)) {
    const int wait_ms = tutti_poll_timeout (family->deadline - tutti_now ());
    const struct timespec wait = { wait_ms / 1000, wait_ms % 1000 * 1000000L };
    siginfo_t info;
    const int number = sigtimedwait (&family->awaited, &info, &wait);

    /* Of several that have ended, the signal names the first. */
    if (number == SIGCHLD)
      reap (family, info.si_pid);
    else if (number > 0 && !is_abandoned (family))
      pass_on (family, &info);
    reap (family, -1);
  }
}

/* Returns: whether there were any. */
static gboolean
kill_children (const Family *family)
{
  signal_ranks (family, SIGKILL);
  return tutti_children_kill (family->inherited) || family->n_running > 0;
}

/* Orphans become this process's children, so each round reaches one more generation. */
static void
end_everyone (Family *family)
{
  family->is_ending = TRUE;
  if (family->n_running > 0 && family->rules->grace > 0 && !is_abandoned (family))
    tutti_note ("ending the ranks that still run (%d); --grace gives them longer",
                family->n_running);
  signal_ranks (family, SIGTERM);
  signal_ranks (family, SIGCONT);
  family->deadline = tutti_now () + TERM_SECONDS;
  await_ranks (family);

  const double deadline = tutti_now () + KILL_SECONDS;
  while (kill_children (family) && tutti_now () < deadline) {
    g_usleep (G_USEC_PER_SEC / 500);
    reap (family, -1);
  }
}

/* Runs the job for a launcher, and outlives it to clear up. The ranks stay in the launcher's
 * process group, for the terminal; this process leaves it, or a kill of the group would end it. */
static G_NORETURN void
be_supervisor (Family *family)
{
  sigset_t background;

  family->launcher = family->parent;
  family->parent = getpid ();
  g_hash_table_remove_all (family->inherited);
  sigemptyset (&background);
  sigaddset (&background, SIGTTOU);
  sigprocmask (SIG_BLOCK, &background, NULL);
  sigaddset (&family->awaited, RELAY_SIGNAL);
  prctl (PR_SET_PDEATHSIG, RELAY_SIGNAL);
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (start_ranks (family, &family->failure)) {
    setpgid (0, 0);
    await_ranks (family);
  }
  end_everyone (family);
  family->rules->clear_up (family->rules->data);
  family->report->stop_signal = family->stop_signal;
  if (family->failure != NULL)
    leave_error (family->report, family->failure);
  _exit (family->failure != NULL);
}

static void
await_supervisor (Family *family, pid_t supervisor)
{
  int status = 0;
  siginfo_t info;

  while (waitpid (supervisor, &status, WNOHANG) == 0) {
    const int number = sigwaitinfo (&family->awaited, &info);
    if (number > 0 && number != SIGCHLD)
      sigqueue (supervisor, RELAY_SIGNAL,
                (union sigval){ .sival_int = has_reached_ranks (&info) ? -number : number });
  }
  family->stop_signal = family->report->stop_signal;
  if (WIFSIGNALED (status))
    family->failure = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                   "the ranks' parent was killed by signal %d", WTERMSIG (status));
  else if (status != 0)
    family->failure =
        g_error_new_literal (TUTTI_ERROR, family->report->code, family->report->message);
}

static void
run_supervised (Family *family)
{
  fflush (NULL);

  const pid_t supervisor = fork ();
  if (supervisor == 0)
    be_supervisor (family);
  if (supervisor > 0)
    await_supervisor (family, supervisor);
  else
    tutti_fail_errno (&family->failure, "start a process for each rank");
}

gboolean
tutti_family_run (const TuttiFamilyRules *rules, GError **error)
{
  g_autofree pid_t *children = g_new0 (pid_t, rules->n_ranks);
  g_autoptr (GHashTable) inherited = tutti_children_list ();
  Family family = { rules, .parent = getpid (), .children = children, .inherited = inherited };

  hold_signals (&family.awaited);
  family.deadline = INFINITY; /* the ranks have timeouts of their own */
  family.report =
      mmap (NULL, sizeof (Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (family.report == MAP_FAILED)
    return tutti_fail_errno (error, "map shared memory");
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (rules->clear_up != NULL)
    run_supervised (&family);
  else if (start_ranks (&family, &family.failure))
    await_ranks (&family);
  end_everyone (&family);
  prctl (PR_SET_CHILD_SUBREAPER, 0);
  munmap (family.report, sizeof (Report));
  if (family.stop_signal != 0)
    raise (family.stop_signal);
  if (family.failure == NULL)
    return family.stop_signal == 0 ||
           tutti_fail (error, TUTTI_ERROR_LOST, "%s", g_strsignal (family.stop_signal));
  g_propagate_error (error, family.failure);
  return FALSE;
}
