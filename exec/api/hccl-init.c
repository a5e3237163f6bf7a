/* HCCL's ways to make and destroy a communicator. */
#include "exec/api/group.h"

#define NO_SUB_COMMUNICATOR 0xFFFFFFFFU

HcclResult
tutti_initialiser_run (TuttiInitialiser *initialiser)
{
  const int n_ranks = initialiser->bootstrap.rendezvous.n_ranks;
  GError *error = NULL;
  g_autoptr (TuttiSession) session = tutti_session_new (
      initialiser->device, &initialiser->bootstrap, &initialiser->settings, &error);

  tutti_bootstrap_clear (&initialiser->bootstrap);
  if (session == NULL)
    return tutti_report (error);
  return tutti_communicator_new (session, &initialiser->settings, NULL, n_ranks, 0,
                                 initialiser->result);
}

typedef struct {
  TuttiInitialiser *initialiser;
  pthread_t thread;
  gboolean has_started;
  HcclResult result;
  char *message;
} Helper;

static void *
help (void *data)
{
  Helper *helper = data;

  helper->result = tutti_initialiser_run (helper->initialiser);
  helper->message = g_strdup (aclGetRecentErrMsg ());
  return NULL;
}

HcclResult
tutti_initialisers_run (GArray *initialisers)
{
  g_autofree Helper *helpers = g_new0 (Helper, initialisers->len);
  HcclResult first = HCCL_SUCCESS;

  for (guint i = 0; i < initialisers->len; i++) {
    helpers[i].initialiser = &g_array_index (initialisers, TuttiInitialiser, i);
    helpers[i].has_started = pthread_create (&helpers[i].thread, NULL, help, &helpers[i]) == 0;
  }
  for (guint i = 0; i < initialisers->len; i++) {
    if (helpers[i].has_started)
      pthread_join (helpers[i].thread, NULL);
    else
      helpers[i].result = HCCL_E_SYSCALL;
    if (first == HCCL_SUCCESS && helpers[i].result != HCCL_SUCCESS)
      first = tutti_reject (helpers[i].result, "a rank could not be initialised: %s",
                            helpers[i].message != NULL ? helpers[i].message : "no thread for it");
    g_free (helpers[i].message);
  }
  for (guint i = 0; first != HCCL_SUCCESS && i < initialisers->len; i++) {
    tutti_bootstrap_clear (&helpers[i].initialiser->bootstrap);
    if (helpers[i].result == HCCL_SUCCESS)
      tutti_communicator_destroy (g_steal_pointer (helpers[i].initialiser->result));
  }
  return first;
}

static HcclResult
read_settings (TuttiSettings *settings, const HcclCommConfig *config)
{
  GError *error = NULL;

  return tutti_settings_read (settings, config, &error) ? HCCL_SUCCESS : tutti_report (error);
}

