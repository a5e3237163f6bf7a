/* Turns Chakra traces into a workload. With one file, every rank does what that one did.
 * `tutti record` writes a file for each role, which stands for the ranks that repeat it. */
#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/workload/readers/chakra-groups.h"
#include "sim/workload/readers/chakra-kernels.h"
#include "sim/workload/readers/readers.h"

#include <stdlib.h>

typedef struct {
  const TuttiCluster *cluster;
  TuttiKernelModel model;
  TuttiWorkload *workload;
  GHashTable *groups;
  GHashTable *communicators; /* 1 + the index, by the group's name */
  int peers;                 /* the communicator of the roles' messages, or -1 */
  /* Of the file that is being turned. */
  int program, rank;
  TuttiActionId last_on_host;
  TuttiChakraFile *file;
  TuttiActionId *actions; /* for each node; 0 until it has been added */
} Reader;

static gboolean
has_one_file (const Reader *reader)
{
  return reader->workload->n_programs == 1;
}

static gboolean
has_all_files (const Reader *reader)
{
  return !has_one_file (reader) && reader->workload->n_programs == reader->workload->n_ranks;
}

static gboolean
is_recorded (const TuttiChakraFile *file)
{
  return file->facts[TUTTI_CHAKRA_ROLES] != 0;
}

static gboolean
check_members (const Reader *reader, const char *name, const GArray *ranks, GError **error)
{
  g_autofree gboolean *seen = g_new0 (gboolean, reader->workload->n_ranks);

  for (guint i = 0; i < ranks->len; i++) {
    const int rank = g_array_index (ranks, int, i);
    if (rank < 0 || rank >= reader->workload->n_ranks || seen[rank])
      return tutti_refuse (
          error, "the group \"%.64s\" lists rank %d twice, or it is not among the %d ranks", name,
          rank, reader->workload->n_ranks);
    seen[rank] = TRUE;
  }
  return TRUE;
}

static int
compare_ranks (const void *left, const void *right)
{
  return TUTTI_COMPARE (*(const int *) left, *(const int *) right);
}

static int
add_communicator (Reader *reader, const char *name, GError **error)
{
  TuttiWorkload *workload = reader->workload;
  GArray *ranks = g_hash_table_lookup (reader->groups, name);

  if (ranks->len == 0 && has_one_file (reader) && !g_str_equal (name, TUTTI_CHAKRA_WORLD))
    tutti_workload_assume (
        workload, "a group whose members the trace does not list is taken to be all ranks");
  if (ranks->len == 0)
    for (int rank = 0; rank < workload->n_ranks; rank++)
      g_array_append_val (ranks, rank);
  if (!check_members (reader, name, ranks, error))
    return -1;
  if (has_all_files (reader))
    return tutti_workload_list (workload, name, (const int *) ranks->data, (int) ranks->len);

  if (is_recorded (reader->file))
    g_array_sort (ranks, compare_ranks);

  const TuttiShape shape =
      tutti_workload_shape_of (workload, (const int *) ranks->data, (int) ranks->len);
  if (shape.size > 0)
    return tutti_workload_shape_across (workload, name, shape, (const int *) ranks->data);
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
               "the ranks of the group \"%.64s\" are not evenly spaced, so one rank's file cannot "
               "stand for all",
               name);
  return -1;
}

static int
find_communicator (Reader *reader, const char *name, GError **error)
{
  int index = GPOINTER_TO_INT (g_hash_table_lookup (reader->communicators, name)) - 1;

  if (index < 0 && (index = add_communicator (reader, name, error)) >= 0)
    g_hash_table_insert (reader->communicators, (char *) name, GINT_TO_POINTER (index + 1));
  return index;
}

/* Between roles, all ranks that repeat them send at once. */
static int
find_communicator_of_messages (Reader *reader, GError **error)
{
  TuttiWorkload *workload = reader->workload;

  if (has_all_files (reader))
    return find_communicator (reader, TUTTI_CHAKRA_WORLD, error);
  if (reader->peers < 0)
    reader->peers = tutti_workload_shape (workload, "peers",
                                          (TuttiShape){ workload->n_programs, workload->stride });
  return reader->peers;
}

static gboolean
read_bytes (const TuttiChakraNode *node, int times, uint64_t *bytes, GError **error)
{
  const int64_t size = node->numbers[TUTTI_CHAKRA_COMM_SIZE];

  *bytes = (uint64_t) size * times;
  return (size >= 0 && (uint64_t) size <= TUTTI_MAX_BYTES / times) ||
         tutti_refuse (error, "comm_size is missing, negative or past the limit of 1 PiB");
}

