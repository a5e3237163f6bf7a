/* HCCL's ways to make and destroy a communicator. */
#include "exec/api/hccl/private.h"

#define NO_SUB_COMMUNICATOR 0xFFFFFFFFU

/* Before anyone waits for this rank. Gives @refusal if the name is taken. */
static HcclResult
settle_name (TuttiInitialiser *initialiser, const char *fallback, HcclResult refusal)
{
  char *name = initialiser->config.name;

  if (*name == '\0')
    g_strlcpy (name, fallback, sizeof initialiser->config.name);
  if (tutti_communicator_find (initialiser->device, name) == NULL)
    return HCCL_SUCCESS;
  return tutti_reject (refusal, "device %d has a communicator called %s already",
                       initialiser->device->id, name);
}

static void
initialiser_clear (TuttiInitialiser *initialiser)
{
  tutti_bootstrap_clear (&initialiser->bootstrap);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiInitialiser, initialiser_clear)

static HcclResult
init_by_table (const char *path, uint32_t rank, const HcclCommConfig *config, HcclComm *comm)
{
  g_auto (TuttiInitialiser) initialiser = { .device = tutti_acl_device_current (), .result = comm };

  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &initialiser.config, config));
  TUTTI_TRY (tutti_bootstrap_by_table (&initialiser.bootstrap, path, rank, initialiser.device));
  TUTTI_TRY (
      settle_name (&initialiser, TUTTI_WORLD_NAME, config != NULL ? HCCL_E_PARA : HCCL_E_UNAVAIL));
  return TUTTI_RESULT (tutti_group_initialise, &initialiser);
}

HcclResult
HcclCommInitClusterInfo (const char *clusterInfo, uint32_t rank, HcclComm *comm)
{
  TUTTI_REQUIRE (clusterInfo, HCCL_E_PTR);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  return init_by_table (clusterInfo, rank, NULL, comm);
}

HcclResult
HcclCommInitClusterInfoConfig (const char *clusterInfo, uint32_t rank, HcclCommConfig *config,
                               HcclComm *comm)
{
  TUTTI_REQUIRE (clusterInfo, HCCL_E_PTR);
  TUTTI_REQUIRE (config, HCCL_E_PTR);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  return init_by_table (clusterInfo, rank, config, comm);
}

HcclResult
tutti_hccl_root_info (HcclRootInfo *info, TuttiRootKind kind)
{
  GError *error = NULL;
  g_autoptr (GArray) ports = tutti_hccl_ports (&error);
  TuttiRootInfo root;

  if (ports == NULL || !tutti_root_info_make (&root, kind, ports, &error))
    return tutti_report (error);
  memset (info, 0, sizeof *info);
  memcpy (info, &root, sizeof root);
  return HCCL_SUCCESS;
}

HcclResult
HcclGetRootInfo (HcclRootInfo *rootInfo)
{
  TuttiCommConfig settings;

  TUTTI_REQUIRE (rootInfo, HCCL_E_PTR);
  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &settings, NULL));
  return tutti_hccl_root_info (rootInfo, TUTTI_ROOT_SECRET);
}

static HcclResult
plan_at_root (TuttiInitialiser *initialiser, uint32_t n_ranks, const HcclRootInfo *info,
              uint32_t rank, const HcclCommConfig *config)
{
  TuttiRootInfo root;

  memcpy (&root, info, sizeof root);
  if (rank >= n_ranks || n_ranks > TUTTI_MAX_RANKS)
    return tutti_reject (HCCL_E_PARA, "there is no rank %u of %u; a job has 1 to %d ranks", rank,
                         n_ranks, TUTTI_MAX_RANKS);
  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &initialiser->config, config));
  if (!tutti_root_info_is_valid (&root))
    return tutti_reject (HCCL_E_PARA, "the root info does not come from HcclGetRootInfo");
  TUTTI_TRY (TUTTI_RESULT (tutti_bootstrap_at_root, &initialiser->bootstrap, &root, (int) n_ranks,
                           (int) rank));
  if (initialiser->device == NULL)
    return tutti_reject (HCCL_E_RUNTIME, "this thread has no device; call aclrtSetDevice first");
  return settle_name (initialiser, root.name, HCCL_E_PARA);
}

static HcclResult
init_at_root (uint32_t n_ranks, const HcclRootInfo *info, uint32_t rank,
              const HcclCommConfig *config, HcclComm *comm)
{
  g_auto (TuttiInitialiser) initialiser = { .device = tutti_acl_device_current (), .result = comm };

  TUTTI_TRY (plan_at_root (&initialiser, n_ranks, info, rank, config));
  return TUTTI_RESULT (tutti_group_initialise, &initialiser);
}

HcclResult
HcclCommInitRootInfo (uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank, HcclComm *comm)
{
  TUTTI_REQUIRE (rootInfo, HCCL_E_PTR);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  return init_at_root (nRanks, rootInfo, rank, NULL, comm);
}

