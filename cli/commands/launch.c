#include "base/core/error.h"
#include "base/core/settings.h"
#include "base/text/json.h"
#include "cli/commands/shared/commands.h"
#include "cli/launch/supervisor.h"
#include "cli/options/options.h"
#include "cli/options/values.h"
#include "exec/bootstrap/token.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

/* Longer than the 5 s within which a rank learns that another is lost. */
#define DEFAULT_GRACE 8
#define PORT_TRIES 100
#define LOOPBACK "127.0.0.1"

typedef struct {
  char **command;
  int n_ranks, per_node;
  int master_port, server_port;
  int reservation; /* keeps other jobs off the port after master_port */
  char *folder, *table_path, *failure_path;
} Job;

static void
remove_files (void *data)
{
  const Job *job = data;

  if (job->folder != NULL) {
    g_unlink (job->table_path);
    g_unlink (job->failure_path);
    g_rmdir (job->folder);
  }
}

static void
job_clear (Job *job)
{
  remove_files (job);
  g_free (job->folder);
  g_free (job->failure_path);
  g_free (job->table_path);
  tutti_close (&job->reservation);
}

/* Returns: a socket that holds @port, or any port for 0, without listening; or -1. */
static int
bind_loopback (int port)
{
  TuttiAddress address = tutti_address_loopback ();
  int fd = socket (AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

  tutti_address_set_port (&address, port);
  if (fd >= 0 && bind (fd, &address.any, address.length) != 0)
    tutti_close (&fd);
  return fd;
}

/* MASTER_PORT is left free for the program. Rank 0 can listen on the next in spite of the hold. */
static gboolean
find_ports (Job *job, GError **error)
{
  for (int i = 0; i < PORT_TRIES && (job->reservation = bind_loopback (0)) >= 0; i++) {
    const TuttiAddress held = tutti_socket_address (job->reservation);
    int trial = bind_loopback (tutti_address_port (&held) - 1);

    if (trial >= 0) {
      tutti_close (&trial);
      setsockopt (job->reservation, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof (int));
      job->server_port = tutti_address_port (&held);
      job->master_port = job->server_port - 1;
      return tutti_setting_int ("TUTTI_PORT", 1, G_MAXUINT16, &job->server_port, error);
    }
    tutti_close (&job->reservation);
  }
  return tutti_fail_errno (error, "find two free ports on " LOOPBACK);
}

static char *
node_name (const Job *job, int rank)
{
  return g_strdup_printf ("node%d", rank / job->per_node);
}

/* Version 1.0 of the table writes numbers as strings. */
static void
add_number (cJSON *object, const char *key, int number)
{
  g_autofree char *text = g_strdup_printf ("%d", number);

  cJSON_AddStringToObject (object, key, text);
}

static cJSON *
describe_server (const Job *job, int first_rank)
{
  g_autofree char *name = node_name (job, first_rank);
  cJSON *server = cJSON_CreateObject ();

  cJSON_AddStringToObject (server, "server_id", name);
  cJSON_AddStringToObject (server, "host_ip", LOOPBACK);

  cJSON *devices = cJSON_AddArrayToObject (server, "device");
  for (int rank = first_rank; rank < first_rank + job->per_node; rank++) {
    g_autofree char *address = g_strdup_printf ("127.0.%d.%d", rank / 250, rank % 250 + 1);
    cJSON *device = cJSON_CreateObject ();

    add_number (device, "rank_id", rank);
    add_number (device, "device_id", rank - first_rank);
    cJSON_AddStringToObject (device, "device_ip", address);
    if (rank == 0)
      add_number (device, "host_port", job->server_port);
    cJSON_AddItemToArray (devices, device);
  }
  return server;
}

static cJSON *
describe_job (const Job *job)
{
  cJSON *table = cJSON_CreateObject ();

  cJSON_AddStringToObject (table, "version", "1.0");
  cJSON_AddStringToObject (table, "status", "completed");
  add_number (table, "server_count", job->n_ranks / job->per_node);

  cJSON *servers = cJSON_AddArrayToObject (table, "server_list");
  for (int rank = 0; rank < job->n_ranks; rank += job->per_node)
    cJSON_AddItemToArray (servers, describe_server (job, rank));
  return table;
}

static gboolean
make_files (Job *job, GError **error)
{
  g_autoptr (cJSON) table = describe_job (job);
  g_autofree char *folder = g_dir_make_tmp ("tutti-launch-XXXXXX", error);

  if (folder == NULL)
    return FALSE;
  job->folder = g_canonicalize_filename (folder, NULL);
  job->table_path = g_build_filename (job->folder, "rank_table.json", NULL);
  job->failure_path = g_build_filename (job->folder, "failure", NULL);
  return tutti_json_save (table, job->table_path, error);
}

static gboolean
make_token (GError **error)
{
  if (tutti_setting ("TUTTI_TOKEN") != NULL)
    return TRUE;

  g_autofree char *token = tutti_token_draw (error);
  return token != NULL && g_setenv ("TUTTI_TOKEN", token, TRUE);
}

static void
export_number (const char *name, int number)
{
  g_autofree char *text = g_strdup_printf ("%d", number);

  g_setenv (name, text, TRUE);
}

static gboolean
become_rank (int rank, void *data, GError **error)
{
  const Job *job = data;
  g_autofree char *node = node_name (job, rank);

  export_number ("RANK", rank);
  export_number ("RANK_ID", rank);
  export_number ("WORLD_SIZE", job->n_ranks);
  export_number ("RANK_SIZE", job->n_ranks);
  export_number ("LOCAL_RANK", rank % job->per_node);
  export_number ("ASCEND_DEVICE_ID", rank % job->per_node);
  export_number ("LOCAL_WORLD_SIZE", job->per_node);
  export_number ("MASTER_PORT", job->master_port);
  g_setenv ("MASTER_ADDR", LOOPBACK, TRUE);
  g_setenv ("RANK_TABLE_FILE", job->table_path, TRUE);
  g_setenv ("TUTTI_FAILURE_FILE", job->failure_path, TRUE);
  g_setenv ("TUTTI_HOST_ID", node, TRUE);
  if (rank > 0)
    dup2 (open ("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  execvp (job->command[0], job->command);
  return tutti_refuse (error, "cannot run %s: %s", job->command[0], g_strerror (errno));
}

static gboolean
read_shape (Job *job, const char *ranks, const char *nodes, GError **error)
{
  int n_nodes = 1;

  if (ranks == NULL || job->command[0] == NULL)
    return tutti_refuse (error, "give the number of ranks and a program, as in "
                                "`tutti launch -n 4 -- ./program`");
  if (!tutti_option_int ("-n", ranks, 1, TUTTI_MAX_LOCAL_RANKS, &job->n_ranks, error) ||
      !tutti_option_int ("--nodes", nodes, 1, job->n_ranks, &n_nodes, error))
    return FALSE;
  job->per_node = job->n_ranks / n_nodes;
  return job->n_ranks % n_nodes == 0 ||
         tutti_refuse (error, "--nodes: %d ranks do not divide evenly among %d nodes", job->n_ranks,
                       n_nodes);
}

static gboolean
check_program (const char *name, GError **error)
{
  g_autofree char *path = g_find_program_in_path (name);

  return path != NULL ||
         tutti_refuse (error, "cannot run %s: it is no executable file%s", name,
                       strchr (name, '/') == NULL ? " on PATH; write ./ before a local one" : "");
}

static gboolean
run_launch (TuttiOptions *options, GError **error)
{
  Job job = { .command = options->arguments, .reservation = -1 };
  TuttiSupervisorRules rules = {
    .rank_main = become_rank, .data = &job, .grace = DEFAULT_GRACE, .clear_up = remove_files
  };
  if (!read_shape (&job, tutti_option_text (options, "ranks"), tutti_option_text (options, "nodes"),
                   error) ||
      !tutti_option_number ("--grace", tutti_option_text (options, "grace"), 0, 1e9, &rules.grace,
                            error) ||
      !check_program (job.command[0], error) || !make_token (error))
    return FALSE;
  rules.n_ranks = job.n_ranks;

  gboolean well = find_ports (&job, error) && make_files (&job, error);
  rules.failure_path = job.failure_path;
  well = well && tutti_supervisor_run (&rules, error);
  job_clear (&job);
  tutti_supervisor_release_signals ();
  return well;
}

const TuttiCommand tutti_launch_command = {
.name = "launch",
.brief = "start a program's ranks on this machine",
.arguments = "-- PROGRAM [ARGUMENT...]",
                             .summary = "Start a program's ranks on this machine.",
                             .groups = TUTTI_OPTIONS_ARGUMENTS,
.own = {
    { "ranks", "N", "How many ranks to start", 'n' },
    { "nodes", "Q", "Pretend that they are on Q hosts (default 1)", 0 },
    { "grace", "SECONDS", "How long the others may go on once a rank has failed (default " G_STRINGIFY (
          DEFAULT_GRACE) ")", 0 },
},
.run = run_launch,
};