static gboolean
is_member (const TuttiWorkloadGroup *communicator, int rank)
{
  for (int i = 0; communicator->ranks != NULL && i < communicator->size; i++)
    if (communicator->ranks[i] == rank)
      return TRUE;
  return communicator->ranks == NULL;
}

/* A node's size is that of its input. */
static gboolean
read_collective (Reader *reader, const TuttiChakraNode *node, TuttiAction *action, GError **error)
{
  enum { ALL_GATHER = 2, GATHER };
  static const TuttiOperator ops[] = { TUTTI_ALLREDUCE, TUTTI_REDUCE,        TUTTI_ALLGATHER,
                                       TUTTI_SCATTER,   TUTTI_SCATTER,       TUTTI_BROADCAST,
                                       TUTTI_ALLTOALL,  TUTTI_REDUCESCATTER, TUTTI_REDUCESCATTER,
                                       TUTTI_BARRIER };
  const int64_t type = node->numbers[TUTTI_CHAKRA_COMM_TYPE];
  uint64_t bytes = 0;

  if (type < 0 || type >= (int64_t) G_N_ELEMENTS (ops))
    return tutti_refuse (error, "comm_type is missing or unknown");

  const int index = find_communicator (reader, tutti_chakra_group_key (node->group), error);
  if (index < 0)
    return FALSE;

  const TuttiWorkloadGroup *communicator = &reader->workload->communicators.items[index];
  if (!is_member (communicator, reader->rank))
    return tutti_refuse (error, "this rank is no member of the group \"%.64s\"",
                         communicator->name);
  if (ops[type] != TUTTI_BARRIER &&
      !read_bytes (node, type == ALL_GATHER || type == GATHER ? communicator->size : 1, &bytes,
                   error))
    return FALSE;
  if (type == GATHER)
    tutti_workload_assume (reader->workload,
                           "a gather takes as long as the scatter that undoes it");
  *action = (TuttiAction){ TUTTI_ACTION_CALL, .call = tutti_workload_plain_call (
                                                  reader->workload, index, ops[type], bytes) };
  return TRUE;
}

static gboolean
read_message (Reader *reader, const TuttiChakraNode *node, TuttiAction *action, GError **error)
{
  const gboolean sends = node->type == TUTTI_CHAKRA_SEND;
  const int64_t peer = node->numbers[sends ? TUTTI_CHAKRA_COMM_DST : TUTTI_CHAKRA_COMM_SRC];
  uint64_t bytes = 0;

  if (peer < 0 || peer == reader->rank || has_one_file (reader)) {
    tutti_workload_assume (
        reader->workload,
        "sends and receives whose other end is not in the trace take their recorded time");
    action->kind = TUTTI_ACTION_DELAY;
    return TRUE;
  }
  if (peer >= reader->workload->n_ranks)
    return tutti_refuse (error, "its peer %" G_GINT64_FORMAT " is not among the %d ranks", peer,
                         reader->workload->n_ranks);

  const int program = tutti_workload_program_of (reader->workload, (int) peer);
  if (program * reader->workload->stride != peer)
    return tutti_refuse (error, "its peer %d has no file", (int) peer);

  const int world = find_communicator_of_messages (reader, error);
  if (world < 0 || !read_bytes (node, 1, &bytes, error))
    return FALSE;
  *action = (TuttiAction){
    sends ? TUTTI_ACTION_SEND : TUTTI_ACTION_RECV,
    .call = tutti_workload_plain_call (reader->workload, world, TUTTI_SENDRECV, bytes),
    .peer = program, .tag = (uint32_t) MAX (node->numbers[TUTTI_CHAKRA_COMM_TAG], 0)
  };
  return TRUE;
}

