#include "sim/workload/workload.h"

#include "base/core/error.h"

/* The actions that make up one call, or a send and its receive. */
typedef struct {
  int program, call; /* of the first to come */
  int n_missing;
} Rendezvous;

typedef struct {
  TuttiActionId last;
  guint n_calls;
} Position;

/* Messages from one program to another with one tag, which match in order. */
typedef struct {
  guint n_sends, n_recvs;
  GArray *rendezvous;
} Channel;

static void
free_channel (void *data)
{
  g_array_unref (((Channel *) data)->rendezvous);
  g_free (data);
}

static GHashTable *
new_table_by_bytes (GDestroyNotify free_value)
{
  return g_hash_table_new_full (g_bytes_hash, g_bytes_equal, (GDestroyNotify) g_bytes_unref,
                                free_value);
}

TuttiWorkload *
tutti_workload_new (const char *format, int n_ranks, int n_programs)
{
  TuttiWorkload *workload = g_new (TuttiWorkload, 1);

  *workload = (TuttiWorkload){ format,
                               n_ranks,
                               n_programs,
                               MAX (n_ranks / n_programs, 1),
                               g_new0 (TuttiProgram, n_programs),
                               .assumptions = g_ptr_array_new (),
                               .call_indices = new_table_by_bytes (NULL),
                               .channels = new_table_by_bytes (free_channel),
                               .rendezvous = g_array_new (FALSE, FALSE, sizeof (Rendezvous)) };
  for (int i = 0; i < n_programs; i++)
    workload->programs[i].positions = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  return workload;
}

void
tutti_workload_free (TuttiWorkload *workload)
{
  if (workload == NULL)
    return;
  for (int i = 0; i < workload->n_programs; i++) {
    g_free (workload->programs[i].actions.items);
    g_free (workload->programs[i].needs.items);
    g_free (workload->programs[i].marks.items);
    g_hash_table_unref (workload->programs[i].positions);
  }
  for (size_t i = 0; i < workload->communicators.length; i++) {
    g_free (workload->communicators.items[i].ranks);
    g_clear_pointer (&workload->communicators.items[i].rendezvous, g_array_unref);
  }
  for (size_t i = 0; i < workload->calls.length; i++)
    g_free (workload->calls.items[i].blocks);
  g_free (workload->warning);
  g_free (workload->programs);
  g_free (workload->communicators.items);
  g_free (workload->calls.items);
  g_ptr_array_unref (workload->assumptions);
  g_hash_table_unref (workload->call_indices);
  g_hash_table_unref (workload->channels);
  g_array_unref (workload->rendezvous);
  g_clear_error (&workload->fault);
  g_free (workload);
}

int
tutti_workload_shape (TuttiWorkload *workload, const char *name, TuttiShape shape)
{
  if (shape.size == 1)
    shape.stride = 1;
  *tutti_list_push (workload->communicators) =
      (TuttiWorkloadGroup){ g_intern_string (name), shape, .size = shape.size };
  return (int) workload->communicators.length - 1;
}

int
tutti_workload_shape_across (TuttiWorkload *workload, const char *name, TuttiShape shape,
                             const int *ranks)
{
  const int index = tutti_workload_shape (workload, name, shape);
  TuttiWorkloadGroup *communicator = &workload->communicators.items[index];
  g_autoptr (GHashTable) programs = g_hash_table_new (NULL, NULL);

  for (int i = 0; i < shape.size; i++)
    g_hash_table_add (programs, GINT_TO_POINTER (tutti_workload_program_of (workload, ranks[i])));
  if (g_hash_table_size (programs) > 1) {
    communicator->n_programs = (int) g_hash_table_size (programs);
    communicator->rendezvous = g_array_new (FALSE, FALSE, sizeof (uint32_t));
  }
  return index;
}

TuttiShape
tutti_workload_shape_of (const TuttiWorkload *workload, const int *ranks, int size)
{
  const TuttiShape shape =
      tutti_team_shape (&(TuttiTeam){ .size = size, .devices = (int *) ranks });
  const int64_t tile = (int64_t) shape.size * shape.stride;

  return tile > 0 && workload->n_ranks % tile == 0 && ranks[0] % tile < shape.stride
             ? shape
             : (TuttiShape){ 0, 0 };
}

int
tutti_workload_list (TuttiWorkload *workload, const char *name, const int *ranks, int size)
{
  *tutti_list_push (workload->communicators) =
      (TuttiWorkloadGroup){ g_intern_string (name),
                            tutti_workload_shape_of (workload, ranks, size),
                            size,
                            g_memdup2 (ranks, size * sizeof *ranks),
                            size,
                            g_array_new (FALSE, FALSE, sizeof (uint32_t)) };
  return (int) workload->communicators.length - 1;
}

