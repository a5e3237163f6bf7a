/* Reads what exec/runtime/core/recorder.c writes: for each rank a file of JSON lines, with a call
 * on each after the first. A group's members follow from the places in it that the ranks give for
 * themselves. */
#include "sim/workload/readers/recording.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/reader.h"
#include "base/text/rows.h"
#include "sim/workload/readers/readers.h"

#include <string.h>

#define FIRST_LINE "line 1,"

/* Some 100 days, up to which JSON's numbers are exact. */
#define MAX_NANOSECONDS ((int64_t) 1 << 53)

static void
free_group (void *data)
{
  g_array_unref (((TuttiRecordedGroup *) data)->ranks);
  g_free (data);
}

static void
clear_call (void *data)
{
  g_array_unref (((TuttiRecordedCall *) data)->blocks);
}

static int64_t
required (TuttiReader *line, const char *key, int64_t least, int64_t most)
{
  return tutti_field_integer (line, tutti_reader_require (line, key, NULL), least, most, least);
}

static void
read_header (TuttiRecording *recording, TuttiReader *line, int rank)
{
  static const char *const formats[] = { "tutti-recording", NULL };

  tutti_field_choice (line, tutti_reader_require (line, "format", "\"tutti-recording\""), formats,
                      0);
  required (line, "version", 1, 1);
  required (line, "rank", rank, rank);
  recording->n_ranks = (int) required (line, "ranks", rank > 0 ? recording->n_ranks : 1,
                                       rank > 0 ? recording->n_ranks : TUTTI_MAX_DEVICES);
}

static TuttiRecordedGroup *
join_group (TuttiRecording *recording, TuttiReader *line, int rank)
{
  const char *id = tutti_field_text (line, tutti_reader_require (line, "group", NULL), "");
  TuttiRecordedGroup *group = g_hash_table_lookup (recording->groups, id);
  const int size =
      (int) (group != NULL ? required (line, "ranks", group->ranks->len, group->ranks->len)
                           : required (line, "ranks", 1, recording->n_ranks));

  if (group == NULL) {
    group = g_new (TuttiRecordedGroup, 1);
    *group = (TuttiRecordedGroup){ g_array_new (FALSE, FALSE, sizeof (int)),
                                   (int) g_hash_table_size (recording->groups), -1 };
    for (const int unknown = -1; (int) group->ranks->len < size;)
      g_array_append_val (group->ranks, unknown);
    g_hash_table_insert (recording->groups, g_strdup (id), group);
  }

  int *member = &g_array_index (group->ranks, int, required (line, "rank", 0, size - 1));
  if (*member >= 0 && *member != rank)
    tutti_reader_refuse (line, "rank", "rank %d has this place in the group too", *member);
  *member = rank;
  return group;
}

/* Returns: their elements in all. */
static uint64_t
read_blocks (TuttiReader *line, const char *key, TuttiRecordedCall *call)
{
  const uint64_t most = TUTTI_MAX_BYTES / tutti_dtype_size (call->request.dtype);
  uint64_t offset = 0;

  for (TuttiReader **item = tutti_field_objects (line, key); *item != NULL; item++) {
    const int peer = (int) required (*item, "peer", 0, call->group->ranks->len - 1);
    const TuttiBlock block = { peer, offset,
                               required (*item, "count", 0, (int64_t) (most - offset)) };
    g_array_append_val (call->blocks, block);
    offset += block.count;
  }
  return offset;
}

static void
read_size (TuttiReader *line, TuttiRecordedCall *call)
{
  TuttiRequest *request = &call->request;
  const int size = (int) call->group->ranks->len;
  const uint64_t granule = tutti_request_granule (request->op, request->dtype, size);

  if (!tutti_operator_lists_blocks (request->op)) {
    request->bytes = granule * required (line, "count", 0, (int64_t) (TUTTI_MAX_BYTES / granule));
    return;
  }

  const uint64_t sent = read_blocks (line, "sends", call);
  call->n_sends = (int) call->blocks->len;
  const uint64_t received = read_blocks (line, "recvs", call);
  const int n_sends = request->op == TUTTI_ALLGATHERV ? 0 : size,
            n_recvs = request->op == TUTTI_REDUCESCATTERV ? 0 : size;
  gboolean is_whole = call->n_sends == n_sends && (int) call->blocks->len == n_sends + n_recvs;

  for (guint i = 0; i < call->blocks->len; i++)
    is_whole &= g_array_index (call->blocks, TuttiBlock, i).peer == (int) i % size;
  if (request->op != TUTTI_SENDRECV && !is_whole)
    tutti_reader_refuse (line, NULL, "%s needs %d sends and %d recvs, in the order of the ranks",
                         tutti_operator_names[request->op], n_sends, n_recvs);
  request->bytes = granule * (request->op == TUTTI_ALLGATHERV ? received : sent);
}