static gboolean
read_action (Reader *reader, const TuttiChakraNode *node, TuttiAction *action, GError **error)
{
  const gboolean on_host = node->numbers[TUTTI_CHAKRA_IS_CPU_OP] > 0;
  const double n_ops = (double) node->numbers[TUTTI_CHAKRA_NUM_OPS];

  *action = (TuttiAction){ on_host ? TUTTI_ACTION_HOST : TUTTI_ACTION_DEVICE, node->name,
                           .seconds = (double) node->microseconds * 1e-6 };
  if (node->type <= TUTTI_CHAKRA_METADATA)
    *action = (TuttiAction){ .kind = TUTTI_ACTION_DELAY };
  else if (tutti_chakra_is_collective (node))
    return read_collective (reader, node, action, error);
  else if (!on_host && (node->type == TUTTI_CHAKRA_SEND || node->type == TUTTI_CHAKRA_RECV) &&
           !read_message (reader, node, action, error))
    return FALSE;
  if (action->kind == TUTTI_ACTION_DEVICE && is_recorded (reader->file)) {
    if (!tutti_chakra_kernel_seconds (&reader->model, reader->file, node, reader->workload,
                                      &action->seconds, error))
      return FALSE;
  } else if (action->kind == TUTTI_ACTION_DEVICE && action->seconds == 0 && n_ops > 0) {
    const double flops = reader->cluster->device.flops * reader->cluster->device.efficiency;
    if (flops == 0)
      return tutti_refuse (error,
                           "it has num_ops and no duration, so the cluster needs device.flops");
    action->seconds = n_ops / flops;
  }
  return action->seconds <= TUTTI_MAX_ACTION_SECONDS ||
         tutti_refuse (error, "it takes more than a year");
}

static int
compare_nodes (const void *left, const void *right)
{
  return TUTTI_COMPARE (((const TuttiChakraNode *) left)->id,
                        ((const TuttiChakraNode *) right)->id);
}

/* Returns: the index of the node that is need @need of @node, or -1. */
static gssize
find_needed (const TuttiChakraFile *file, const TuttiChakraNode *node, size_t need)
{
  const TuttiChakraNode key = { .id = file->needs.items[node->first_need + need] };
  const TuttiChakraNode *found =
      bsearch (&key, file->nodes.items, file->nodes.length, sizeof key, compare_nodes);

  return found != NULL ? found - file->nodes.items : -1;
}

/* A recorded host issues the nodes in their order, and runs ahead until one of its own makes it
 * wait. Returns: what @action follows on the host. */
static TuttiActionId
issue (Reader *reader, const TuttiAction *action)
{
  const TuttiAction issuing = { TUTTI_ACTION_HOST,
                                .seconds = tutti_issue_seconds (&reader->model, 1) };

  if (!is_recorded (reader->file))
    return 0;
  if (action->kind == TUTTI_ACTION_DEVICE || tutti_action_communicates (action))
    reader->last_on_host =
        tutti_workload_add (reader->workload, reader->program, issuing, reader->last_on_host);
  return reader->last_on_host;
}

static gboolean
add_node (Reader *reader, size_t index, GError **error)
{
  const TuttiChakraNode *node = &reader->file->nodes.items[index];
  TuttiAction action;

  if (!read_action (reader, node, &action, error))
    return tutti_fail_at (error, "node %" G_GUINT64_FORMAT ": ", node->id);

  TuttiActionId after = issue (reader, &action);
  /* Traces count on sends being buffered, so the message may come before the node is ready. */
  if (action.kind == TUTTI_ACTION_RECV) {
    after = tutti_workload_add (reader->workload, reader->program, action, after);
    action = (TuttiAction){ .kind = TUTTI_ACTION_DELAY };
  }
  reader->actions[index] = tutti_workload_add (reader->workload, reader->program, action, after);
  if (action.kind == TUTTI_ACTION_HOST)
    reader->last_on_host = reader->actions[index];
  if (node->numbers[TUTTI_CHAKRA_STEP] >= 0)
    *tutti_list_push (reader->workload->programs[reader->program].marks) = reader->actions[index];
  for (size_t need = 0; need < node->n_needs; need++) {
    const gssize needed = find_needed (reader->file, node, need);
    if (needed >= 0)
      tutti_workload_need (reader->workload, reader->program, reader->actions[needed]);
    else
      tutti_workload_assume (reader->workload,
                             "dependencies on nodes that the trace lacks are ignored");
  }
  return reader->actions[index] > 0 || tutti_workload_check (reader->workload, error);
}

