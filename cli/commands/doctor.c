#include "base/core/settings.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/libraries.h"
#include "cli/options/options.h"
#include "cli/output/console.h"
#include "exec/gpu/runtime.h"
#include "exec/kernels/sets.h"
#include "sim/simgrid/solver.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <simgrid/forward.h>
#include <simgrid/version.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <tutti/gpu.h>
#include <unistd.h>

enum { TRIAL_BYTES = 1 << 20 };

static void G_GNUC_PRINTF (4, 5)
    add_finding (TuttiTable *table, const char *part, gboolean available, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *detail = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_table_add_row (table);
  tutti_table_text (table, "part", "part", part);
  tutti_table_flag (table, "available", "available", available);
  tutti_table_text (table, "detail", "detail", detail);
}

static void
examine_versions (TuttiTable *table)
{
  int major, minor, patch;

  sg_version_get (&major, &minor, &patch);
  add_finding (table, "versions", TRUE, "tutti %s, SimGrid %d.%d.%d, GLib %u.%u.%u, cJSON %s",
               TUTTI_VERSION, major, minor, patch, glib_major_version, glib_minor_version,
               glib_micro_version, cJSON_Version ());
}

static void
examine_processor (TuttiTable *table)
{
  const TuttiKernelSet *const *set = tutti_kernel_sets ();

  while (set[1] != NULL)
    set++;
  add_finding (table, "simulator", TRUE, "SimGrid, through %s",
               tutti_solver_has_direct_path () ? "its solver directly"
                                               : "its public interface, which is slower");
  add_finding (table, "reductions", TRUE, "%s kernels on %u processors", (*set)->name,
               g_get_num_processors ());
}

static void
examine_shared_memory (TuttiTable *table)
{
  const int fd = memfd_create ("tutti-doctor", MFD_CLOEXEC);
  const int failure = fd < 0 ? errno : posix_fallocate (fd, 0, TRIAL_BYTES);

  if (fd >= 0)
    close (fd);
  if (failure == 0)
    add_finding (table, "shm", TRUE, "anonymous shared memory, which needs no /dev/shm");
  else
    add_finding (table, "shm", FALSE, "cannot reserve shared memory: %s", g_strerror (failure));
}

static void
examine_tcp (TuttiTable *table)
{
  g_autoptr (GString) names = g_string_new (NULL);
  struct ifaddrs *all = NULL;

  if (getifaddrs (&all) != 0) {
    add_finding (table, "tcp", FALSE, "cannot list the interfaces: %s", g_strerror (errno));
    return;
  }
  for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
    char address[INET_ADDRSTRLEN];
    if (one->ifa_addr != NULL && one->ifa_addr->sa_family == AF_INET && one->ifa_flags & IFF_UP &&
        inet_ntop (AF_INET, &((const struct sockaddr_in *) one->ifa_addr)->sin_addr, address,
                   sizeof address) != NULL)
      g_string_append_printf (names, "%s%s %s", names->len > 0 ? ", " : "", one->ifa_name, address);
  }
  freeifaddrs (all);
  add_finding (table, "tcp", names->len > 0, "%s",
               names->len > 0 ? names->str : "no interface is up with an IPv4 address");
}

static gboolean
describe_ports (struct ibv_device *device, GString *text)
{
  struct ibv_context *context = ibv_open_device (device);
  struct ibv_device_attr attributes = { 0 };
  struct ibv_port_attr port;
  gboolean is_active = FALSE;

  if (context == NULL || ibv_query_device (context, &attributes) != 0)
    g_string_append_printf (text, "%s cannot be opened; ", ibv_get_device_name (device));
  for (int number = 1; number <= attributes.phys_port_cnt; number++) {
    if (ibv_query_port (context, number, &port) != 0)
      continue;
    is_active |= port.state == IBV_PORT_ACTIVE;
    g_string_append_printf (text, "%s:%d %s, %s; ", ibv_get_device_name (device), number,
                            port.link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand",
                            ibv_port_state_str (port.state));
  }
  if (context != NULL)
    ibv_close_device (context);
  return is_active;
}

static void
examine_verbs (TuttiTable *table)
{
  g_autoptr (GString) ports = g_string_new (NULL);
  struct rlimit locked = { RLIM_INFINITY, RLIM_INFINITY };
  gboolean is_active = FALSE;

  struct ibv_device **devices = ibv_get_device_list (NULL);
  if (devices == NULL) {
    add_finding (table, "verbs", FALSE, "the kernel offers no RDMA: %s", g_strerror (errno));
    return;
  }
  if (devices[0] == NULL)
    g_string_append (ports, "there is no RDMA device; ");
  for (int i = 0; devices[i] != NULL; i++)
    is_active |= describe_ports (devices[i], ports);
  ibv_free_device_list (devices);
  getrlimit (RLIMIT_MEMLOCK, &locked);
  add_finding (table, "verbs", is_active, "%slocked memory is %s", ports->str,
               locked.rlim_cur == RLIM_INFINITY ? "unlimited" : "limited (ulimit -l)");
}

