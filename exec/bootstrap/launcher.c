#include "exec/bootstrap/launcher.h"

#include "base/core/error.h"
#include "base/core/settings.h"
#include "topologies/import/hostlist.h"

#include <unistd.h>

/* The names of a launcher's variables; NULL where it has none. */
typedef struct {
  const char *rank, *size;
  const char *mark; /* tells it from another launcher that sets those two as well */
  const char *local_size, *n_machines, *machines;
  const char *job[2];
} Launcher;

/* A launcher that another one starts comes before it. A batch script has Slurm's rank variables,
 * but not those of a step. */
static const Launcher launchers[] = {
  { "RANK", "WORLD_SIZE", .local_size = "LOCAL_WORLD_SIZE", .job = { "TORCHELASTIC_RUN_ID" } },
  { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
    .job = { "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid" } },
  { "PMI_RANK", "PMI_SIZE", .mark = "MPI_LOCALNRANKS", .local_size = "MPI_LOCALNRANKS" },
  { "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .n_machines = "SLURM_STEP_NUM_NODES",
    .machines = "SLURM_STEP_NODELIST", .job = { "SLURM_JOB_ID", "SLURM_STEP_ID" } },
};

static const Launcher *
find_launcher (void)
{
  for (const Launcher *launcher = launchers; launcher < launchers + G_N_ELEMENTS (launchers);
       launcher++)
    if (tutti_setting (launcher->rank) != NULL && tutti_setting (launcher->size) != NULL &&
        (launcher->mark == NULL || tutti_setting (launcher->mark) != NULL))
      return launcher;
  return NULL;
}

gboolean
tutti_is_launched (void)
{
  return find_launcher () != NULL;
}

/* Returns: text that only the ranks of this job share, or NULL. */
static const char *
job_identity (const Launcher *launcher)
{
  g_autoptr (GString) identity = g_string_new (NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (launcher->job); i++)
    if (tutti_setting (launcher->job[i]) != NULL)
      g_string_append_printf (identity, "%s/", tutti_setting (launcher->job[i]));
  return identity->len > 0 ? g_intern_string (identity->str) : NULL;
}

static gboolean
find_port (const Launcher *launcher, gboolean one_machine, int *port, GError **error)
{
  const char *identity = job_identity (launcher);

  if (tutti_setting ("TUTTI_PORT") != NULL)
    return tutti_setting_int ("TUTTI_PORT", 1, G_MAXUINT16, port, error);
  if (tutti_setting ("MASTER_PORT") != NULL) {
    if (!tutti_setting_int ("MASTER_PORT", 1, G_MAXUINT16 - 1, port, error))
      return FALSE;
    ++*port;
  } else if (identity != NULL) {
    *port = TUTTI_PORT_FROM (g_str_hash (identity));
  } else if (one_machine && launcher->mark != NULL) {
    *port = TUTTI_PORT_FROM (getppid ()); /* MPICH's ranks on a machine have one parent */
  } else {
    return tutti_refuse (error, "%s and %s are set, but MASTER_PORT is not", launcher->rank,
                         launcher->size);
  }
  return TRUE;
}

static gboolean
counts_one_machine (const Launcher *launcher)
{
  return g_strcmp0 (tutti_setting (launcher->local_size), tutti_setting (launcher->size)) == 0 ||
         g_strcmp0 (tutti_setting (launcher->n_machines), "1") == 0;
}

/* A machine's own name does not count: it often resolves to loopback there. */
static gboolean
names_loopback (const char *host)
{
  TuttiAddress address;

  if (host == NULL || g_ascii_strcasecmp (host, "localhost") == 0)
    return host != NULL;
  return g_hostname_is_ip_address (host) && tutti_address_resolve (host, 0, &address, NULL) &&
         tutti_address_is_loopback (&address);
}

gboolean
tutti_launch_is_on_one_machine (void)
{
  const Launcher *launcher = find_launcher ();

  return launcher != NULL &&
         (counts_one_machine (launcher) || names_loopback (tutti_setting ("MASTER_ADDR")));
}

/* Returns: (transfer full): the host of rank 0. */
static char *
find_root (const Launcher *launcher, GError **error)
{
  const char *given = tutti_setting ("MASTER_ADDR");

  if (counts_one_machine (launcher) && !names_loopback (given))
    return g_strdup ("127.0.0.1");
  if (given != NULL)
    return g_strdup (given);
  if (tutti_setting (launcher->machines) != NULL)
    return tutti_hostlist_first (tutti_setting (launcher->machines), error);
  return tutti_refuse_null (
      error, "%s and %s are set, but MASTER_ADDR is not; set it to the host of rank 0",
      launcher->rank, launcher->size);
}

gboolean
tutti_launch_rank (int *rank, int *n_ranks, GError **error)
{
  const Launcher *launcher = find_launcher ();

  *rank = 0;
  *n_ranks = 1;
  return launcher == NULL ||
         (tutti_setting_int (launcher->size, 1, TUTTI_MAX_RANKS, n_ranks, error) &&
          tutti_setting_int (launcher->rank, 0, *n_ranks - 1, rank, error));
}

gboolean
tutti_launch_read (TuttiLaunch *launch, GError **error)
{
  const Launcher *launcher = find_launcher ();
  TuttiRendezvous *rendezvous = &launch->rendezvous;

  *launch = (TuttiLaunch){ 0 };
  if (launcher == NULL)
    return tutti_refuse (error, "no launcher started this process; set RANK, WORLD_SIZE, "
                                "MASTER_ADDR and MASTER_PORT, or use mpirun or srun");
  launch->job = job_identity (launcher);
  if (!tutti_launch_rank (&rendezvous->rank, &rendezvous->n_ranks, error))
    return FALSE;

  g_autofree char *root = find_root (launcher, error);
  int port = 0;
  rendezvous->one_machine = names_loopback (root);
  return root != NULL && find_port (launcher, counts_one_machine (launcher), &port, error) &&
         tutti_address_resolve (root, port, &rendezvous->server, error);
}

gboolean
tutti_launch_check (int n_ranks, GError **error)
{
  const char *path = tutti_setting ("TUTTI_FAILURE_FILE"), *size = tutti_setting ("WORLD_SIZE");
  g_autofree char *failure = NULL;

  if (path == NULL || size == NULL || g_ascii_strtoll (size, NULL, 10) != n_ranks ||
      !g_file_get_contents (path, &failure, NULL, NULL))
    return TRUE;
  return tutti_fail (error, TUTTI_ERROR_LOST, "the job cannot start: %.200s", failure);
}
