/* An id is the name of shared memory, which goes once all ranks have mapped it. */
#include "tests/gpu/double/nccl.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PREFIX "/tutti-double-"
#define NO_COLOR (-1)

typedef struct {
  char name[128];
} Id;

typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking;
} Config;

EXPORT atomic_int double_n_inits; /* calls of ncclCommInitAll() */

EXPORT int
ncclGetVersion (int *version)
{
  *version = 22105;
  return SUCCESS;
}

EXPORT const char *
ncclGetErrorString (int result)
{
  static const char *const texts[] = { "no error",
                                       "unhandled cuda error",
                                       "unhandled system error",
                                       "internal error",
                                       "invalid argument",
                                       "invalid usage",
                                       "remote process exited",
                                       "NCCL operation in progress" };
  return (size_t) result < G_N_ELEMENTS (texts) ? texts[result] : "unknown result code";
}

EXPORT int
ncclGetUniqueId (Id *id)
{
  g_autoptr (GRand) random = g_rand_new ();

  *id = (Id){ "" };
  g_snprintf (id->name, sizeof id->name, PREFIX "%d-%08x%08x", getpid (), g_rand_int (random),
              g_rand_int (random));
  return SUCCESS;
}

static size_t
world_bytes (int n_ranks)
{
  return sizeof (World) + sizeof (Channel) * 2 * n_ranks * n_ranks;
}