static GBytes *
key_of_call (const TuttiWorkloadCall *call)
{
  const TuttiRequest *request = &call->request;
  const uint64_t fields[] = {
    call->communicator, request->op,       request->dtype, request->redop,
    request->root,      request->in_place, request->bytes, call->n_sends
  };
  GByteArray *key = g_byte_array_new ();

  g_byte_array_append (key, (const guint8 *) fields, sizeof fields);
  for (int i = 0; i < call->n_sends + call->n_recvs; i++) {
    const uint64_t block[] = { call->blocks[i].peer, call->blocks[i].count };
    g_byte_array_append (key, (const guint8 *) block, sizeof block);
  }
  return g_byte_array_free_to_bytes (key);
}

int
tutti_workload_call (TuttiWorkload *workload, const TuttiWorkloadCall *call)
{
  g_autoptr (GBytes) key = key_of_call (call);
  void *index;

  if (g_hash_table_lookup_extended (workload->call_indices, key, NULL, &index))
    return GPOINTER_TO_INT (index);
  g_hash_table_insert (workload->call_indices, g_steal_pointer (&key),
                       GSIZE_TO_POINTER (workload->calls.length));

  TuttiWorkloadCall *added = tutti_list_push (workload->calls);
  *added = *call;
  added->request.shape = workload->communicators.items[call->communicator].shape;
  added->blocks = g_memdup2 (call->blocks, (call->n_sends + call->n_recvs) * sizeof *call->blocks);
  return (int) workload->calls.length - 1;
}

int
tutti_workload_plain_call (TuttiWorkload *workload, int communicator, TuttiOperator op,
                           uint64_t bytes)
{
  const int size = workload->communicators.items[communicator].size;
  const gboolean whole = bytes % tutti_request_granule (op, TUTTI_FP32, size) == 0;
  const TuttiRequest request = { op, whole ? TUTTI_FP32 : TUTTI_INT8,
                                 .bytes = op == TUTTI_BARRIER ? 0 : bytes };

  return tutti_workload_call (workload, &(TuttiWorkloadCall){ communicator, .request = request });
}

static Rendezvous *
rendezvous_at (const TuttiWorkload *workload, uint32_t index)
{
  return &g_array_index (workload->rendezvous, Rendezvous, index);
}

static uint32_t
open_rendezvous (TuttiWorkload *workload, int program, int call, int n_others)
{
  const Rendezvous rendezvous = { program, call, n_others };

  g_array_append_val (workload->rendezvous, rendezvous);
  return workload->rendezvous->len - 1;
}

static char *
describe_call (const TuttiWorkload *workload, int call)
{
  const TuttiRequest *request = &workload->calls.items[call].request;

  return g_strdup_printf ("%s of %" G_GUINT64_FORMAT " bytes of %s in the group \"%.64s\"",
                          tutti_operator_names[request->op], request->bytes,
                          tutti_dtype_names[request->dtype],
                          tutti_workload_communicator_of (workload, call)->name);
}

static gboolean
calls_agree (const TuttiWorkloadCall *a, const TuttiWorkloadCall *b)
{
  if (a->request.op != b->request.op)
    return FALSE;
  return a->blocks != NULL ||
         (a->request.bytes == b->request.bytes && a->request.root == b->request.root &&
          a->request.dtype == b->request.dtype);
}

/* Joins number @place of @indices, or opens it for @n_others more. */
static uint32_t
join_rendezvous (TuttiWorkload *workload, GArray *indices, guint place, int program, int call,
                 int n_others)
{
  if (place == indices->len) {
    const uint32_t opened = open_rendezvous (workload, program, call, n_others);
    g_array_append_val (indices, opened);
    return opened;
  }

  const uint32_t index = g_array_index (indices, uint32_t, place);
  Rendezvous *rendezvous = rendezvous_at (workload, index);
  rendezvous->n_missing--;
  if (workload->fault == NULL &&
      !calls_agree (&workload->calls.items[call], &workload->calls.items[rendezvous->call])) {
    g_autofree char *first = describe_call (workload, rendezvous->call);
    g_autofree char *second = describe_call (workload, call);
    g_set_error (&workload->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "the ranks disagree on call %u of a group: rank %d makes a %s, and rank %d a %s",
                 place + 1, rendezvous->program * workload->stride, first,
                 program * workload->stride, second);
  }
  return index;
}

