/* What a communicator's config and the environment ask for, checked. The config wins. */
#pragma once

#include "exec/api/algo-setting.h"
#include "hccl/hccl_types.h"

#define TUTTI_NOT_SET (-1)
#define TUTTI_STRICT 2

typedef struct {
  char name[COMM_NAME_MAX_LENGTH], label[UDI_MAX_LENGTH], scratch_name[BUFFER_NAME_MAX_LENGTH];
  uint64_t buffer_bytes; /* 0 if not set */
  int deterministic;     /* a level, or TUTTI_NOT_SET */
  TuttiAlgoSetting algos[TUTTI_N_OPERATORS];
  guint algo_digest;
  const char *algo_text; /* interned; NULL if not set */
  double split_ratio;    /* NAN if not set */
  double connect_timeout, exec_timeout;
  gint64 traffic_class, service_level; /* the config's, or TUTTI_UNCHANGED */
  uint64_t window_bytes;
  gboolean logs;
  gboolean avoids_shared_memory;
} TuttiSettings;

/* @config may be NULL. */
gboolean tutti_settings_read (TuttiSettings *settings, const HcclCommConfig *config,
                              GError **error);

/* Gives the level of HCCL_DETERMINISTIC, or TUTTI_NOT_SET. */
gboolean tutti_settings_deterministic (int *level, GError **error);

/* Returns: (transfer full): the ports, as int, that the variables offer for the rendezvous; none if
 * they leave that open. */
GArray *tutti_settings_ports (GError **error);

/* Gives the addresses of the only hosts that may take part, or NULL for any. */
gboolean tutti_settings_whitelist (GStrv *addresses, GError **error);