/* Before anyone waits for this rank. Gives @refusal if the name is taken. */
static HcclResult
settle_name (TuttiInitialiser *initialiser, HcclResult refusal)
{
  char *name = initialiser->settings.name;

  if (*name == '\0')
    g_strlcpy (name, initialiser->bootstrap.name, sizeof initialiser->settings.name);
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
  g_auto (TuttiInitialiser) initialiser = { .device = tutti_device_current (), .result = comm };

  TUTTI_TRY (read_settings (&initialiser.settings, config));
  TUTTI_TRY (tutti_bootstrap_by_table (&initialiser.bootstrap, path, rank, initialiser.device));
  TUTTI_TRY (settle_name (&initialiser, config != NULL ? HCCL_E_PARA : HCCL_E_UNAVAIL));
  return tutti_group_initialise (&initialiser);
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
HcclGetRootInfo (HcclRootInfo *rootInfo)
{
  TuttiSettings settings;

  TUTTI_REQUIRE (rootInfo, HCCL_E_PTR);
  TUTTI_TRY (read_settings (&settings, NULL));
  return tutti_root_info_make (rootInfo, TUTTI_ROOT_SECRET);
}

static HcclResult
plan_at_root (TuttiInitialiser *initialiser, uint32_t n_ranks, const HcclRootInfo *info,
              uint32_t rank, const HcclCommConfig *config)
{
  if (rank >= n_ranks || n_ranks > TUTTI_MAX_RANKS)
    return tutti_reject (HCCL_E_PARA, "there is no rank %u of %u; a job has 1 to %d ranks", rank,
                         n_ranks, TUTTI_MAX_RANKS);
  TUTTI_TRY (read_settings (&initialiser->settings, config));
  TUTTI_TRY (tutti_bootstrap_at_root (&initialiser->bootstrap, info, n_ranks, rank));
  if (initialiser->device == NULL)
    return tutti_reject (HCCL_E_RUNTIME, "this thread has no device; call aclrtSetDevice first");
  return settle_name (initialiser, HCCL_E_PARA);
}

static HcclResult
init_at_root (uint32_t n_ranks, const HcclRootInfo *info, uint32_t rank,
              const HcclCommConfig *config, HcclComm *comm)
{
  g_auto (TuttiInitialiser) initialiser = { .device = tutti_device_current (), .result = comm };

  TUTTI_TRY (plan_at_root (&initialiser, n_ranks, info, rank, config));
  return tutti_group_initialise (&initialiser);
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

static HcclResult
check_devices (uint32_t n_devices, const int32_t *devices)
{
  if (n_devices == 0 || n_devices > (uint32_t) tutti_device_count ())
    return tutti_reject (HCCL_E_PARA, "HcclCommInitAll: ndev must be from 1 to the %d devices",
                         tutti_device_count ());
  for (uint32_t i = 0; i < n_devices; i++) {
    uint32_t first = 0;
    while (devices[first] != devices[i])
      first++;
    if (first < i || tutti_device_get (devices[i]) == NULL)
      return tutti_reject (HCCL_E_PARA, "HcclCommInitAll: device %d is unknown or given twice",
                           devices[i]);
  }
  return HCCL_SUCCESS;
}

HcclResult
HcclCommInitAll (uint32_t ndev, int32_t *devices, HcclComm *comms)
{
  g_autoptr (GArray) initialisers = g_array_new (FALSE, TRUE, sizeof (TuttiInitialiser));
  TuttiSettings settings;
  HcclRootInfo info;

  TUTTI_REQUIRE (devices, HCCL_E_PTR);
  TUTTI_REQUIRE (comms, HCCL_E_PTR);
  TUTTI_TRY (check_devices (ndev, devices));
  TUTTI_TRY (read_settings (&settings, NULL));
  TUTTI_TRY (tutti_root_info_make (&info, TUTTI_ROOT_LOCAL));
  g_array_set_clear_func (initialisers, (GDestroyNotify) initialiser_clear);
  g_array_set_size (initialisers, ndev);
  for (uint32_t rank = 0; rank < ndev; rank++) {
    TuttiInitialiser *initialiser = &g_array_index (initialisers, TuttiInitialiser, rank);
    initialiser->device = tutti_device_get (devices[rank]);
    initialiser->result = &comms[rank];
    TUTTI_TRY (plan_at_root (initialiser, ndev, &info, rank, NULL));
  }
  return tutti_initialisers_run (initialisers);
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
  TuttiCommunicator *parent;
  TuttiSettings settings;

  if (rankIds == NULL && subCommId == NO_SUB_COMMUNICATOR)
    return HCCL_SUCCESS;
  if (rankIds == NULL || subCommId == NO_SUB_COMMUNICATOR)
    return tutti_reject (HCCL_E_PARA,
                         "%s: a rank outside passes both NULL as rankIds and "
                         "0xFFFFFFFF as subCommId, and a member neither",
                         __func__);
  if (subCommRankId >= rankNum)
    return tutti_reject (HCCL_E_PARA, "%s: there is no rank %u of %u", __func__, subCommRankId,
                         rankNum);
  TUTTI_REQUIRE (comm, HCCL_E_PTR);
  TUTTI_REQUIRE (config, HCCL_E_PTR);
  TUTTI_REQUIRE (subComm, HCCL_E_PTR);
  TUTTI_TRY (tutti_communicator_get (__func__, *comm, &parent));
  if (parent->is_sub)
    return tutti_reject (HCCL_E_PARA, "%s: the parent is a sub-communicator itself", __func__);
  TUTTI_TRY (check_members (parent, rankNum, rankIds, subCommRankId));
  TUTTI_TRY (read_settings (&settings, config));
  if (*settings.name == '\0')
    g_snprintf (settings.name, sizeof settings.name, "%.100s_sub_%" G_GUINT64_FORMAT,
                parent->settings.name, subCommId);
  return tutti_communicator_new (parent->session, &settings, (const int *) rankIds, (int) rankNum,
                                 subCommId, subComm);
}

HcclResult
HcclCommDestroy (HcclComm comm)
{
  return comm != NULL ? tutti_group_destroy (comm) : HCCL_SUCCESS;
}
