#include "exec/os/machine.h"

#include <glib.h>
#include <linux/capability.h>
#include <math.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_NODES 64

/* Returns: the number after @key, which starts a line or the file; else NAN. */
static double
read_number (const char *folder, const char *name, const char *key)
{
  g_autofree char *path = g_build_filename (folder, name, NULL);
  g_autofree char *text = NULL;

  if (!g_file_get_contents (path, &text, NULL, NULL))
    return NAN;

  const char *found = strstr (text, key);
  if (found == NULL)
    return NAN;

  char *end;
  const double value = g_ascii_strtod (found + strlen (key), &end);
  return end == found + strlen (key) || value < 0 ? NAN : value;
}

/* A limit of the control group in @folder, under either version's names; NAN for none. */
typedef double (*Limit) (const char *folder);

/* Cached files count as used, but give way. */
static double
memory_left (const char *folder)
{
  return fmin (read_number (folder, "memory.max", "") -
                   read_number (folder, "memory.stat", "anon ") -
                   fmax (read_number (folder, "memory.stat", "\nshmem "), 0),
               read_number (folder, "memory.limit_in_bytes", "") -
                   read_number (folder, "memory.stat", "\ntotal_rss ") -
                   fmax (read_number (folder, "memory.stat", "\ntotal_shmem "), 0));
}

static double
cpu_quota (const char *folder)
{
  return fmin (read_number (folder, "cpu.max", "") / read_number (folder, "cpu.max", " "),
               read_number (folder, "cpu.cfs_quota_us", "") /
                   read_number (folder, "cpu.cfs_period_us", ""));
}

static double
tightest_on_path (const char *mount, char *group, Limit limit)
{
  double min = INFINITY;

  for (char *slash = group + strlen (group); slash != NULL; slash = strrchr (group, '/')) {
    *slash = '\0';
    g_autofree char *folder = g_build_filename ("/sys/fs/cgroup", mount, group, NULL);
    min = fmin (min, limit (folder));
  }
  return min;
}

static double
tightest (const char *controller, Limit limit)
{
  g_autofree char *text = NULL;
  double min = INFINITY;

  if (!g_file_get_contents ("/proc/self/cgroup", &text, NULL, NULL))
    return min;

  g_auto (GStrv) lines = g_strsplit (text, "\n", 0);
  for (char **line = lines; *line != NULL; line++) {
    g_auto (GStrv) fields = g_strsplit (*line, ":", 3);
    if (g_strv_length (fields) == 3 && (*fields[1] == '\0' || strstr (fields[1], controller)))
      min = fmin (min, tightest_on_path (fields[1], fields[2], limit));
  }
  return min;
}

uint64_t
tutti_machine_free_memory (void)
{
  const double bytes = fmin (1024 * read_number ("/proc", "meminfo", "MemAvailable:"),
                             tightest ("memory", memory_left));

  return (uint64_t) CLAMP (bytes, 0, 0x1p62);
}

double
tutti_machine_cpu_quota (void)
{
  return tightest ("cpu", cpu_quota);
}

static gboolean
may_lock_any_amount (void)
{
  struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

  return syscall (SYS_capget, &header, sets) == 0 && (sets[0].effective >> CAP_IPC_LOCK & 1);
}

double
tutti_machine_lockable_memory (void)
{
  struct rlimit limit;

  if (getrlimit (RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
      may_lock_any_amount ())
    return INFINITY;
  return (double) limit.rlim_cur - 1024 * fmax (read_number ("/proc/self", "status", "VmPin:"), 0);
}

static gboolean
are_all_on_node (const cpu_set_t *cpus, const char *folder, int node)
{
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET (cpu, cpus))
      continue;
    g_autofree char *path = g_strdup_printf ("%s/cpu%d/node%d", folder, cpu, node);
    if (!g_file_test (path, G_FILE_TEST_EXISTS))
      return FALSE;
  }
  return TRUE;
}

int
tutti_machine_node_of (const cpu_set_t *cpus, const char *folder)
{
  for (int node = 0; node < MAX_NODES; node++)
    if (are_all_on_node (cpus, folder, node))
      return node;
  return TUTTI_ANY_NODE;
}
