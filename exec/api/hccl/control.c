/* HCCL's questions to a communicator, and the calls that steer one. */
#include "base/core/arith.h"
#include "exec/api/hccl/private.h"

HcclResult
HcclGetRankSize (HcclComm comm, uint32_t *rankSize)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (rankSize, HCCL_E_PTR);
  *rankSize = own->size;
  return HCCL_SUCCESS;
}

HcclResult
HcclGetRankId (HcclComm comm, uint32_t *rank)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (rank, HCCL_E_PTR);
  *rank = own->rank;
  return HCCL_SUCCESS;
}

HcclResult
HcclGetCommName (HcclComm comm, char *commName)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (commName, HCCL_E_PTR);
  g_strlcpy (commName, own->config.name, COMM_NAME_MAX_LENGTH);
  return HCCL_SUCCESS;
}

HcclResult
HcclCommGetHandleWithName (const char *commName, HcclComm *comm)
{
  TuttiDevice *device = tutti_acl_device_current ();

  TUTTI_REQUIRE (commName, HCCL_E_PTR);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);

  TuttiCommunicator *found = device != NULL ? tutti_communicator_find (device, commName) : NULL;
  TUTTI_REJECT_IF (found == NULL, HCCL_E_PARA,
                   "this thread's device has no communicator called %.128s", commName);
  *comm = found;
  return HCCL_SUCCESS;
}

uint32_t
HcclGetCommConfigCapability (void)
{
  return HCCL_COMM_CONFIG_RESERVED;
}

HcclResult
HcclSetConfig (HcclConfig config, HcclConfigValue configValue)
{
  int forced;

  if (config != HCCL_DETERMINISTIC)
    return HCCL_SUCCESS;
  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_forced_level, &forced));
  if (forced != TUTTI_NO_LEVEL)
    return HCCL_SUCCESS;
  TUTTI_REJECT_IF (configValue.value < 0 || configValue.value > TUTTI_STRICT, HCCL_E_PARA,
                   "the level must be 0, 1 or 2");
  tutti_set_determinism (tutti_acl_device_current (), configValue.value);
  return HCCL_SUCCESS;
}

HcclResult
HcclGetConfig (HcclConfig config, HcclConfigValue *configValue)
{
  int level;

  TUTTI_REQUIRE (configValue, HCCL_E_PTR);
  if (config != HCCL_DETERMINISTIC)
    return HCCL_SUCCESS;
  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_forced_level, &level));
  configValue->value =
      level != TUTTI_NO_LEVEL ? level : tutti_get_determinism (tutti_acl_device_current ());
  return HCCL_SUCCESS;
}

HcclResult
HcclConfigGetInfo (HcclComm comm, HcclConfigType cfgType, uint32_t infoLen, void *info)
{
  static const HcclOpExpansionMode mode = HCCL_OP_EXPANSION_MODE_HOST;
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);

  TUTTI_REQUIRE (info, HCCL_E_PTR);

  const char *algo = own->config.algo_text != NULL ? own->config.algo_text : "";
  const gboolean is_algo = cfgType == HCCL_CONFIG_TYPE_HCCL_ALGO;
  const size_t bytes = is_algo ? strlen (algo) + 1 : sizeof mode;
  TUTTI_REJECT_IF (!is_algo && cfgType != HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, HCCL_E_PARA,
                   "%d is no HcclConfigType", cfgType);
  TUTTI_REJECT_IF (infoLen < bytes, HCCL_E_PARA, "infoLen must be at least %zu", bytes);
  memcpy (info, is_algo ? (const void *) algo : &mode, bytes);
  return HCCL_SUCCESS;
}

HcclResult
HcclCommGetStatus (const char *commId, HcclCommStatus *status)
{
  HcclComm comm = NULL;

  TUTTI_REQUIRE (status, HCCL_E_PTR);
  TUTTI_TRY (HcclCommGetHandleWithName (commId, &comm));
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);

  TUTTI_LOCK_DEVICE (own->device);
  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  *status = own->is_suspended                    ? HCCL_COMM_STATUS_SUSPENDING
            : tutti_comm_check (own->core, NULL) ? HCCL_COMM_STATUS_READY
                                                 : HCCL_COMM_STATUS_INVALID;
  return HCCL_SUCCESS;
}

HcclResult
HcclGroupStart (void)
{
  tutti_group_start ();
  return HCCL_SUCCESS;
}

