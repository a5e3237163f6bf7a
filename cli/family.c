#include "cli/family.h"

#include "base/error.h"
#include "base/file.h"
#include "cli/console.h"
#include "exec/net/clock.h"
#include "exec/net/socket.h"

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

/* A failure usually reaches every rank. Only the first to fail leaves its error, for the parent. */
typedef struct {
  atomic_int claimed, complete;
  int code;
  char message[2048];
} Report;

typedef struct {
  const TuttiFamilyRules *rules;
  pid_t parent;
  pid_t *children; /* 0 for one that is not running */
  int n_running;
  GHashTable *inherited; /* children from before the job, such as a shell's >(tee log) */
  Report *report;        /* shared with them */
  sigset_t awaited;
  double deadline;
  gboolean is_ending; /* so a rank's death is no news */
  int stop_signal;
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
  sigprocmask (SIG_BLOCK, &blocked, &original_mask);
}

void
tutti_family_release_signals (void)
{
  sigprocmask (SIG_SETMASK, &original_mask, NULL);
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
  family->report->code = error->code;
  g_strlcpy (family->report->message, error->message, sizeof family->report->message);
  atomic_store (&family->report->complete, TRUE);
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

static void
pass_on (Family *family, const siginfo_t *info)
{
  const int number = info->si_signo;

  /* A terminal sends its keys' signals to the ranks as well. */
  if (info->si_code != SI_KERNEL || number == SIGHUP)
    signal_ranks (family, number);
  if (number == SIGUSR1 || number == SIGUSR2)
    return;
  if (family->stop_signal != 0)
    family->deadline = 0;
  family->stop_signal = number;
  begin_grace (family);
}

static void
await_ranks (Family *family)
{
  while (family->n_running > 0 && tutti_now () < family->deadline) {
    const int wait_ms = tutti_poll_timeout (family->deadline - tutti_now ());
    const struct timespec wait = { wait_ms / 1000, wait_ms % 1000 * 1000000L };
    siginfo_t info;
    const int number = sigtimedwait (&family->awaited, &info, &wait);

    /* Of several that have ended, the signal names the first. */
    if (number == SIGCHLD)
      reap (family, info.si_pid);
    else if (number > 0)
      pass_on (family, &info);
    reap (family, -1);
  }
}

static pid_t
parent_of (const char *process)
{
  g_autofree char *path = g_build_filename ("/proc", process, "stat", NULL);
  g_autofree char *text = NULL;

  if (!g_ascii_isdigit (*process) || !g_file_get_contents (path, &text, NULL, NULL))
    return 0;

  /* It reads "PID (NAME) STATE PARENT ...", and the name may hold anything. */
  const char *name_end = strrchr (text, ')');
  return name_end != NULL ? (pid_t) g_ascii_strtoll (name_end + strlen (") S"), NULL, 10) : 0;
}

/* Returns: (transfer full): the set of this process's children. */
static GHashTable *
list_children (void)
{
  GHashTable *children = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  siginfo_t info;
  const char *name;

  if (waitid (P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
    return children;

  g_autoptr (GDir) processes = g_dir_open ("/proc", 0, NULL);
  while (processes != NULL && (name = g_dir_read_name (processes)) != NULL)
    if (parent_of (name) == getpid ())
      g_hash_table_add (children, g_strdup (name));
  return children;
}

/* Returns: whether there were any. */
static gboolean
kill_children (const Family *family)
{
  g_autoptr (GHashTable) children = list_children ();
  gboolean any = family->n_running > 0;
  GHashTableIter iterator;
  gpointer name;

  signal_ranks (family, SIGKILL);
  g_hash_table_iter_init (&iterator, children);
  while (g_hash_table_iter_next (&iterator, &name, NULL))
    if (!g_hash_table_contains (family->inherited, name))
      any |= kill ((pid_t) g_ascii_strtoll (name, NULL, 10), SIGKILL) == 0;
  return any;
}

/* Orphans become this process's children, so each round reaches one more generation. */
static void
end_everyone (Family *family)
{
  family->is_ending = TRUE;
  if (family->n_running > 0 && family->rules->grace > 0)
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

gboolean
tutti_family_run (const TuttiFamilyRules *rules, GError **error)
{
  g_autofree pid_t *children = g_new0 (pid_t, rules->n_ranks);
  g_autoptr (GHashTable) inherited = list_children ();
  Family family = { rules, getpid (), children, .inherited = inherited };

  hold_signals (&family.awaited);
  family.deadline = INFINITY; /* the ranks have timeouts of their own */
  family.report =
      mmap (NULL, sizeof (Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (family.report == MAP_FAILED)
    return tutti_fail_errno (error, "map shared memory");
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (start_ranks (&family, &family.failure))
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
