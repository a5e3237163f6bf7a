/* Locks are POSIX's, since ThreadSanitizer cannot see GLib's. */
#pragma once

#include <glib.h>
#include <pthread.h>

/* Holds @mutex to the end of the block. NOLINTBEGIN(bugprone-macro-parentheses) */
#define TUTTI_HOLD(mutex)                                                                          \
  G_GNUC_UNUSED __attribute__ ((cleanup (tutti_let_go))) pthread_mutex_t *held_ =                  \
      (pthread_mutex_lock (mutex), mutex)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void
tutti_let_go (pthread_mutex_t **mutex)
{
  pthread_mutex_unlock (*mutex);
}