HcclResult
HcclGroupEnd (void)
{
  GError *error = NULL;

  TUTTI_REJECT_IF (!tutti_group_is_open (), HCCL_E_NOT_SUPPORT, "no group is open on this thread");
  return tutti_group_end (&error) ? HCCL_SUCCESS : tutti_report (error);
}

HcclResult
HcclGroupStatusGet (bool *isGroupEnabled)
{
  TUTTI_REQUIRE (isGroupEnabled, HCCL_E_PTR);
  *isGroupEnabled = tutti_group_is_open ();
  return HCCL_SUCCESS;
}

HcclResult
HcclGetCommAsyncError (HcclComm comm, HcclResult *asyncError)
{
  g_autoptr (GError) error = NULL;
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);

  TUTTI_REQUIRE (asyncError, HCCL_E_PTR);

  TUTTI_LOCK_DEVICE (own->device);
  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  *asyncError = tutti_comm_check (own->core, &error) ? HCCL_SUCCESS : tutti_result_of (error);
  if (error != NULL)
    tutti_remember (error->message);
  tutti_streams_advance (own->device);
  return HCCL_SUCCESS;
}

HcclResult
HcclCommSuspend (HcclComm comm)
{
  tutti_communicator_suspend (TUTTI_REQUIRE_COMM (comm));
  return HCCL_SUCCESS;
}

HcclResult
HcclCommResume (HcclComm comm)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  return TUTTI_RESULT (tutti_communicator_resume, own);
}

static HcclResult
agree_on_requests (const char *call, TuttiCommunicator *comm, const TuttiNicRequest *requests)
{
  g_autofree uint64_t *digests = g_new (uint64_t, comm->size);
  uint64_t digest = 0;

  for (int rank = 0; rank < comm->size; rank++)
    digest = tutti_mix (digest, requests[rank]);
  TUTTI_TRY (TUTTI_RESULT (tutti_communicator_gather, call, comm, &digest, digests, sizeof digest));
  for (int rank = 1; rank < comm->size; rank++)
    if (digests[rank] != digests[0])
      return tutti_reject (HCCL_E_PARA, "%s: ranks 0 and %d disagree on the arguments", call, rank);
  return HCCL_SUCCESS;
}

static gboolean
has_any_standby (TuttiCommunicator *comm)
{
  TUTTI_LOCK_DEVICE (comm->device);

  for (int rank = 0; rank < comm->size; rank++)
    if (tutti_comm_has_standby (comm->core, rank))
      return TRUE;
  return FALSE;
}

static HcclResult
switch_nics (TuttiCommunicator *comm, const TuttiNicRequest *requests)
{
  TUTTI_LOCK_DEVICE (comm->device);

  return TUTTI_RESULT (tutti_comm_switch_nics, comm->core, requests);
}

HcclResult
HcclCommWorkingDevNicSet (HcclComm comm, uint32_t *ranks, bool *useBackup, uint32_t nRanks)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (ranks, HCCL_E_PTR);
  TUTTI_REQUIRE (useBackup, HCCL_E_PTR);
  if (tutti_group_is_open ())
    return tutti_reject (HCCL_E_NOT_SUPPORT, "%s waits for all ranks, so it cannot be in a group",
                         __func__);

  g_autofree TuttiNicRequest *requests = g_new0 (TuttiNicRequest, own->size);
  TUTTI_REJECT_IF (nRanks > (uint32_t) own->size, HCCL_E_PARA, "nRanks is more than the %d ranks",
                   own->size);
  for (uint32_t i = 0; i < nRanks; i++) {
    TUTTI_REJECT_IF (ranks[i] >= (uint32_t) own->size || requests[ranks[i]] != TUTTI_NIC_AS_IT_IS,
                     HCCL_E_PARA, "rank %u is unknown or given twice", ranks[i]);
    requests[ranks[i]] = useBackup[i] ? TUTTI_NIC_STANDBY : TUTTI_NIC_PRIMARY;
  }
  if (!has_any_standby (own)) {
    tutti_say ("%s changes nothing: no link of %s has a standby NIC; see backup_device_ip and "
               "TUTTI_STANDBY_NICS",
               __func__, own->config.name);
    return HCCL_SUCCESS;
  }
  TUTTI_TRY (agree_on_requests (__func__, own, requests));
  TUTTI_TRY (switch_nics (own, requests));
  return TUTTI_RESULT (tutti_communicator_barrier, __func__, own);
}
