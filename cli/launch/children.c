#include "cli/launch/children.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t
parent_of (const char *process)
{
  g_autofree char *path = g_build_filename ("/proc", process, "stat", NULL);
  g_autofree char *text = NULL;

  if (!g_ascii_isdigit (*process) || !g_file_get_contents (path, &text, NULL, NULL))
    return 0;

  /* It reads "PID (NAME) STATE PARENT ...", and the name may hold anything. */
  const char *name_end = strrchr (text, ')');
  return name_end != NULL ? (pid_t) g_ascii_strtoll (name_end + strlen (") S"), NULL, 10) : 0;
}

GHashTable *
tutti_children_list (void)
{
  GHashTable *children = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  siginfo_t info;
  const char *name;

  if (waitid (P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
    return children;

  g_autoptr (GDir) processes = g_dir_open ("/proc", 0, NULL);
  while (processes != NULL && (name = g_dir_read_name (processes)) != NULL)
    if (parent_of (name) == getpid ())
      g_hash_table_add (children, g_strdup (name));
  return children;
}

gboolean
tutti_children_kill (GHashTable *spared)
{
  g_autoptr (GHashTable) children = tutti_children_list ();
  gboolean any = FALSE;
  GHashTableIter iterator;
  gpointer name;

  g_hash_table_iter_init (&iterator, children);
  while (g_hash_table_iter_next (&iterator, &name, NULL))
    if (!g_hash_table_contains (spared, name))
      any |= kill ((pid_t) g_ascii_strtoll (name, NULL, 10), SIGKILL) == 0;
  return any;
}
