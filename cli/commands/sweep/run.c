/* Each point runs in a fork, so that one that crashes or hangs loses nothing but itself. */
#include "base/core/workers.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/output/console.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTE_PREFIX "tutti: "

enum { MAX_NOTES = 20 };

typedef struct {
  const TuttiGrid *grid;
  const TuttiShare *share;
  TuttiJournal *journal;
  GArray *points; /* that are still open */
  GHashTable *said;
  gint64 began;
} Sweeper;

static gboolean
empty_file (int descriptor)
{
  return ftruncate (descriptor, 0) == 0 && lseek (descriptor, 0, SEEK_SET) == 0;
}

/* Its standard output ends up with the results, or else with the error. */
static void
run_point (size_t task, void *result G_GNUC_UNUSED, void *data)
{
  const Sweeper *sweeper = data;
  char **words = tutti_grid_words (sweeper->grid, g_array_index (sweeper->points, guint, task));
  GError *error = NULL;

  /* Forgets the parent's bar, and drops what that writes. */
  tutti_progress_end ();
  empty_file (STDERR_FILENO);
  signal (SIGALRM, SIG_DFL);
  alarm (sweeper->share->timeout);
  if (tutti_command_run (sweeper->grid->command, words, &error) && tutti_console_flush (&error))
    _exit (EXIT_SUCCESS);
  fflush (stdout);
  if (empty_file (STDOUT_FILENO) && error != NULL)
    dprintf (STDOUT_FILENO, "%s", error->message);
  _exit (tutti_exit_status (error));
}

static void
repeat_new_notes (const Sweeper *sweeper, const char *notes)
{
  g_auto (GStrv) lines = g_strsplit (notes, "\n", -1);

  for (char **line = lines; *line != NULL && g_hash_table_size (sweeper->said) < MAX_NOTES; line++)
    if (**line != '\0' && g_hash_table_add (sweeper->said, g_strdup (*line)))
      tutti_note ("%s", *line + (g_str_has_prefix (*line, NOTE_PREFIX) ? strlen (NOTE_PREFIX) : 0));
}

static char *
describe_death (const Sweeper *sweeper, int status)
{
  if (WIFEXITED (status))
    return g_strdup_printf ("ended with status %d and no results", WEXITSTATUS (status));
  if (WTERMSIG (status) == SIGALRM)
    return g_strdup_printf ("took longer than the --timeout of %d s", sweeper->share->timeout);
  return g_strdup_printf ("ended by signal %d (%s)", WTERMSIG (status),
                          g_strsignal (WTERMSIG (status)));
}

static gboolean
record (size_t task, const TuttiTaskExit *exit, void *data, GError **error)
{
  const Sweeper *sweeper = data;
  const guint point = g_array_index (sweeper->points, guint, task);
  const int code = WIFEXITED (exit->status) ? WEXITSTATUS (exit->status) : -1;
  g_autofree char *output = g_strstrip (g_strdup (exit->output));
  g_autoptr (cJSON) json = code == EXIT_SUCCESS ? cJSON_Parse (output) : NULL;

  repeat_new_notes (sweeper, exit->errors);
  if (cJSON_IsObject (json))
    return tutti_journal_add (sweeper->journal, point, TUTTI_POINT_DONE, output, error);

  g_autofree char *death = describe_death (sweeper, exit->status);
  return tutti_journal_add (sweeper->journal, point,
                            code == TUTTI_EXIT_BAD_INPUT ? TUTTI_POINT_REFUSED : TUTTI_POINT_FAILED,
                            code > 0 && *output != '\0' ? output : death, error);
}

/* Parts take turns, and shift by one each round, so that none gets all of an axis's slow end. */
static gboolean
is_mine (const TuttiShare *share, guint point)
{
  return (point + point / share->n_parts) % share->n_parts == (guint) share->part;
}

static GArray *
list_open_points (const Sweeper *sweeper)
{
  GArray *points = g_array_new (FALSE, FALSE, sizeof (guint));
  guint n_done = 0;

  for (guint point = 0; point < sweeper->grid->n_points; point++) {
    const TuttiPointResult *result = tutti_journal_find (sweeper->journal, point);
    if (!is_mine (sweeper->share, point))
      continue;
    if (result != NULL && result->state == TUTTI_POINT_DONE)
      n_done++;
    else
      g_array_append_val (points, point);
  }
  if (n_done > 0)
    tutti_note ("resuming: %u of %u points are done", n_done, n_done + points->len);
  return points;
}

static void
show_progress (size_t n_finished, void *data)
{
  const Sweeper *sweeper = data;
  const guint n_done = n_finished, n_points = sweeper->points->len;
  const double seconds = (double) (g_get_monotonic_time () - sweeper->began) / G_USEC_PER_SEC;
  g_autofree char *label = n_done == 0
                               ? g_strdup_printf ("%u points", n_points)
                               : g_strdup_printf ("%u of %u points, about %.0f s left", n_done,
                                                  n_points, seconds / n_done * (n_points - n_done));

  tutti_progress ((double) n_done / n_points, label);
}

gboolean
tutti_sweep_run (const TuttiGrid *grid, const TuttiShare *share, TuttiJournal *journal,
                 GError **error)
{
  g_autoptr (GHashTable) said = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  Sweeper sweeper = { grid, share, journal, NULL, said, g_get_monotonic_time () };
  g_autoptr (GArray) points = sweeper.points = list_open_points (&sweeper);
  const TuttiTaskSet tasks = { points->len, 0, run_point, show_progress, &sweeper, record };

  signal (SIGCHLD, SIG_DFL); /* if it came in ignored, no status could be had */
  const gboolean is_done = tutti_work (&tasks, share->n_jobs, NULL, error);
  tutti_progress_end ();
  return is_done;
}