static void
match_call (TuttiWorkload *workload, int program, TuttiAction *action)
{
  const int index = workload->calls.items[action->call].communicator;
  const TuttiWorkloadGroup *communicator = &workload->communicators.items[index];
  GHashTable *positions = workload->programs[program].positions;
  Position *place = g_hash_table_lookup (positions, GINT_TO_POINTER (index));

  if (place == NULL)
    g_hash_table_insert (positions, GINT_TO_POINTER (index), place = g_new0 (Position, 1));
  tutti_workload_need (workload, program, place->last);
  place->last = workload->programs[program].actions.length;
  action->rendezvous = communicator->n_programs == 0
                           ? open_rendezvous (workload, program, action->call, 0)
                           : join_rendezvous (workload, communicator->rendezvous, place->n_calls++,
                                              program, action->call, communicator->n_programs - 1);
}

static void
match_message (TuttiWorkload *workload, int program, TuttiAction *action)
{
  const gboolean sends = action->kind == TUTTI_ACTION_SEND;
  const uint32_t fields[] = { sends ? program : action->peer, sends ? action->peer : program,
                              action->tag, workload->calls.items[action->call].communicator };
  g_autoptr (GBytes) key = g_bytes_new (fields, sizeof fields);
  Channel *channel = g_hash_table_lookup (workload->channels, key);

  if (channel == NULL) {
    channel = g_new0 (Channel, 1);
    channel->rendezvous = g_array_new (FALSE, FALSE, sizeof (uint32_t));
    g_hash_table_insert (workload->channels, g_steal_pointer (&key), channel);
  }
  action->rendezvous =
      join_rendezvous (workload, channel->rendezvous,
                       sends ? channel->n_sends++ : channel->n_recvs++, program, action->call, 1);
}

TuttiActionId
tutti_workload_add (TuttiWorkload *workload, int program, TuttiAction action, TuttiActionId after)
{
  if (++workload->n_actions > TUTTI_MAX_ACTIONS)
    return 0;

  TuttiAction *added = tutti_list_push (workload->programs[program].actions);
  *added = action;
  tutti_workload_need (workload, program, after);
  if (action.kind == TUTTI_ACTION_CALL)
    match_call (workload, program, added);
  else if (tutti_action_communicates (&action))
    match_message (workload, program, added);
  return workload->programs[program].actions.length;
}

void
tutti_workload_need (TuttiWorkload *workload, int program, TuttiActionId needed)
{
  TuttiProgram *own = &workload->programs[program];

  if (needed > 0 && workload->n_actions <= TUTTI_MAX_ACTIONS)
    *tutti_list_push (own->needs) = (TuttiNeed){ needed, own->actions.length };
}

void
tutti_workload_assume (TuttiWorkload *workload, const char *assumption)
{
  if (!g_ptr_array_find (workload->assumptions, assumption, NULL))
    g_ptr_array_add (workload->assumptions, (void *) assumption);
}

gboolean
tutti_workload_check (const TuttiWorkload *workload, GError **error)
{
  if (workload->n_actions > TUTTI_MAX_ACTIONS)
    return tutti_refuse (error,
                         "there are more than the limit of %d million computations and calls",
                         TUTTI_MAX_ACTIONS / 1000000);
  if (workload->fault != NULL)
    return tutti_refuse (error, "%s", workload->fault->message);
  for (guint i = 0; i < workload->rendezvous->len; i++) {
    const Rendezvous *rendezvous = rendezvous_at (workload, i);
    if (rendezvous->n_missing == 0)
      continue;
    g_autofree char *call = describe_call (workload, rendezvous->call);
    return tutti_refuse (error, "rank %d makes a %s that %d other %s",
                         rendezvous->program * workload->stride, call, rendezvous->n_missing,
                         rendezvous->n_missing == 1 ? "rank never joins" : "ranks never join");
  }
  return TRUE;
}

TuttiVolume
tutti_workload_volume (const TuttiWorkload *workload, const char *name, unsigned operators)
{
  TuttiVolume most = { 0, 0 };

  name = g_intern_string (name);
  for (int i = 0; i < workload->n_programs; i++) {
    const TuttiProgram *program = &workload->programs[i];
    TuttiVolume own = { 0, 0 };

    for (size_t j = 0; j < program->actions.length; j++) {
      const TuttiAction *action = &program->actions.items[j];
      if ((action->kind != TUTTI_ACTION_CALL && action->kind != TUTTI_ACTION_SEND) ||
          tutti_workload_communicator_of (workload, action->call)->name != name ||
          !(operators & TUTTI_OPERATOR_BIT (workload->calls.items[action->call].request.op)))
        continue;
      own.n_calls += 1.0 + action->n_repeats;
      own.bytes +=
          (1.0 + action->n_repeats) * (double) workload->calls.items[action->call].request.bytes;
    }
    if (own.bytes > most.bytes || (own.bytes == most.bytes && own.n_calls > most.n_calls))
      most = own;
  }
  return most;
}
