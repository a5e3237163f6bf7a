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

/* Keeps other threads out of @mutex while the process forks, so that the child finds it free. The
 * child first calls @in_child, which puts right what the mutex guards. */
#define TUTTI_DEFINE_FORK_GUARD(mutex, in_child)                                                   \
  static void before_fork (void)                                                                   \
  {                                                                                                \
    pthread_mutex_lock (mutex);                                                                    \
  }                                                                                                \
  static void after_fork (void)                                                                    \
  {                                                                                                \
    pthread_mutex_unlock (mutex);                                                                  \
  }                                                                                                \
  static void after_fork_in_child (void)                                                           \
  {                                                                                                \
    in_child ();                                                                                   \
    after_fork ();                                                                                 \
  }                                                                                                \
  __attribute__ ((constructor)) static void guard_forks (void)                                     \
  {                                                                                                \
    pthread_atfork (before_fork, after_fork, after_fork_in_child);                                 \
  }