static void
examine_gpus (TuttiTable *table)
{
  const char *library = tutti_gpu_library ();
  g_autoptr (GError) why_not = NULL;
  TuttiGpuRuntime runtime;
  int n_devices = 0;

  if (library == NULL) {
    add_finding (table, "vendor", FALSE, "%s", tutti_gpu_last_error ());
    add_finding (table, "gpus", FALSE, "not looked for without NCCL or RCCL");
    return;
  }

  const gboolean has[] = { tutti_gpu_has_all_reduce (), tutti_gpu_has_all_gather (),
                           tutti_gpu_has_broadcast () };
  add_finding (table, "vendor", has[0] && has[1] && has[2], "%s, version %d%s%s%s", library,
               tutti_gpu_version (), has[0] ? "" : ", without allreduce",
               has[1] ? "" : ", without allgather", has[2] ? "" : ", without broadcast");
  if (tutti_gpu_runtime_load (&runtime, &n_devices, &why_not))
    add_finding (table, "gpus", TRUE, "%d", n_devices);
  else
    add_finding (table, "gpus", FALSE, "%s", why_not->message);
}

static void
examine_own_library (TuttiTable *table, const char *part, const char *file)
{
  g_autofree char *command = g_file_read_link ("/proc/self/exe", NULL);
  g_autofree char *path = tutti_find_own_library (file);

  if (path != NULL)
    add_finding (table, part, TRUE, "%s", path);
  else
    add_finding (table, part, FALSE, "%s is not installed with %s", file, command);
}

/* Returns: (transfer full): the value in the environment, fit to be shown; or NULL. */
static char *
shown_value (const TuttiVariable *setting)
{
  const char *value = tutti_setting (setting->name);

  return value == NULL ? NULL : g_utf8_make_valid (setting->is_secret ? "(hidden)" : value, -1);
}

static void
print_settings (void)
{
  puts ("\nSettings, from the environment:");
  for (const TuttiVariable *setting = tutti_settings; setting->name != NULL; setting++) {
    g_autofree char *value = shown_value (setting);
    g_autoptr (GString) text = g_string_new (setting->name);

    if (value != NULL)
      g_string_append_printf (text, "=%s", value);
    if (setting->unit != NULL)
      g_string_append_printf (text, " [%s]", setting->unit);
    if (setting->fallback != NULL)
      g_string_append_printf (text, " (default: %s)", setting->fallback);
    tutti_print_wrapped (4, "%s", text->str);
    tutti_print_wrapped (4, "    %s", setting->help);
  }
}

static TuttiTable *
tabulate_settings (void)
{
  TuttiTable *table = tutti_table_new ("settings");

  for (const TuttiVariable *setting = tutti_settings; setting->name != NULL; setting++) {
    g_autofree char *value = shown_value (setting);
    tutti_table_add_row (table);
    tutti_table_text (table, "name", NULL, setting->name);
    tutti_table_text (table, "default", NULL, setting->fallback);
    tutti_table_text (table, "unit", NULL, setting->unit);
    tutti_table_text (table, "help", NULL, setting->help);
    tutti_table_text (table, "value", NULL, value);
  }
  return table;
}

static gboolean
run_doctor (TuttiOptions *options, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("results");
  g_autoptr (TuttiTable) settings = tabulate_settings ();

  examine_versions (table);
  examine_processor (table);
  examine_shared_memory (table);
  examine_tcp (table);
  examine_verbs (table);
  examine_gpus (table);
  examine_own_library (table, "preload", "libtutti-nccl.so");
  examine_own_library (table, "tuner", "libnccl-tuner-tutti.so");
  if (options->format == TUTTI_FORMAT_JSON)
    return tutti_tables_print_json ((TuttiTable *[]){ table, settings, NULL }, error);
  if (!tutti_table_print (table, options->format, error))
    return FALSE;
  if (options->format == TUTTI_FORMAT_TABLE)
    print_settings ();
  return tutti_console_flush (error);
}

const TuttiCommand tutti_doctor_command = {
  .name = "doctor",
  .brief = "show this machine's transports, libraries and settings",
  .summary = "Show this machine's transports, devices and libraries, and all settings.",
  .groups = TUTTI_OPTIONS_FORMAT,
  .run = run_doctor,
};
