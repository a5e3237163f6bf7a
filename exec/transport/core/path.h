/* How a rank wants its traffic to one peer to travel. */
#pragma once

#include <glib.h>

#define TUTTI_STANDBY_VARIABLE "TUTTI_STANDBY_NICS"

/* For a number that is to stay as it is. */
#define TUTTI_UNCHANGED (-1)

/* For a traffic class or service level that is to follow the card's maker. */
#define TUTTI_CARD_DEFAULT (-1)

typedef struct {
  gboolean standby; /* on the standby NICs, not the primary ones */
  /* For RDMA, as ibv_modify_qp() takes them. */
  int traffic_class, service_level, timeout, retry_count;
} TuttiPath;

/* Reads HCCL_RDMA_TC, _SL, _TIMEOUT and _RETRY_CNT. The last two have HCCL's defaults. */
gboolean tutti_path_read (TuttiPath *path, GError **error);

/* Either number may be TUTTI_UNCHANGED. On failure nothing changes. */
gboolean tutti_path_set_class (TuttiPath *path, gint64 traffic_class, gint64 service_level,
                               GError **error);

/* The variable @name holds lists of NICs, "a,b;c,d", which the ranks take in turn.
 * Returns: (transfer full): the list of @rank, or NULL if the variable is unset or empty. */
char **tutti_nics_named (const char *name, int rank);
