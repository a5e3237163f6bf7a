#include "exec/os/forks.h"

#include "exec/os/lock.h"

#include <fcntl.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *withheld; /* of descriptors */

/* The numbers stay taken, since the child's copies of their owners may yet close them. */
static void
blank_all (void)
{
  const int blank = withheld != NULL ? open ("/dev/null", O_RDONLY | O_CLOEXEC) : -1;

  if (blank >= 0) {
    for (const GSList *item = withheld; item != NULL; item = item->next)
      dup3 (blank, GPOINTER_TO_INT (item->data), O_CLOEXEC);
    close (blank);
  }
}

TUTTI_DEFINE_FORK_GUARD (&lock, blank_all)

void
tutti_forks_withhold (int fd)
{
  TUTTI_HOLD (&lock);
  withheld = g_slist_prepend (withheld, GINT_TO_POINTER (fd));
}

void
tutti_forks_forget (int fd)
{
  TUTTI_HOLD (&lock);
  withheld = g_slist_remove_all (withheld, GINT_TO_POINTER (fd));
}
