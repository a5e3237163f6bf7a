/* All numbers are whole, so that the program's locale cannot change them. */
#include "exec/runtime/core/recorder.h"

#include "base/core/error.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

struct TuttiRecorder {
  char *path;
  FILE *file;
  double opened;
};

static gboolean
open_file (TuttiRecorder *recorder, const char *folder, GError **error)
{
  if (g_mkdir_with_parents (folder, 0777) != 0)
    return tutti_refuse (error, "cannot make the folder %s: %s", folder, g_strerror (errno));

  const int fd = open (recorder->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (fd < 0)
    return tutti_refuse (error, "cannot write %s: %s", recorder->path, g_strerror (errno));

  /* Some network file systems have no locks, which is no reason to refuse. */
  const gboolean is_taken = flock (fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_taken && ftruncate (fd, 0) == 0 && (recorder->file = fdopen (fd, "w")) != NULL)
    return TRUE;
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "cannot write %s: %s", recorder->path,
               is_taken ? "another rank or job is recording there" : g_strerror (errno));
  close (fd);
  return FALSE;
}

TuttiRecorder *
tutti_recorder_new (const char *folder, int rank, int n_ranks, GError **error)
{
  TuttiRecorder *recorder = g_new (TuttiRecorder, 1);

  *recorder =
      (TuttiRecorder){ g_strdup_printf ("%s/calls.%d.jsonl", folder, rank), NULL, tutti_now () };
  if (open_file (recorder, folder, error)) {
    fprintf (recorder->file,
             "{\"format\": \"tutti-recording\", \"version\": 1, \"rank\": %d, \"ranks\": %d}\n",
             rank, n_ranks);
    if (tutti_recorder_flush (recorder, error))
      return recorder;
  }
  g_clear_pointer (&recorder->file, fclose);
  g_free (recorder->path);
  g_free (recorder);
  return NULL;
}

static void
write_blocks (FILE *file, const char *key, const TuttiBlock *blocks, int n_blocks)
{
  for (int i = 0; i < n_blocks; i++) {
    if (i == 0)
      fprintf (file, ", \"%s\": [", key);
    fprintf (file, "{\"peer\": %d, \"count\": %" PRIu64 "}%s", blocks[i].peer, blocks[i].count,
             i + 1 < n_blocks ? ", " : "]");
  }
}

void
tutti_recorder_add (TuttiRecorder *recorder, uint64_t group, const TuttiCall *call, double start,
                    double end)
{
  FILE *file = recorder->file;

  fprintf (file,
           "{\"group\": \"%016" PRIx64
           "\", \"rank\": %d, \"ranks\": %d, \"op\": \"%s\", \"dtype\": \"%s\"",
           group, call->rank, call->n_ranks, tutti_operator_names[call->op],
           tutti_dtype_names[call->dtype]);
  if (tutti_operator_reduces (call->op))
    fprintf (file, ", \"redop\": \"%s\"", tutti_redop_names[call->redop]);
  if (tutti_operator_has_root (call->op))
    fprintf (file, ", \"root\": %d", call->root);
  if (call->in_place)
    fputs (", \"in_place\": true", file);
  if (!tutti_operator_lists_blocks (call->op))
    fprintf (file, ", \"count\": %" PRIu64, call->count);
  write_blocks (file, "sends", call->sends, call->n_sends);
  write_blocks (file, "recvs", call->recvs, call->n_recvs);
  fprintf (file, ", \"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 "}\n",
           (uint64_t) ((start - recorder->opened) * 1e9),
           (uint64_t) ((end - recorder->opened) * 1e9));
}

gboolean
tutti_recorder_flush (TuttiRecorder *recorder, GError **error)
{
  if (fflush (recorder->file) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot write %s: %s", recorder->path,
                       g_strerror (errno));
  return !ferror (recorder->file) ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "some calls could not be written to %s",
                     recorder->path);
}