HcclResult
HcclCommInitRootInfoConfig (uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank,
                            const HcclCommConfig *config, HcclComm *comm)
{
  TUTTI_REQUIRE (rootInfo, HCCL_E_PTR);
  TUTTI_REQUIRE (config, HCCL_E_PTR);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  return init_at_root (nRanks, rootInfo, rank, config, comm);
}

HcclResult
HcclCommInitAll (uint32_t ndev, int32_t *devices, HcclComm *comms)
{
  g_autoptr (GArray) initialisers = g_array_new (FALSE, TRUE, sizeof (TuttiInitialiser));
  TuttiCommConfig settings;
  HcclRootInfo info;

  TUTTI_REQUIRE (devices, HCCL_E_PTR);
  TUTTI_REQUIRE (comms, HCCL_E_PTR);
  TUTTI_REJECT_IF (ndev == 0 || ndev > (uint32_t) tutti_acl_device_count (), HCCL_E_PARA,
                   "ndev must be from 1 to the %d devices", tutti_acl_device_count ());
  g_autofree guint8 *seen = g_new0 (guint8, tutti_acl_device_count ());
  for (uint32_t i = 0; i < ndev; i++)
    TUTTI_REJECT_IF (tutti_acl_device_get (devices[i]) == NULL || seen[devices[i]]++, HCCL_E_PARA,
                     "device %d is unknown or given twice", devices[i]);

  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &settings, NULL));
  TUTTI_TRY (tutti_hccl_root_info (&info, TUTTI_ROOT_LOCAL));
  g_array_set_clear_func (initialisers, (GDestroyNotify) initialiser_clear);
  g_array_set_size (initialisers, ndev);
  for (uint32_t rank = 0; rank < ndev; rank++) {
    TuttiInitialiser *initialiser = &g_array_index (initialisers, TuttiInitialiser, rank);
    initialiser->device = tutti_acl_device_get (devices[rank]);
    initialiser->result = &comms[rank];
    TUTTI_TRY (plan_at_root (initialiser, ndev, &info, rank, NULL));
  }
  return TUTTI_RESULT (tutti_initialisers_run, initialisers);
}

static HcclResult
check_members (const TuttiCommunicator *parent, uint32_t size, const uint32_t *ranks, uint32_t own)
{
  g_autofree guint8 *seen = g_new0 (guint8, parent->size);

  if (size > (uint32_t) parent->size)
    return tutti_reject (HCCL_E_PARA, "rankNum is more than the parent's %d ranks", parent->size);
  for (uint32_t i = 0; i < size; i++)
    if (ranks[i] >= (uint32_t) parent->size || seen[ranks[i]]++)
      return tutti_reject (HCCL_E_PARA, "rankIds: %u is no rank of the parent, or is given twice",
                           ranks[i]);
  if (ranks[own] != (uint32_t) parent->rank)
    return tutti_reject (HCCL_E_PARA, "rankIds[subCommRankId] is %u, but the caller is rank %d",
                         ranks[own], parent->rank);
  return HCCL_SUCCESS;
}

HcclResult
HcclCreateSubCommConfig (HcclComm *comm, uint32_t rankNum, uint32_t *rankIds, uint64_t subCommId,
                         uint32_t subCommRankId, HcclCommConfig *config, HcclComm *subComm)
{
  TuttiCommConfig settings;

  if (rankIds == NULL && subCommId == NO_SUB_COMMUNICATOR)
    return HCCL_SUCCESS;
  TUTTI_REJECT_IF (rankIds == NULL || subCommId == NO_SUB_COMMUNICATOR, HCCL_E_PARA,
                   "a rank outside passes both NULL as rankIds and "
                   "0xFFFFFFFF as subCommId, and a member neither");
  TUTTI_REJECT_IF (subCommRankId >= rankNum, HCCL_E_PARA, "there is no rank %u of %u",
                   subCommRankId, rankNum);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  TUTTI_REQUIRE (config, HCCL_E_PTR);
  TUTTI_REQUIRE (subComm, HCCL_E_PTR);
  TuttiCommunicator *parent = TUTTI_REQUIRE_COMM (*comm);
  TUTTI_REJECT_IF (parent->is_sub, HCCL_E_PARA, "the parent is a sub-communicator itself");
  TUTTI_TRY (check_members (parent, rankNum, rankIds, subCommRankId));
  TUTTI_TRY (TUTTI_RESULT (tutti_hccl_config_read, &settings, config));
  if (*settings.name == '\0')
    g_snprintf (settings.name, sizeof settings.name, "%.100s_sub_%" G_GUINT64_FORMAT,
                parent->config.name, subCommId);

  GError *error = NULL;
  TuttiCommunicator *made = tutti_communicator_new (
      parent->session, &settings, (const int *) rankIds, (int) rankNum, subCommId, &error);
  if (made == NULL)
    return tutti_report (error);
  *subComm = made;
  return HCCL_SUCCESS;
}

HcclResult
HcclCommDestroy (HcclComm comm)
{
  return comm != NULL ? TUTTI_RESULT (tutti_group_destroy, __func__, comm) : HCCL_SUCCESS;
}