static void
read_call (TuttiRecording *recording, TuttiReader *line, int rank)
{
  TuttiRecordedCall call = { join_group (recording, line, rank),
                             .blocks = g_array_new (FALSE, FALSE, sizeof (TuttiBlock)) };
  TuttiRequest *request = &call.request;

  request->op =
      tutti_field_choice (line, tutti_reader_require (line, "op", NULL), tutti_operator_names, 0);
  request->dtype = tutti_field_choice (line, "dtype", tutti_dtype_names, TUTTI_FP32);
  request->redop = tutti_field_choice (line, "redop", tutti_redop_names, TUTTI_SUM);
  request->root = (int) tutti_field_integer (line, "root", 0, call.group->ranks->len - 1, 0);
  request->in_place = tutti_field_flag (line, "in_place", FALSE);
  read_size (line, &call);
  call.start = required (line, "start_ns", 0, MAX_NANOSECONDS);
  call.end = required (line, "end_ns", call.start, MAX_NANOSECONDS);
  g_array_append_val (recording->calls->pdata[rank], call);
}

static gboolean
read_line (TuttiRecording *recording, const char *text, int rank, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse (text, error);
  g_autoptr (TuttiReader) line = json != NULL ? tutti_reader_new (json) : NULL;

  if (line == NULL) {
    /* The parser saw this line alone, and the caller knows its number. */
    if (error != NULL && g_str_has_prefix ((*error)->message, FIRST_LINE))
      g_strchug (memset ((*error)->message, ' ', strlen (FIRST_LINE)));
    return FALSE;
  }
  if ((int) recording->calls->len > rank) {
    read_call (recording, line, rank);
  } else {
    read_header (recording, line, rank);
    g_ptr_array_add (recording->calls, g_array_new (FALSE, FALSE, sizeof (TuttiRecordedCall)));
    g_array_set_clear_func (recording->calls->pdata[rank], clear_call);
  }
  return tutti_reader_finish (line, error);
}

/* For a last line that has no line end. */
static gboolean
is_half_written (const char *line)
{
  g_autoptr (cJSON) json = *line == '{' ? cJSON_Parse (line) : NULL;

  return *line == '{' && json == NULL;
}

static gboolean
read_file (TuttiRecording *recording, const char *path, int rank, GError **error)
{
  g_autofree char *text = tutti_rows_load (path, TUTTI_MAX_WORKLOAD_BYTES, error);
  char *rest = text;

  for (int number = 1; rest != NULL; number++) {
    const char *line = g_strstrip (strsep (&rest, "\n"));
    const gboolean is_cut =
        rest == NULL && (int) recording->calls->len > rank && is_half_written (line);
    if (is_cut && recording->cut_rank < 0)
      recording->cut_rank = rank;
    if (!is_cut && *line != '\0' && !read_line (recording, line, rank, error))
      return tutti_fail_at (error, "%s: line %d: ", path, number);
  }
  return text != NULL && ((int) recording->calls->len > rank ||
                          tutti_refuse (error, "%s: the file is empty", path));
}

/* A group that only sends and receives may keep members that no file has shown. */
static int
communicator_of (TuttiWorkload *workload, TuttiRecordedGroup *group)
{
  g_autofree char *name = g_strdup_printf ("%d", group->number);

  if (group->communicator < 0)
    group->communicator = tutti_workload_list (workload, name, (const int *) group->ranks->data,
                                               (int) group->ranks->len);
  return group->communicator;
}

