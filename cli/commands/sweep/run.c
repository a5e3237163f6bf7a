/* Each point runs in a fork, so that one that crashes or hangs loses nothing but itself. */
#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/output/console.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTE_PREFIX "tutti: "

enum { MAX_NOTES = 20 };

typedef struct {
  pid_t pid; /* 0 while it is free */
  guint point;
  int output, notes; /* files in memory; the former has the error if the point fails */
} Slot;

typedef struct {
  const TuttiGrid *grid;
  const TuttiShare *share;
  TuttiJournal *journal;
  Slot *slots;
  GHashTable *said;
} Pool;

static gboolean
empty_file (int descriptor)
{
  return ftruncate (descriptor, 0) == 0 && lseek (descriptor, 0, SEEK_SET) == 0;
}

static G_NORETURN void
run_point (const Pool *pool, const Slot *slot, pid_t parent)
{
  GError *error = NULL;

  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (getppid () != parent || dup2 (slot->output, STDOUT_FILENO) < 0 ||
      dup2 (slot->notes, STDERR_FILENO) < 0)
    _exit (EXIT_FAILURE);
  /* Forgets the parent's bar, and drops what that writes. */
  tutti_progress_end ();
  empty_file (STDERR_FILENO);
  signal (SIGALRM, SIG_DFL);
  alarm (pool->share->timeout);
  if (tutti_command (tutti_grid_words (pool->grid, slot->point), &error) &&
      tutti_console_flush (&error))
    _exit (EXIT_SUCCESS);
  fflush (stdout);
  if (empty_file (STDOUT_FILENO) && error != NULL)
    dprintf (STDOUT_FILENO, "%s", error->message);
  _exit (g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_INPUT) ? TUTTI_EXIT_BAD_INPUT
                                                                 : EXIT_FAILURE);
}

static gboolean
start (const Pool *pool, guint point, GError **error)
{
  const pid_t parent = getpid ();
  Slot *slot = pool->slots;

  while (slot->pid != 0)
    slot++;
  *slot = (Slot){ .point = point,
                  .output = memfd_create ("output", MFD_CLOEXEC),
                  .notes = memfd_create ("notes", MFD_CLOEXEC) };
  if (slot->output < 0 || slot->notes < 0 || (slot->pid = fork ()) < 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot start a point: %s; try fewer with --jobs",
                       g_strerror (errno));
  if (slot->pid == 0)
    run_point (pool, slot, parent);
  return TRUE;
}

static char *
read_and_close (int descriptor)
{
  const off_t length = MAX (lseek (descriptor, 0, SEEK_END), 0);
  char *text = g_malloc (length + 1);
  const ssize_t got = pread (descriptor, text, length, 0);

  text[MAX (got, 0)] = '\0';
  close (descriptor);
  return g_strstrip (text);
}

static void
repeat_new_notes (const Pool *pool, const char *notes)
{
  g_auto (GStrv) lines = g_strsplit (notes, "\n", -1);

  for (char **line = lines; *line != NULL && g_hash_table_size (pool->said) < MAX_NOTES; line++)
    if (g_hash_table_add (pool->said, g_strdup (*line)))
      tutti_note ("%s", *line + (g_str_has_prefix (*line, NOTE_PREFIX) ? strlen (NOTE_PREFIX) : 0));
}

static char *
describe_death (const Pool *pool, int status)
{
  if (WIFEXITED (status))
    return g_strdup_printf ("ended with status %d and no results", WEXITSTATUS (status));
  if (WTERMSIG (status) == SIGALRM)
    return g_strdup_printf ("took longer than the --timeout of %d s", pool->share->timeout);
  return g_strdup_printf ("ended by signal %d (%s)", WTERMSIG (status),
                          g_strsignal (WTERMSIG (status)));
}

static gboolean
record (const Pool *pool, const Slot *slot, int status, GError **error)
{
  g_autofree char *output = read_and_close (slot->output), *notes = read_and_close (slot->notes);
  const int code = WIFEXITED (status) ? WEXITSTATUS (status) : -1;
  g_autoptr (cJSON) json = code == EXIT_SUCCESS ? cJSON_Parse (output) : NULL;

  repeat_new_notes (pool, notes);
  if (cJSON_IsObject (json))
    return tutti_journal_add (pool->journal, slot->point, TUTTI_POINT_DONE, output, error);

  g_autofree char *death = describe_death (pool, status);
  return tutti_journal_add (pool->journal, slot->point,
                            code == TUTTI_EXIT_BAD_INPUT ? TUTTI_POINT_REFUSED : TUTTI_POINT_FAILED,
                            code > 0 && *output != '\0' ? output : death, error);
}

static gboolean
finish_one (const Pool *pool, GError **error)
{
  for (;;) {
    int status = 0;
    const pid_t pid = wait (&status);
    if (pid < 0 && errno != EINTR)
      return tutti_fail (error, TUTTI_ERROR_SYSTEM, "lost a point: %s", g_strerror (errno));
    for (Slot *slot = pool->slots; slot < pool->slots + pool->share->n_jobs; slot++) {
      if (slot->pid != pid)
        continue;
      slot->pid = 0;
      return record (pool, slot, status, error);
    }
  }
}

/* Parts take turns, and shift by one each round, so that none gets all of an axis's slow end. */
static gboolean
is_mine (const TuttiShare *share, guint point)
{
  return (point + point / share->n_parts) % share->n_parts == (guint) share->part;
}

static GArray *
list_open_points (const Pool *pool)
{
  GArray *points = g_array_new (FALSE, FALSE, sizeof (guint));
  guint n_done = 0;

  for (guint point = 0; point < pool->grid->n_points; point++) {
    const TuttiPointResult *result = tutti_journal_find (pool->journal, point);
    if (!is_mine (pool->share, point))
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
show_progress (guint n_done, guint n_points, gint64 began)
{
  const double seconds = (double) (g_get_monotonic_time () - began) / G_USEC_PER_SEC;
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
  g_autofree Slot *slots = g_new0 (Slot, share->n_jobs);
  g_autoptr (GHashTable) said = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  const Pool pool = { grid, share, journal, slots, said };
  g_autoptr (GArray) points = list_open_points (&pool);
  const gint64 began = g_get_monotonic_time ();

  signal (SIGCHLD, SIG_DFL); /* if it came in ignored, no status could be had */
  fflush (stdout);
  for (guint n_started = 0, n_done = 0; n_done < points->len; n_done++) {
    show_progress (n_done, points->len, began);
    while (n_started < MIN (points->len, n_done + share->n_jobs))
      if (!start (&pool, g_array_index (points, guint, n_started++), error))
        return FALSE;
    if (!finish_one (&pool, error))
      return FALSE;
  }
  tutti_progress_end ();
  return TRUE;
}
