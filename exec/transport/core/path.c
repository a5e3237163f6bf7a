#include "exec/transport/core/path.h"

#include "base/core/error.h"
#include "base/core/settings.h"

enum { MAX_TRAFFIC_CLASS = 255, MAX_SERVICE_LEVEL = 15 };

gboolean
tutti_path_read (TuttiPath *path, GError **error)
{
  *path =
      (TuttiPath){ FALSE, TUTTI_CARD_DEFAULT, TUTTI_CARD_DEFAULT, .timeout = 20, .retry_count = 7 };
  return tutti_setting_int ("HCCL_RDMA_TC", 0, MAX_TRAFFIC_CLASS, &path->traffic_class, error) &&
         tutti_setting_int ("HCCL_RDMA_SL", 0, MAX_SERVICE_LEVEL, &path->service_level, error) &&
         tutti_setting_int ("HCCL_RDMA_TIMEOUT", 0, 31, &path->timeout, error) &&
         tutti_setting_int ("HCCL_RDMA_RETRY_CNT", 1, 7, &path->retry_count, error);
}

static gboolean
set (const char *meaning, gint64 number, int max, int *value, GError **error)
{
  if (number == TUTTI_UNCHANGED)
    return TRUE;
  if (number < 0 || number > max)
    return tutti_refuse (error, "the RDMA %s must be a whole number from 0 to %d", meaning, max);
  *value = (int) number;
  return TRUE;
}

gboolean
tutti_path_set_class (TuttiPath *path, gint64 traffic_class, gint64 service_level, GError **error)
{
  TuttiPath changed = *path;

  if (!set ("traffic class", traffic_class, MAX_TRAFFIC_CLASS, &changed.traffic_class, error) ||
      !set ("service level", service_level, MAX_SERVICE_LEVEL, &changed.service_level, error))
    return FALSE;
  *path = changed;
  return TRUE;
}

char **
tutti_nics_named (const char *name, int rank)
{
  const char *text = tutti_setting (name);

  if (text == NULL)
    return NULL;

  g_auto (GStrv) lists = g_strsplit (text, ";", -1);
  char **nics = g_strsplit (g_strstrip (lists[(guint) rank % g_strv_length (lists)]), ",", -1);
  for (char **nic = nics; *nic != NULL; nic++)
    g_strstrip (*nic);
  return nics;
}
