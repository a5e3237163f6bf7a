/* tutti_command() of tutti/tutti.h. */
#include "base/core/error.h"
#include "base/core/workers.h"
#include "cli/commands/shared/commands.h"
#include "cli/output/console.h"
#include "sim/simgrid/solver.h"

#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <tutti/tutti.h>

static const TuttiCommand *const commands[] = {
  &tutti_topo_command,   &tutti_sim_command,      &tutti_tune_command,
  &tutti_verify_command, &tutti_capacity_command, &tutti_replay_command,
  &tutti_share_command,  &tutti_sweep_command,    NULL
};

/* What the worker hands back. */
typedef struct {
  gboolean has_returned;
  TuttiCommandStatus status;
  char error[8192];
} Outcome;

typedef struct {
  char **words;
  TuttiCommandResult *result;
  int wait_status;
} Invocation;

static TuttiCommandStatus
status_of (const TuttiCommand *command, const GError *error)
{
  if (tutti_exit_status (error) == TUTTI_EXIT_BAD_INPUT)
    return TUTTI_COMMAND_REFUSED;
  return command == &tutti_sweep_command && g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_FAULTY)
             ? TUTTI_COMMAND_PARTLY_DONE
             : TUTTI_COMMAND_FAILED;
}

static void
run (size_t task G_GNUC_UNUSED, void *result, void *data)
{
  char **words = ((Invocation *) data)->words;
  Outcome *outcome = result;
  GError *error = NULL;

  /* The host's locale and signal handlers mean nothing here. */
  setlocale (LC_ALL, "C");
  setlocale (LC_CTYPE, "C.UTF-8");
  signal (SIGINT, SIG_DFL);
  signal (SIGTERM, SIG_DFL);

  const TuttiCommand *command = tutti_command_find (
      commands, words != NULL && words[0] != NULL ? words[0] : "", "command", &error);
  if (command == NULL || !tutti_command_run (command, words, &error))
    outcome->status = status_of (command, error);
  if (error != NULL)
    g_strlcpy (outcome->error, error->message, sizeof outcome->error);
  outcome->has_returned = tutti_console_flush (NULL);
}

static gboolean
keep_output (size_t task G_GNUC_UNUSED, const TuttiTaskExit *exit, void *data,
             GError **error G_GNUC_UNUSED)
{
  Invocation *invocation = data;

  invocation->result->output = g_strdup (exit->output);
  invocation->result->notes = g_strdup (exit->errors);
  invocation->wait_status = exit->status;
  return TRUE;
}

/* The console is one for the process, and a fork must not copy locks that a simulation holds. */
static pthread_mutex_t console_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int n_holds; /* more than one if the simulation itself forks */

static void
lock (void)
{
  if (n_holds++ == 0)
    pthread_mutex_lock (&console_mutex);
}

static void
unlock (void)
{
  if (--n_holds == 0)
    pthread_mutex_unlock (&console_mutex);
}

__attribute__ ((constructor)) static void
guard_forks (void)
{
  pthread_atfork (lock, unlock, unlock);
}

/* The option parser exits on a request for help, and a pipe can be read only once. */
static gboolean
may_try_here (const char *const *words)
{
  if (words == NULL || g_strcmp0 (words[0], "sim") != 0)
    return FALSE;
  for (words++; *words != NULL; words++) {
    const char *equals = strchr (*words, '='), *value = equals != NULL ? equals + 1 : *words;
    if (g_str_has_prefix (*words, "--help") || ((*words)[0] == '-' && (*words)[1] != '-') ||
        (g_file_test (value, G_FILE_TEST_EXISTS) && !g_file_test (value, G_FILE_TEST_IS_REGULAR)))
      return FALSE;
  }
  /* The other path would leave SimGrid's one engine in the caller's process. */
  return tutti_solver_has_direct_path ();
}

static TuttiCommandResult *
simulate_captured (const char *const *words)
{
  g_autoptr (GString) output = g_string_new (NULL);
  g_autoptr (GString) notes = g_string_new (NULL);
  g_autoptr (GError) error = NULL;
  g_auto (TuttiOptions) options = { .only_if_brief = TRUE };

  tutti_console_capture (output, notes);
  const gboolean is_done =
      tutti_options_parse (&options, &tutti_sim_command, (char **) words, &error) &&
      tutti_sim_command.run (&options, &error);
  tutti_console_capture (NULL, NULL);
  if (!is_done)
    return NULL;

  TuttiCommandResult *result = g_new (TuttiCommandResult, 1);
  *result = (TuttiCommandResult){ TUTTI_COMMAND_DONE, g_strdup (output->str), g_strdup (notes->str),
                                  g_strdup ("") };
  return result;
}

/* A fork costs more than a small simulation. Returns: NULL if the work is left to one, which also
 * gives any error. */
static TuttiCommandResult *
simulate_here (const char *const *words)
{
  TuttiCommandResult *result = NULL;

  lock ();
  const locale_t plain = newlocale (LC_CTYPE_MASK, "C.UTF-8", (locale_t) 0);
  if (plain != (locale_t) 0) {
    const locale_t hosts = uselocale (plain);
    result = simulate_captured (words);
    uselocale (hosts);
    freelocale (plain);
  }
  unlock ();
  return result;
}

static TuttiCommandResult *
run_in_fork (const char *const *words)
{
  TuttiCommandResult *result = g_new0 (TuttiCommandResult, 1);
  Invocation invocation = { (char **) words, result, 0 };
  g_autoptr (GError) error = NULL;
  Outcome outcome = { 0 };

  if (!tutti_work (&(TuttiTaskSet){ 1, sizeof outcome, run, NULL, &invocation, keep_output }, 1,
                   &outcome, &error))
    *result = (TuttiCommandResult){ TUTTI_COMMAND_FAILED, g_strdup (""), g_strdup (""),
                                    g_strdup (error->message) };
  else if (WIFSIGNALED (invocation.wait_status))
    result->error = g_strdup_printf ("the work was ended by a signal (%s)",
                                     g_strsignal (WTERMSIG (invocation.wait_status)));
  else
    result->error =
        g_strdup (outcome.has_returned ? outcome.error : "the work ended without results");
  result->status = outcome.has_returned ? outcome.status : TUTTI_COMMAND_FAILED;
  return result;
}

TuttiCommandResult *
tutti_command (const char *const *words)
{
  TuttiCommandResult *result = may_try_here (words) ? simulate_here (words) : NULL;

  return result != NULL ? result : run_in_fork (words);
}

void
tutti_command_result_free (TuttiCommandResult *result)
{
  if (result == NULL)
    return;
  g_free (result->output);
  g_free (result->notes);
  g_free (result->error);
  g_free (result);
}
