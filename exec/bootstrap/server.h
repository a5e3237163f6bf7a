/* The bootstrap server is the one place that all ranks of a job connect to. It collects their cards
 * and hands them round, and from then on relays messages, such as that a rank is lost. It is a
 * thread, usually in rank 0's process, which sleeps until a message comes. */
#pragma once

#include <glib.h>

typedef struct TuttiBootstrapServer TuttiBootstrapServer;

/* Takes over @listen_fd, even on failure, and returns at once. The first rank to bring @token,
 * which may be NULL, sets the size of the job. If it @vacates, it stops listening before the job
 * starts, so that these ranks can meet at the same address for another job. */
TuttiBootstrapServer *tutti_bootstrap_server_new (int listen_fd, const char *token,
                                                  gboolean vacates, GError **error);

/* Ranks that remain go on working, but learn only of the loss of ranks that they talk to. After
 * a failed start it may take 3 s, in which ranks that come late are told why. */
void tutti_bootstrap_server_free (TuttiBootstrapServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiBootstrapServer, tutti_bootstrap_server_free)
