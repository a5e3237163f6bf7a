#include "base/core/settings.h"

#include "base/core/error.h"

#define CHECKED_ONLY "Is checked as on Ascend hardware, and has no effect."

const TuttiVariable tutti_settings[] = {
  /* tutti's own. */
  { "TUTTI_LOG", "0",
    .help = "Logs each call with its algorithm and hashes, and details of the transports." },
  { "TUTTI_PLAN", NULL, "path",
    .help =
        "The plan that the libraries follow. A call that it does not cover uses auto, or NCCL." },
  { "TUTTI_CLUSTER", "the hosts, at assumed rates", "preset or path",
    .help = "Without a plan, the cluster for which auto chooses." },
  { "TUTTI_PLUGINS", NULL, "paths, with colons", .help = "The plug-ins that a plan may load." },
  { "TUTTI_RECORD", NULL, "folder",
    .help = "Where libhccl and libtutti-nccl record each rank's calls for `tutti replay`." },
  { "TUTTI_TOKEN", "made from ~/.tutti/secret", NULL,
    "The secret that all ranks of a job share. With none, any rank may join.", TRUE },
  { "TUTTI_PORT", "MASTER_PORT + 1, or one from the job's id", "port",
    .help = "Where rank 0 listens for the other ranks." },
  { "TUTTI_HOST_ID", "the kernel and network namespace",
    .help = "Ranks with the same value share memory." },
  { "TUTTI_FAILURE_FILE", NULL, "path",
    .help = "Set by `tutti launch`, which names there the first rank that fails." },
  { "TUTTI_RDMA_NICS", "the nearest NICs", "list",
    .help = "Each rank's RDMA NICs, as in a,b;c,d. With none, RDMA is off." },
  { "TUTTI_STANDBY_NICS", NULL, "list",
    .help = "Each rank's standby NICs, in the same form as TUTTI_RDMA_NICS." },
  { "TUTTI_RDMA_PKEY", "the first with full membership",
    .help = "The InfiniBand partition, such as 0x8001." },
  { "TUTTI_NCCL_LIBRARY", "searched for", "path", .help = "The NCCL or RCCL library to load." },
  { "TUTTI_NCCL_TIMEOUT", "120", "s",
    .help = "How long libtutti-nccl waits for a new communicator's ranks to compare their plans." },
  { "TUTTI_GPU_RUNTIME", "searched for", "path",
    .help = "The CUDA or HIP run-time library to load." },
  { "TUTTI_GPU_COMPILER", "searched for", "path", .help = "The NVRTC or hipRTC library to load." },

  /* The Python packages read these two. */
  { "TUTTI_BINARY", "searched for", "path",
    .help = "A tutti command, whose libtutti the Python package tutti then uses." },
  { "TUTTI_LIBRARY_DIR", "searched for", "folder",
    .help = "Where the Python packages find libtutti and libhccl." },

  /* HCCL's and ACL's. */
  { "HCCL_ALGO", "the plan, or auto",
    .help = "The algorithm for each operator, as in allreduce=level0:NA;level1:NHR." },
  { "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO", "the algorithm's", "0 to 1",
    .help = "The split of the parallel executor." },
  { "HCCL_BUFFSIZE", "the plan's, or 200", "MiB",
    .help = "The most scratch memory that a communicator uses." },
  { "HCCL_DETERMINISTIC", "false",
    .help = "Results always repeat. With strict, reductions also follow rank order." },
  { "HCCL_CONNECT_TIMEOUT", "120", "s",
    .help = "How long all ranks may take to join, from 120 to 7200." },
  { "HCCL_EXEC_TIMEOUT", "1836", "s", .help = "How long a call may stand still. 0 is no limit." },
  { "HCCL_ENTRY_LOG_ENABLE", "0", .help = "With 1, libhccl logs each call as with TUTTI_LOG." },
  { "HCCL_IF_IP", NULL, "address",
    .help = "This host's address for TCP. It wins over HCCL_SOCKET_IFNAME." },
  { "HCCL_SOCKET_IFNAME", NULL, "list",
    .help = "Prefixes of the interfaces for TCP. A leading = means whole names, and ^ excludes." },
  { "HCCL_SOCKET_FAMILY", "AF_INET",
    .help = "The preferred family of addresses: AF_INET or AF_INET6." },
  { "HCCL_IF_BASE_PORT", NULL, "port",
    .help = "The first of 32 ports on which the bootstrap server may listen." },
  { "HCCL_HOST_SOCKET_PORT_RANGE", NULL, "ports",
    .help = "Ports for the bootstrap server, as in 60000-60050,61000, or auto." },
  { "HCCL_WHITELIST_DISABLE", "1",
    .help = "With 0, a job fails unless HCCL_WHITELIST_FILE lists every rank's address." },
  { "HCCL_WHITELIST_FILE", NULL, "path",
    .help = "A JSON file whose host_ip lists the addresses that may take part." },
  { "HCCL_INTRA_ROCE_ENABLE", "0",
    .help = "With 1, the ranks of one host use the network in place of shared memory." },
  { "HCCL_INTRA_PCIE_ENABLE",
    .help = "Has no effect, but must not be 1 together with HCCL_INTRA_ROCE_ENABLE." },
  { "HCCL_RDMA_TC", "by the card", "0 to 255",
    .help = "The RDMA traffic class: four times the DSCP, plus the ECN bits." },
  { "HCCL_RDMA_SL", "by the card", "0 to 15", .help = "The RDMA service level. RoCE has 0 to 7." },
  { "HCCL_RDMA_TIMEOUT", "20", "0 to 31",
    .help = "A NIC sends again after 4.096 us times 2 to this power. 0 is never." },
  { "HCCL_RDMA_RETRY_CNT", "7", "1 to 7", .help = "How often a NIC sends again." },
  { "HCCL_RDMA_QPS_PER_CONNECTION", .help = CHECKED_ONLY },
  { "HCCL_MULTI_QP_THRESHOLD", .help = CHECKED_ONLY },
  { "HCCL_RDMA_PCIE_DIRECT_POST_NOSTRICT", .help = CHECKED_ONLY },
  { "HCCL_NPU_SOCKET_PORT_RANGE", .help = CHECKED_ONLY },
  { "HCCL_INTER_HCCS_DISABLE", .help = CHECKED_ONLY },
  { "HCCL_LOGIC_SUPERPOD_ID", .help = CHECKED_ONLY },
  { "HCCL_OP_RETRY_ENABLE", .help = CHECKED_ONLY },
  { "HCCL_OP_RETRY_PARAMS", .help = CHECKED_ONLY },
  { "ASCEND_RT_VISIBLE_DEVICES", "8, or one for each local rank", "list",
    .help = "The physical ids of the devices, in rising order." },
  { "RANK_TABLE_FILE", NULL, "path",
    .help = "The rank table by which tutti_job_join() finds the job." },
  { "RANK_ID", "the launcher's rank", .help = "This process's rank in that table." },

  /* The launchers'. */
  { "RANK", .help = "This process's rank, from torchrun, `tutti launch` or a script." },
  { "WORLD_SIZE", NULL, "ranks", .help = "The size of the job that RANK belongs to." },
  { "LOCAL_WORLD_SIZE", NULL, "ranks", .help = "How many of those ranks are on this machine." },
  { "MASTER_ADDR", NULL, "host", .help = "The host of rank 0." },
  { "MASTER_PORT", NULL, "port", .help = "The framework's port. Rank 0 listens on the next one." },
  { "TORCHELASTIC_RUN_ID", .help = "torchrun's id of the job." },
  { "OMPI_COMM_WORLD_RANK", .help = "This process's rank, from Open MPI." },
  { "OMPI_COMM_WORLD_SIZE", NULL, "ranks", .help = "The size of Open MPI's job." },
  { "OMPI_COMM_WORLD_LOCAL_SIZE", NULL, "ranks",
    .help = "How many of Open MPI's ranks are on this machine." },
  { "PMIX_NAMESPACE", .help = "Open MPI's id of the job." },
  { "OMPI_MCA_ess_base_jobid", .help = "The id of the job in older versions of Open MPI." },
  { "PMI_RANK", .help = "This process's rank, from MPICH." },
  { "PMI_SIZE", NULL, "ranks", .help = "The size of MPICH's job." },
  { "MPI_LOCALNRANKS", NULL, "ranks", .help = "How many of MPICH's ranks are on this machine." },
  { "SLURM_PROCID", .help = "This process's rank, from srun." },
  { "SLURM_STEP_NUM_TASKS", NULL, "ranks", .help = "The size of srun's job." },
  { "SLURM_STEP_NUM_NODES", NULL, "nodes", .help = "How many machines srun's job has." },
  { "SLURM_STEP_NODELIST", NULL, "host list", .help = "Those machines. The first has rank 0." },
  { "SLURM_NTASKS_PER_NODE", NULL, "ranks",
    .help = "How many of Slurm's ranks are on this machine." },
  { "SLURM_JOB_ID", .help = "Slurm's id of the job." },
  { "SLURM_STEP_ID", .help = "Slurm's id of the step within that job." },
  { "SLURM_ARRAY_TASK_ID", .help = "Which part of a sweep this task of a job array runs." },
  { "SLURM_ARRAY_TASK_MIN", "0", .help = "The first task of the job array." },
  { "SLURM_ARRAY_TASK_MAX", .help = "The last task of the job array." },
  { "SLURM_ARRAY_TASK_STEP", "1", .help = "The distance between the tasks of the job array." },
  { "SLURM_ARRAY_TASK_COUNT", "1", "tasks",
    .help = "Into how many parts the job array divides a sweep." },
  { "SLURM_CPUS_PER_TASK", NULL, "cores", .help = "The most workers that a sweep starts." },
  { "SLURM_CPUS_ON_NODE", "all cores", "cores",
    .help = "The most workers of a sweep that has one rank and no SLURM_CPUS_PER_TASK." },

  /* The system's. GLib reads the last two. */
  { "NCCL_TUNER_PLUGIN", "tutti's, if the plan needs it", "path",
    .help =
        "NCCL's tuner plug-in. If it is another, `tutti validate` cannot time forced choices." },
  { "NCCL_HOSTID", "TUTTI_HOST_ID",
    .help = "Under libtutti-nccl, ranks with the same value are on one node." },
  { "CUDA_HOME", "/usr/local/cuda", "folder",
    .help = "Where NCCL and CUDA are looked for after the loader's path." },
  { "ROCM_PATH", "/opt/rocm", "folder",
    .help = "Where RCCL and HIP are looked for after the loader's path." },
  { "HOME", NULL, "folder", .help = "Holds .tutti/secret." },
  { "TMPDIR", "/tmp", "folder", .help = "Holds temporary files." },
  { NULL },
};

const char *
tutti_setting (const char *name)
{
  const TuttiVariable *setting = tutti_settings;

  if (name == NULL)
    return NULL;
  while (setting->name != NULL && !g_str_equal (setting->name, name))
    setting++;
  g_return_val_if_fail (setting->name != NULL, NULL);

  const char *value = g_getenv (name);
  return value != NULL && *value != '\0' ? value : NULL;
}

gboolean
tutti_setting_refuse (const char *name, const char *expected, GError **error)
{
  return tutti_refuse (error, "%s is \"%.64s\", but must be %s", name, tutti_setting (name),
                       expected);
}

gboolean
tutti_setting_int (const char *name, int min, int max, int *value, GError **error)
{
  g_autofree char *text = g_strdup (tutti_setting (name));
  gint64 number = *value;

  if (text != NULL && *g_strstrip (text) != '\0' &&
      !g_ascii_string_to_signed (text, 10, min, max, &number, NULL)) {
    g_autofree char *expected = g_strdup_printf ("a whole number from %d to %d", min, max);
    return tutti_setting_refuse (name, expected, error);
  }
  *value = (int) number;
  return TRUE;
}
