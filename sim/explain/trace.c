#include "sim/explain/trace.h"

#include "base/core/error.h"
#include "base/core/list.h"
#include "base/text/file.h"
#include "topologies/cluster/nodes.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { TRACKS_PER_KIND = 10000000 };

const char *const tutti_track_names[] = { "local", "send", "recv", "call", "step" };

typedef struct {
  gboolean is_named;
  TUTTI_LIST (double) busy_until[TUTTI_N_TRACK_KINDS]; /* for each track, in nanoseconds */
} Process;

struct TuttiTrace {
  const TuttiCluster *cluster;
  FILE *file;
  gboolean has_events;
  Process *processes;
};

static gboolean
fail_with_errno (GError **error)
{
  return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot write the trace in %s: %s; set TMPDIR",
                     g_get_tmp_dir (), g_strerror (errno));
}

TuttiTrace *
tutti_trace_new (const TuttiCluster *cluster, GError **error)
{
  g_autofree char *path = g_build_filename (g_get_tmp_dir (), "tutti-trace-XXXXXX", NULL);
  const int descriptor = g_mkstemp (path);
  FILE *file = descriptor >= 0 && g_unlink (path) == 0 ? fdopen (descriptor, "w+") : NULL;

  if (file == NULL) {
    fail_with_errno (error);
    if (descriptor >= 0)
      g_close (descriptor, NULL);
    return NULL;
  }
  fputs ("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", file);

  TuttiTrace *trace = g_new (TuttiTrace, 1);
  *trace = (TuttiTrace){ cluster, file, FALSE, g_new0 (Process, tutti_cluster_size (cluster)) };
  return trace;
}

void
tutti_trace_free (TuttiTrace *trace)
{
  for (int device = 0; device < tutti_cluster_size (trace->cluster); device++)
    for (int kind = 0; kind < TUTTI_N_TRACK_KINDS; kind++)
      g_free (trace->processes[device].busy_until[kind].items);
  g_free (trace->processes);
  fclose (trace->file);
  g_free (trace);
}

static void
open_event (TuttiTrace *trace, char phase, int device, int track)
{
  fprintf (trace->file, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d", trace->has_events ? "," : "",
           phase, device + 1, track);
  trace->has_events = TRUE;
}

/* Prints no decimal point of its own, which would follow the locale. */
static void
put_time (TuttiTrace *trace, const char *key, double nanoseconds)
{
  fprintf (trace->file, ",\"%s\":%.0f.%03d", key, floor (nanoseconds / 1000),
           (int) fmod (nanoseconds, 1000));
}

static void
put_escaped (TuttiTrace *trace, const char *text)
{
  g_autofree char *valid = g_utf8_validate (text, -1, NULL) ? NULL : g_utf8_make_valid (text, -1);

  for (const char *c = valid != NULL ? valid : text; *c != '\0'; c++) {
    if (*c == '"' || *c == '\\' || (unsigned char) *c < ' ')
      fprintf (trace->file, "\\u%04x", *c);
    else
      fputc (*c, trace->file);
  }
}

/* Returns: the first track of the slice's kind that is free from @start on. */
static int
claim_track (TuttiTrace *trace, const TuttiSlice *slice, double start, double end)
{
  Process *process = &trace->processes[slice->device];
  size_t index = 0;

  if (!process->is_named) {
    open_event (trace, 'M', slice->device, 0);
    fprintf (trace->file, ",\"name\":\"process_name\",\"args\":{\"name\":\"device %d (node %d)\"}}",
             slice->device, tutti_node_of (trace->cluster, slice->device));
    process->is_named = TRUE;
  }
  while (index < process->busy_until[slice->track].length &&
         process->busy_until[slice->track].items[index] > start)
    index++;

  const int track = (int) slice->track * TRACKS_PER_KIND + (int) index + 1;
  if (index == process->busy_until[slice->track].length) {
    *tutti_list_push (process->busy_until[slice->track]) = 0;
    open_event (trace, 'M', slice->device, track);
    fprintf (trace->file, ",\"name\":\"thread_name\",\"args\":{\"name\":\"%s %zu\"}}",
             tutti_track_names[slice->track], index);
  }
  process->busy_until[slice->track].items[index] = end;
  return track;
}

static gboolean
is_transfer (const TuttiSlice *slice)
{
  return slice->track == TUTTI_TRACK_SEND || slice->track == TUTTI_TRACK_RECV;
}

static void
put_name_and_arguments (TuttiTrace *trace, const TuttiSlice *slice)
{
  const TuttiOp *op = slice->op;

  fprintf (trace->file, ",\"cat\":\"%s\",\"name\":\"", tutti_track_names[slice->track]);
  if (op != NULL && op->label != NULL && op->label[0] != '\0') {
    put_escaped (trace, op->label);
    fputs (": ", trace->file);
  }
  put_escaped (trace, slice->name);
  fputs ("\",\"args\":{", trace->file);
  if (op != NULL)
    fprintf (trace->file, "\"operation\":%" PRIu64 ",\"bytes\":%" PRIu64, op->id, slice->bytes);
  if (is_transfer (slice))
    fprintf (trace->file, ",\"%s device\":%d", slice->track == TUTTI_TRACK_SEND ? "to" : "from",
             slice->peer_device);
  fputs ("}}", trace->file);
}

void
tutti_trace_add (void *data, const TuttiSlice *slice)
{
  TuttiTrace *trace = data;
  const double start = round (MAX (0, slice->start) * 1e9), end = round (slice->end * 1e9);
  const int track = claim_track (trace, slice, start, end);

  open_event (trace, 'X', slice->device, track);
  put_time (trace, "ts", start);
  put_time (trace, "dur", end - start);
  put_name_and_arguments (trace, slice);
  if (!is_transfer (slice))
    return;

  /* An arrow attaches in the middle, where no neighbouring slice can claim it. */
  open_event (trace, slice->track == TUTTI_TRACK_SEND ? 's' : 'f', slice->device, track);
  put_time (trace, "ts", floor ((start + end) / 2));
  fprintf (trace->file, ",\"cat\":\"transfer\",\"name\":\"transfer\",\"id\":%" PRIu64 "%s}",
           slice->arrow, slice->track == TUTTI_TRACK_RECV ? ",\"bp\":\"e\"" : "");
}

gboolean
tutti_trace_save (TuttiTrace *trace, const char *path, GError **error)
{
  fputs ("\n]}\n", trace->file);
  if (fflush (trace->file) != 0 || ferror (trace->file))
    return fail_with_errno (error);

  g_autoptr (GMappedFile) text = g_mapped_file_new_from_fd (fileno (trace->file), FALSE, NULL);
  if (text == NULL)
    return fail_with_errno (error);
  return tutti_file_replace (path, g_mapped_file_get_contents (text),
                             g_mapped_file_get_length (text), error);
}
