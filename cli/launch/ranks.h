/* How the commands that execute for real come by their ranks. */
#pragma once

#include "exec/runtime/core/peers.h"
#include "topologies/cluster/nodes.h"

#define TUTTI_DEFAULT_TIMEOUT 120

#define TUTTI_TRANSPORT_OPTION                                                                     \
  {                                                                                                \
    "transport", "NAME", "auto (default), shm, tcp or verbs; in run, also vendor", 0               \
  }
#define TUTTI_TIMEOUT_OPTION                                                                       \
  {                                                                                                \
    "timeout", "SECONDS",                                                                          \
        "Give up on a rank after this long (default: " G_STRINGIFY (TUTTI_DEFAULT_TIMEOUT) ")", 0  \
  }

typedef struct {
  const TuttiTransport *transport; /* NULL is auto */
  double timeout;
} TuttiRankSettings;

/* From the texts of those two options, which may be NULL. */
gboolean tutti_ranks_read_settings (const char *transport, const char *timeout,
                                    TuttiRankSettings *settings, GError **error);

typedef gboolean (*TuttiEngineMain) (TuttiEngine *engine, void *data, GError **error);

/* Refuses more ranks than tutti_ranks_start() may be given. */
gboolean tutti_ranks_check_count (int n_ranks, GError **error);

/* Runs @engine_main in a child process for each device of @cluster, whose nodes become hosts. */
gboolean tutti_ranks_start (const TuttiCluster *cluster, const TuttiRankSettings *settings,
                            TuttiEngineMain engine_main, void *data, GError **error);

/* Runs it here, as one of a launcher's ranks, which must all give the same short @terms. */
gboolean tutti_ranks_join (const char *terms, const TuttiRankSettings *settings,
                           TuttiEngineMain engine_main, void *data, GError **error);
