#include "exec/transport/core/path.h"

#include "base/core/error.h"

typedef struct {
  const char *variable, *meaning;
  int min, max, fallback;
} Setting;

static const Setting traffic_class_setting = { "HCCL_RDMA_TC", "traffic class", 0, 255,
                                               TUTTI_CARD_DEFAULT };
static const Setting service_level_setting = { "HCCL_RDMA_SL", "service level", 0, 15,
                                               TUTTI_CARD_DEFAULT };
static const Setting timeout_setting = { "HCCL_RDMA_TIMEOUT", "timeout", 0, 31, 20 };
static const Setting retry_setting = { "HCCL_RDMA_RETRY_CNT", "retry count", 1, 7, 7 };

static gboolean
set (const Setting *setting, gint64 number, int *value, GError **error)
{
  if (number < setting->min || number > setting->max)
    return tutti_refuse (error, "the RDMA %s must be a whole number from %d to %d",
                         setting->meaning, setting->min, setting->max);
  *value = (int) number;
  return TRUE;
}

static gboolean
read_variable (const Setting *setting, int *value, GError **error)
{
  g_autofree char *text = g_strdup (g_getenv (setting->variable));
  gint64 number = 0;

  *value = setting->fallback;
  if (text == NULL || *g_strstrip (text) == '\0')
    return TRUE;
  if (!g_ascii_string_to_signed (text, 10, 0, G_MAXINT, &number, NULL))
    number = -1;
  if (set (setting, number, value, error))
    return TRUE;
  g_prefix_error (error, "%s=%s: ", setting->variable, text);
  return FALSE;
}

gboolean
tutti_path_read (TuttiPath *path, GError **error)
{
  path->standby = FALSE;
  return read_variable (&traffic_class_setting, &path->traffic_class, error) &&
         read_variable (&service_level_setting, &path->service_level, error) &&
         read_variable (&timeout_setting, &path->timeout, error) &&
         read_variable (&retry_setting, &path->retry_count, error);
}

gboolean
tutti_path_set_class (TuttiPath *path, gint64 traffic_class, gint64 service_level, GError **error)
{
  TuttiPath changed = *path;

  if ((traffic_class != TUTTI_UNCHANGED &&
       !set (&traffic_class_setting, traffic_class, &changed.traffic_class, error)) ||
      (service_level != TUTTI_UNCHANGED &&
       !set (&service_level_setting, service_level, &changed.service_level, error)))
    return FALSE;
  *path = changed;
  return TRUE;
}

char **
tutti_nics_named (const char *name, int rank)
{
  const char *text = g_getenv (name);

  if (text == NULL || *text == '\0')
    return NULL;

  g_auto (GStrv) lists = g_strsplit (text, ";", -1);
  char **nics = g_strsplit (g_strstrip (lists[(guint) rank % g_strv_length (lists)]), ",", -1);
  for (char **nic = nics; *nic != NULL; nic++)
    g_strstrip (*nic);
  return nics;
}
