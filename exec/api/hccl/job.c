#include "tutti/job.h"

#include "base/core/settings.h"
#include "exec/api/hccl/private.h"
#include "exec/bootstrap/launcher.h"
#include "topologies/groups/ranktable.h"

/* Returns: the logical device that the table gives @rank, or 0. HcclCommInitClusterInfo() says what
 * is wrong with either. */
static int
device_in_table (const char *path, uint32_t rank)
{
  g_autoptr (TuttiRankTable) table = tutti_rank_table_load (path, NULL, NULL);

  if (table == NULL || rank >= (uint32_t) table->n_ranks)
    return 0;
  for (int id = 0; id < tutti_acl_device_count (); id++)
    if (tutti_acl_physical_id (tutti_acl_device_get (id)) == table->ranks[rank].device)
      return id;
  return 0;
}

static HcclResult
join_by_table (const char *path, HcclComm *comm)
{
  const char *text = tutti_setting ("RANK_ID");
  guint64 rank = 0;
  TuttiLaunch launch;

  if (text == NULL && tutti_launch_read (&launch, NULL))
    rank = launch.rendezvous.rank;
  else if (text == NULL || !g_ascii_string_to_unsigned (text, 10, 0, G_MAXINT32, &rank, NULL))
    return tutti_reject (HCCL_E_PARA, "with RANK_TABLE_FILE, RANK_ID must be one of its ranks");
  if (aclrtSetDevice (device_in_table (path, rank)) != ACL_SUCCESS)
    return HCCL_E_RUNTIME;
  return HcclCommInitClusterInfo (path, rank, comm);
}

static HcclResult
join_by_launcher (HcclComm *comm)
{
  TuttiInitialiser initialiser = { .result = comm };

  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &initialiser.config, NULL));
  if (tutti_acl_device_current () == NULL && aclrtSetDevice (0) != ACL_SUCCESS)
    return HCCL_E_RUNTIME;
  initialiser.device = tutti_acl_device_current ();
  if (tutti_communicator_find (initialiser.device, TUTTI_WORLD_NAME) != NULL)
    return tutti_reject (HCCL_E_UNAVAIL, "this device has joined its job already");
  g_strlcpy (initialiser.config.name, TUTTI_WORLD_NAME, sizeof initialiser.config.name);
  TUTTI_TRY (TUTTI_RESULT (tutti_bootstrap_by_launcher, &initialiser.bootstrap));
  return TUTTI_RESULT (tutti_initialiser_run, &initialiser);
}

HcclResult
tutti_job_join (HcclComm *comm)
{
  const char *table = tutti_setting ("RANK_TABLE_FILE");

  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  if (table == NULL && !tutti_is_launched ())
    return tutti_reject (HCCL_E_PARA, "this process is no rank of a job: start it with `tutti "
                                      "launch`, torchrun, mpirun or srun, or set RANK_TABLE_FILE "
                                      "and RANK_ID");
  return table != NULL ? join_by_table (table, comm) : join_by_launcher (comm);
}

HcclResult
tutti_job_root_info (HcclRootInfo *info)
{
  TUTTI_REQUIRE (info, HCCL_E_PTR);
  return tutti_hccl_root_info (info, TUTTI_ROOT_PUBLIC);
}

HcclResult
tutti_job_local_rank (HcclComm comm, uint32_t *local_rank, uint32_t *local_size)
{
  TuttiCommunicator *self = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (local_rank, HCCL_E_PTR);
  TUTTI_REQUIRE (local_size, HCCL_E_PTR);
  *local_rank = *local_size = 0;
  for (int rank = 0; rank < self->size; rank++) {
    const gboolean is_here = tutti_communicator_shares_host (self, rank);
    *local_rank += is_here && rank < self->rank;
    *local_size += is_here;
  }
  return HCCL_SUCCESS;
}

HcclResult
tutti_job_probe (HcclComm comm, uint8_t *is_sending)
{
  TuttiCommunicator *self = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (is_sending, HCCL_E_PTR);

  TUTTI_LOCK_DEVICE (self->device);
  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &self));

  const HcclResult result = TUTTI_RESULT (tutti_comm_check, self->core);
  for (int rank = 0; rank < self->size; rank++)
    is_sending[rank] = tutti_comm_probe (self->core, rank);
  tutti_streams_advance (self->device);
  return result;
}