static gboolean
add_messages (TuttiWorkload *workload, int rank, TuttiRecordedCall *call, TuttiActionId after,
              GError **error)
{
  const int communicator = communicator_of (workload, call->group);
  TuttiActionId last = after;

  for (int i = 0; i < (int) call->blocks->len; i++) {
    const TuttiBlock *block = &g_array_index (call->blocks, TuttiBlock, i);
    const int peer = g_array_index (call->group->ranks, int, block->peer);
    const uint64_t bytes = block->count * tutti_dtype_size (call->request.dtype);

    if (bytes == 0 || peer == rank)
      continue;
    if (peer < 0)
      return tutti_refuse (error, "it has a message for rank %d of its group, which made no call",
                           block->peer);

    const TuttiAction message = { i < call->n_sends ? TUTTI_ACTION_SEND : TUTTI_ACTION_RECV,
                                  .call = tutti_workload_plain_call (workload, communicator,
                                                                     TUTTI_SENDRECV, bytes),
                                  .peer = peer };
    last = tutti_workload_add (workload, rank, message, after);
  }
  call->done =
      tutti_workload_add (workload, rank, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }, after);
  for (TuttiActionId message = after + 1; message <= last; message++)
    tutti_workload_need (workload, rank, message);
  return TRUE;
}

static gboolean
add_call (TuttiWorkload *workload, int rank, TuttiRecordedCall *call, TuttiActionId after,
          GError **error)
{
  if (call->request.op == TUTTI_SENDRECV)
    return add_messages (workload, rank, call, after, error);

  const TuttiWorkloadCall described = { communicator_of (workload, call->group), call->request,
                                        (TuttiBlock *) call->blocks->data, call->n_sends,
                                        (int) call->blocks->len - call->n_sends };
  call->done = tutti_workload_add (
      workload, rank,
      (TuttiAction){ TUTTI_ACTION_CALL, .call = tutti_workload_call (workload, &described) },
      after);
  return TRUE;
}

static int
compare_starts (const void *left, const void *right)
{
  return TUTTI_COMPARE (((const TuttiRecordedCall *) left)->start,
                        ((const TuttiRecordedCall *) right)->start);
}

/* A call waits for all that had ended when it started, and then for as long as the program took
 * from the last of those. */
static gboolean
add_rank (TuttiWorkload *workload, int rank, GArray *calls, GError **error)
{
  g_autoptr (GPtrArray) open = g_ptr_array_new ();
  TuttiActionId mark = 0;

  g_array_sort (calls, compare_starts);
  for (guint i = 0; i < calls->len && workload->n_actions <= TUTTI_MAX_ACTIONS; i++) {
    TuttiRecordedCall *call = &g_array_index (calls, TuttiRecordedCall, i);
    int64_t since = i > 0 ? call[-1].start : call->start;

    mark = tutti_workload_add (workload, rank, (TuttiAction){ .kind = TUTTI_ACTION_DELAY }, mark);
    for (guint j = open->len; j-- > 0;) {
      const TuttiRecordedCall *earlier = open->pdata[j];
      if (earlier->end > call->start)
        continue;
      since = MAX (since, earlier->end);
      tutti_workload_need (workload, rank, earlier->done);
      g_ptr_array_remove_index_fast (open, j);
    }
    mark = tutti_workload_add (
        workload, rank,
        (TuttiAction){ TUTTI_ACTION_DEVICE, .seconds = (double) (call->start - since) * 1e-9 },
        mark);
    if (!add_call (workload, rank, call, mark, error))
      return FALSE;
    g_ptr_array_add (open, call);
  }
  return TRUE;
}

TuttiWorkload *
tutti_recording_load (const GPtrArray *paths, GError **error)
{
  g_autoptr (GHashTable) groups =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, free_group);
  g_autoptr (GPtrArray) calls = g_ptr_array_new_with_free_func ((GDestroyNotify) g_array_unref);
  TuttiRecording recording = { 1, groups, calls, -1 };

  /* Any further files are left from a larger job. */
  for (int rank = 0; rank < recording.n_ranks; rank++) {
    if (rank == (int) paths->len)
      return tutti_refuse_null (error,
                                "%s: the job had %d ranks, and the file of rank %d is missing",
                                (const char *) paths->pdata[0], recording.n_ranks, rank);
    if (!read_file (&recording, paths->pdata[rank], rank, error))
      return NULL;
  }

  g_autoptr (TuttiWorkload) workload =
      tutti_workload_new ("recording", recording.n_ranks, recording.n_ranks);
  tutti_workload_assume (workload,
                         "the time between calls is the computation that it was when recorded");
  workload->warning = tutti_recording_trim (&recording);
  for (int rank = 0; rank < recording.n_ranks; rank++)
    if (!add_rank (workload, rank, calls->pdata[rank], error))
      return tutti_fail_at_null (error, "%s: ", (const char *) paths->pdata[rank]);
  return g_steal_pointer (&workload);
}