static int
join (Comm **result, const char *name, int rank, int n_ranks, int device, gboolean is_blocking)
{
  static GSList *all;

  if (n_ranks > MAX_RANKS || rank < 0 || rank >= n_ranks || !g_str_has_prefix (name, PREFIX))
    return nccl_fail (INVALID_ARGUMENT, "wrong id, rank or number of ranks");

  const int file = shm_open (name, O_RDWR | O_CREAT, 0600);
  World *world =
      file >= 0 && ftruncate (file, (off_t) world_bytes (MAX_RANKS)) == 0
          ? mmap (NULL, world_bytes (n_ranks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
          : MAP_FAILED;
  if (file >= 0)
    close (file);
  if (world == MAP_FAILED)
    return nccl_fail (SYSTEM_ERROR, "cannot map %s", name);

  Comm *comm = *result = g_new (Comm, 1);
  int agreed = 0;
  *comm = (Comm){ world, "", rank, n_ranks, device, .is_blocking = is_blocking };
  g_strlcpy (comm->name, name, sizeof comm->name);
  all = g_slist_prepend (all, comm);
  if ((!atomic_compare_exchange_strong (&world->n_ranks, &agreed, n_ranks) && agreed != n_ranks) ||
      atomic_exchange (&world->ranks[rank].has_joined, TRUE))
    world->failure = INVALID_USAGE;
  if (++world->n_joined == n_ranks || world->failure != 0)
    shm_unlink (name);
  return start_tuner (comm);
}

static int
has_joined (const Comm *comm)
{
  if (comm->world->failure != 0)
    return nccl_fail (comm->world->failure, "the ranks disagree");
  return comm->world->n_joined == comm->n_ranks ? SUCCESS : IN_PROGRESS;
}

static int
join_child (Request *request, int n_splits, Comm **child)
{
  const Comm *comm = request->comm;
  const World *world = comm->world;
  const int slot = n_splits % 2, color = world->ranks[comm->rank].colors[slot],
            key = world->ranks[comm->rank].keys[slot];
  int rank = 0, n_ranks = 0;

  for (int other = 0; other < comm->n_ranks; other++) {
    const int other_key = world->ranks[other].keys[slot];
    if (world->ranks[other].colors[slot] != color)
      continue;
    n_ranks++;
    rank += other_key < key || (other_key == key && other < comm->rank);
  }

  g_autofree char *name = g_strdup_printf ("%s-%d.%d", comm->name, n_splits, color);
  return color == NO_COLOR ? SUCCESS
                           : join (child, name, rank, n_ranks, comm->device, request->child_blocks);
}

/* As in NCCL, the caller of a split gets the new communicator only when it is ready. */
int
advance_setup (Request *request)
{
  const Comm *comm = request->comm;

  if (request->kind == JOIN)
    return has_joined (comm);

  const int n_splits = comm->world->ranks[comm->rank].n_splits;
  for (int other = 0; other < comm->n_ranks; other++)
    if (comm->world->ranks[other].n_splits < n_splits)
      return IN_PROGRESS;

  int result = request->made == NULL ? join_child (request, n_splits, &request->made) : SUCCESS;
  if (result == SUCCESS && request->made != NULL &&
      (result = has_joined (request->made)) == SUCCESS)
    *request->child = request->made;
  return result;
}

static gboolean
blocks (const Config *config, gboolean otherwise)
{
  const char *setting = getenv ("NCCL_COMM_BLOCKING");

  if (setting != NULL || getenv ("DOUBLE_POLLS") != NULL)
    return g_strcmp0 (setting, "1") == 0;
  return config != NULL && config->blocking != INT_MIN ? config->blocking : otherwise;
}

static int
check_config (const Config *config)
{
  return config == NULL || config->magic == 0xcafebeef
             ? SUCCESS
             : nccl_fail (INVALID_ARGUMENT, "the configuration is not initialised");
}

static int
init_rank (Comm **comm, int n_ranks, const Id *id, int rank, int device, const Config *config)
{
  LOCK;
  int result = check_config (config);

  if (result == SUCCESS)
    result = join (comm, id->name, rank, n_ranks, device, blocks (config, TRUE));
  return result == SUCCESS ? submit ((Request){ JOIN, .comm = *comm }) : refuse_in_group (result);
}

EXPORT int
ncclCommInitRankConfig (Comm **comm, int n_ranks, Id id, int rank, const Config *config)
{
  return init_rank (comm, n_ranks, &id, rank, current_device, config);
}

EXPORT int
ncclCommInitRank (Comm **comm, int n_ranks, Id id, int rank)
{
  return init_rank (comm, n_ranks, &id, rank, current_device, NULL);
}

EXPORT int
ncclCommInitRankScalable (Comm **comm, int n_ranks, int rank, int n_ids, const Id *ids,
                          const Config *config)
{
  return init_rank (comm, n_ranks, ids, rank, current_device, config);
}

/* A communicator can be shrunk once. */
EXPORT int
ncclCommShrink (const Comm *comm, const int *excluded, int n_excluded, Comm **child,
                const Config *config, int flags)
{
  int rank = comm->rank;
  Id id;

  for (int i = 0; i < n_excluded; i++)
    rank -= excluded[i] < comm->rank;
  g_snprintf (id.name, sizeof id.name, "%s-shrunk", comm->name);
  return init_rank (child, comm->n_ranks - n_excluded, &id, rank, comm->device, config);
}

int ncclGroupStart (void);
int ncclGroupEnd (void);

EXPORT int
ncclCommInitAll (Comm **comms, int n_ranks, const int *devices)
{
  Id id;

  for (int rank = 0; rank < n_ranks; rank++)
    if ((unsigned) (devices != NULL ? devices[rank] : rank) >= N_DEVICES)
      return nccl_fail (DEVICE_ERROR, "invalid device ordinal");
  double_n_inits++;
  g_usleep (5000); /* so that other threads arrive meanwhile */
  ncclGetUniqueId (&id);
  ncclGroupStart ();
  for (int rank = 0; rank < n_ranks; rank++)
    init_rank (&comms[rank], n_ranks, &id, rank, devices != NULL ? devices[rank] : rank, NULL);
  return ncclGroupEnd ();
}

EXPORT int
ncclCommSplit (Comm *comm, int color, int key, Comm **child, const Config *config)
{
  LOCK;
  int result = check_comm (comm);

  if (result != SUCCESS || (result = check_config (config)) != SUCCESS)
    return refuse_in_group (result);

  const int slot = (comm->world->ranks[comm->rank].n_splits + 1) % 2;
  comm->world->ranks[comm->rank].colors[slot] = color;
  comm->world->ranks[comm->rank].keys[slot] = key;
  comm->world->ranks[comm->rank].n_splits++;
  *child = NULL;
  return submit (
      (Request){ SPLIT, comm, .child = child, .child_blocks = blocks (config, comm->is_blocking) });
}

static int
end (Comm *comm, gboolean aborts)
{
  LOCK;

  if (comm == NULL)
    return SUCCESS;
  if (comm->world == NULL || (comm->batch != NULL && !aborts))
    return check_comm (comm);
  comm->is_aborted = aborts;
  cancel_batch (comm);

  const int result = node_wait (comm->last) == 0 ? SUCCESS : SYSTEM_ERROR;
  node_set (&comm->last, NULL);
  end_tuner (comm);
  comm->world->ranks[comm->rank].has_left = TRUE;
  if (comm->world->n_joined < comm->n_ranks)
    shm_unlink (comm->name);
  munmap (g_steal_pointer (&comm->world), world_bytes (comm->n_ranks));
  return result;
}

EXPORT int
ncclCommDestroy (Comm *comm)
{
  return end (comm, FALSE);
}

EXPORT int
ncclCommAbort (Comm *comm)
{
  return end (comm, TRUE);
}

EXPORT int
ncclCommFinalize (Comm *comm)
{
  LOCK;
  const int result = check_comm (comm);
  return result != SUCCESS || node_wait (comm->last) == 0 ? result : SYSTEM_ERROR;
}

#define GETTER(name, member)                                                                       \
  EXPORT int name (const Comm *comm, int *value)                                                   \
  {                                                                                                \
    LOCK;                                                                                          \
    const int result = check_comm (comm);                                                          \
    if (result == SUCCESS)                                                                         \
      *value = comm->member;                                                                       \
    return result;                                                                                 \
  }

GETTER (ncclCommCount, n_ranks)
GETTER (ncclCommUserRank, rank)
GETTER (ncclCommCuDevice, device)
