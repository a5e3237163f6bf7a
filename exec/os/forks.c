#include "exec/os/forks.h"

#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static GArray *withheld; /* of int */

static void
lock (void)
{
  pthread_mutex_lock (&mutex);
}

static void
unlock (void)
{
  pthread_mutex_unlock (&mutex);
}

/* The numbers stay taken, since the child's copies of their owners may yet close them. */
static void
blank_all (void)
{
  const int blank = open ("/dev/null", O_RDONLY | O_CLOEXEC);

  if (blank >= 0) {
    for (guint i = 0; i < withheld->len; i++)
      dup3 (blank, g_array_index (withheld, int, i), O_CLOEXEC);
    close (blank);
  }
  unlock ();
}

static void
set_up (void)
{
  withheld = g_array_new (FALSE, FALSE, sizeof (int));
  pthread_atfork (lock, unlock, blank_all);
}

void
tutti_forks_withhold (int fd)
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once (&once, set_up);
  lock ();
  g_array_append_val (withheld, fd);
  unlock ();
}

void
tutti_forks_forget (int fd)
{
  lock ();
  for (guint i = 0; withheld != NULL && i < withheld->len; i++)
    if (g_array_index (withheld, int, i) == fd)
      g_array_remove_index_fast (withheld, i);
  unlock ();
}
