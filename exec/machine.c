#include "exec/machine.h"

#include <glib.h>
#include <math.h>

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
  double least = INFINITY;

  for (char *slash = group + strlen (group); slash != NULL; slash = strrchr (group, '/')) {
    *slash = '\0';
    g_autofree char *folder = g_build_filename ("/sys/fs/cgroup", mount, group, NULL);
    least = fmin (least, limit (folder));
  }
  return least;
}

static double
tightest (const char *controller, Limit limit)
{
  g_autofree char *text = NULL;
  double least = INFINITY;

  if (!g_file_get_contents ("/proc/self/cgroup", &text, NULL, NULL))
    return least;

  g_auto (GStrv) lines = g_strsplit (text, "\n", 0);
  for (char **line = lines; *line != NULL; line++) {
    g_auto (GStrv) fields = g_strsplit (*line, ":", 3);
    if (g_strv_length (fields) == 3 && (*fields[1] == '\0' || strstr (fields[1], controller)))
      least = fmin (least, tightest_on_path (fields[1], fields[2], limit));
  }
  return least;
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