/* Adds node @root after all that it needs. @n_seen counts, from 1, the needs looked at for each. */
static gboolean
add_with_needs (Reader *reader, size_t root, size_t *n_seen, GError **error)
{
  g_autoptr (GArray) path = g_array_new (FALSE, FALSE, sizeof (size_t));

  n_seen[root] = 1;
  for (g_array_append_val (path, root); path->len > 0;) {
    const size_t index = g_array_index (path, size_t, path->len - 1);
    const TuttiChakraNode *node = &reader->file->nodes.items[index];

    if (n_seen[index] > node->n_needs) {
      g_array_set_size (path, path->len - 1);
      if (!add_node (reader, index, error))
        return FALSE;
      continue;
    }

    const gssize needed = find_needed (reader->file, node, n_seen[index]++ - 1);
    if (needed < 0 || reader->actions[needed] > 0)
      continue;
    if (n_seen[needed]++ > 0)
      return tutti_refuse (error, "node %" G_GUINT64_FORMAT " depends on itself, through data_deps",
                           node->id);
    g_array_append_val (path, needed);
  }
  return TRUE;
}

static gboolean
add_file (Reader *reader, GError **error)
{
  TuttiChakraNode *nodes = reader->file->nodes.items;
  const size_t n_nodes = reader->file->nodes.length;
  g_autofree TuttiActionId *actions = reader->actions = g_new0 (TuttiActionId, n_nodes);
  g_autofree size_t *n_seen = g_new0 (size_t, n_nodes);

  if (reader->file->limits_dimensions)
    tutti_workload_assume (reader->workload, "involved_dim is ignored, since a trace does not size "
                                             "its dimensions: a call spans its whole group");
  if (reader->file->facts[TUTTI_CHAKRA_COMPILED] != 0)
    tutti_workload_assume (reader->workload,
                           "torch.compile was recorded as eager code, so the time and memory that "
                           "its fusion saves are not counted");
  reader->workload->peak_memory =
      MAX (reader->workload->peak_memory, (double) reader->file->facts[TUTTI_CHAKRA_PEAK_MEMORY]);
  reader->last_on_host = 0;
  if (n_nodes > 0)
    qsort (nodes, n_nodes, sizeof *nodes, compare_nodes);
  for (size_t i = 1; i < n_nodes; i++)
    if (nodes[i].id == nodes[i - 1].id)
      return tutti_refuse (error, "two nodes have the id %" G_GUINT64_FORMAT, nodes[i].id);
  for (size_t i = 0; i < n_nodes; i++)
    if (actions[i] == 0 && !add_with_needs (reader, i, n_seen, error))
      return FALSE;
  return TRUE;
}

static int
count_ranks (GHashTable *groups, const GPtrArray *files, TuttiWorkloadDefaults defaults)
{
  const GArray *all = g_hash_table_lookup (groups, TUTTI_CHAKRA_WORLD);

  return files->len > 1 && !is_recorded (files->pdata[0]) ? (int) files->len
         : all->len > 0                                   ? (int) MIN (all->len, TUTTI_MAX_DEVICES)
                                                          : defaults.n_ranks;
}

TuttiWorkload *
tutti_chakra_load (const GPtrArray *paths, TuttiWorkloadDefaults defaults, GError **error)
{
  int stride = 1;
  g_autoptr (GPtrArray) files = tutti_chakra_files_load (paths, &stride, error);

  if (files == NULL)
    return NULL;

  g_autoptr (GHashTable) groups = tutti_chakra_groups (files);
  g_autoptr (GHashTable) communicators = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (TuttiWorkload) workload =
      tutti_workload_new ("chakra", count_ranks (groups, files, defaults), (int) files->len);
  Reader reader = {
    defaults.cluster, tutti_kernel_model_of_job (defaults.cluster, workload->n_ranks),
    workload,         groups,
    communicators,    .peers = -1
  };
  if (workload->n_ranks % (files->len * stride) != 0)
    return tutti_refuse_null (error, "%s: %u roles that are %d ranks apart do not tile %d ranks",
                              (const char *) paths->pdata[0], files->len, stride,
                              workload->n_ranks);
  if (has_one_file (&reader))
    tutti_workload_assume (workload, "the trace has one rank's file, and every rank does the same");
  else
    workload->stride = stride;
  if (is_recorded (files->pdata[0]))
    workload->call_share = tutti_call_share (defaults.cluster);
  for (reader.program = 0; reader.program < (int) files->len; reader.program++) {
    reader.rank = reader.program * stride;
    reader.file = files->pdata[reader.program];
    if (!add_file (&reader, error))
      return tutti_fail_at_null (error, "%s: ", (const char *) paths->pdata[reader.rank]);
  }
  return g_steal_pointer (&workload);
}
