/* What an HcclCommConfig and HCCL's variables ask for, checked. The config wins. */
#include "base/core/error.h"
#include "base/core/settings.h"
#include "base/text/json.h"
#include "exec/api/hccl/private.h"

#include <math.h>

G_STATIC_ASSERT (COMM_NAME_MAX_LENGTH == TUTTI_MAX_COMM_NAME &&
                 UDI_MAX_LENGTH <= TUTTI_MAX_COMM_NAME &&
                 BUFFER_NAME_MAX_LENGTH <= TUTTI_MAX_COMM_NAME);

#define MIB ((uint64_t) 1 << 20)
#define GIB ((uint64_t) 1 << 30)
#define BASE_PORTS 32
#define MAX_WHITELIST_BYTES (16 * MIB)

/* Each reader leaves its result as it is if the variable is not set. */
static gboolean
read_number (const char *name, double *value, GError **error)
{
  g_autofree char *text = g_strdup (tutti_setting (name));
  char *end;

  if (text == NULL)
    return TRUE;
  *value = g_ascii_strtod (g_strstrip (text), &end);
  return (end != text && *end == '\0' && isfinite (*value)) ||
         tutti_setting_refuse (name, "a number", error);
}

/* @words are apart by ", ". */
static gboolean
read_word (const char *name, const char *words, int *index, GError **error)
{
  g_auto (GStrv) list = g_strsplit (words, ", ", 0);
  g_autofree char *expected = g_strconcat ("one of ", words, NULL);

  if (tutti_setting (name) == NULL)
    return TRUE;
  for (*index = 0; list[*index] != NULL; ++*index)
    if (g_ascii_strcasecmp (list[*index], tutti_setting (name)) == 0)
      return TRUE;
  return tutti_setting_refuse (name, expected, error);
}

gboolean
tutti_hccl_forced_level (int *level, GError **error)
{
  *level = TUTTI_NO_LEVEL;
  return read_word ("HCCL_DETERMINISTIC", "false, true, strict", level, error);
}

static gboolean
read_port_list (const char *name, GArray *ports, GError **error)
{
  const char *text = tutti_setting (name);
  g_auto (GStrv) items =
      g_strsplit (text != NULL && strcmp (text, "auto") != 0 ? text : "", ",", 0);
  g_autofree guint8 *taken = items[0] != NULL ? g_new0 (guint8, G_MAXUINT16 + 1) : NULL;

  for (char **item = items; *item != NULL; item++) {
    g_auto (GStrv) ends = g_strsplit (*item, "-", 2);
    guint64 first = 0, last = 0;
    gboolean is_valid =
        ends[0] != NULL &&
        g_ascii_string_to_unsigned (g_strstrip (ends[0]), 10, 1, G_MAXUINT16, &first, NULL) &&
        g_ascii_string_to_unsigned (g_strstrip (ends[ends[1] != NULL]), 10, first, G_MAXUINT16,
                                    &last, NULL);

    for (int port = (int) first; is_valid && port <= (int) last; port++) {
      is_valid = taken[port]++ == 0;
      g_array_append_val (ports, port);
    }
    if (!is_valid)
      return tutti_setting_refuse (
          name, "auto, or ports and ranges that do not overlap: 60000-60050,61000", error);
  }
  return TRUE;
}

GArray *
tutti_hccl_ports (GError **error)
{
  g_autoptr (GArray) ports = g_array_new (FALSE, FALSE, sizeof (int));
  int base = 0;

  if (!tutti_setting_int ("HCCL_IF_BASE_PORT", 1024, 65520, &base, error) ||
      !read_port_list ("HCCL_HOST_SOCKET_PORT_RANGE", ports, error))
    return NULL;
  if (base > 0 && tutti_setting ("HCCL_HOST_SOCKET_PORT_RANGE") == NULL)
    for (int port = base; port < base + BASE_PORTS && port <= G_MAXUINT16; port++)
      g_array_append_val (ports, port);
  return g_steal_pointer (&ports);
}

static gboolean
read_whitelist (const char **addresses, GError **error)
{
  const char *path = tutti_setting ("HCCL_WHITELIST_FILE");
  int is_off = 1;

  if (!tutti_setting_int ("HCCL_WHITELIST_DISABLE", 0, 1, &is_off, error))
    return FALSE;
  if (is_off)
    return TRUE;
  if (path == NULL)
    return tutti_refuse (error, "HCCL_WHITELIST_DISABLE is 0, but HCCL_WHITELIST_FILE is not set");

  g_autoptr (cJSON) json = tutti_json_load (path, MAX_WHITELIST_BYTES, error);
  const cJSON *list = tutti_json_member (json, "host_ip"), *item;
  if (json == NULL)
    return FALSE;

  g_autoptr (GString) text = g_string_new (NULL);
  cJSON_ArrayForEach (item, list) {
    if (!cJSON_IsString (item) || !g_hostname_is_ip_address (item->valuestring))
      break;
    g_string_append_printf (text, "%s%s", text->len > 0 ? "," : "", item->valuestring);
  }
  if (!cJSON_IsArray (list) || item != NULL)
    return tutti_refuse (error, "%s: host_ip must be a list of addresses", path);
  *addresses = g_intern_string (text->str);
  return TRUE;
}

typedef struct {
  const char *key;
  guint64 min, max;
} Field;

/* Checks such as "L1:1, L2:0" against @fields, which end with a NULL key. */
static gboolean
check_fields (const char *name, const char *text, const Field *fields, GError **error)
{
  g_auto (GStrv) items = g_strsplit (text != NULL ? text : "", ",", 0);

  for (char **item = items; *item != NULL; item++) {
    g_auto (GStrv) sides = g_strsplit (*item, ":", 2);
    const Field *field = fields;

    while (field->key != NULL &&
           (sides[0] == NULL || strcmp (field->key, g_strstrip (sides[0])) != 0))
      field++;
    if (field->key == NULL || sides[1] == NULL ||
        !g_ascii_string_to_unsigned (g_strstrip (sides[1]), 10, field->min, field->max, NULL, NULL))
      return tutti_refuse (error, "%s: \"%.64s\" is no known key with a value in its range", name,
                           *item);
  }
  return TRUE;
}

static gboolean
check_retry (const char *enable_name, const char *enable, const char *params_name,
             const char *params, GError **error)
{
  static const Field levels[] = { { "L0", 0, 1 }, { "L1", 0, 1 }, { "L2", 0, 1 }, { 0 } };
  static const Field limits[] = {
    { "MaxCnt", 1, 10 }, { "HoldTime", 0, 60000 }, { "IntervalTime", 0, 60000 }, { 0 }
  };

  return check_fields (enable_name, enable, levels, error) &&
         check_fields (params_name, params, limits, error);
}

/* These act elsewhere or only on Ascend hardware, but a bad value fails here, as it does there. */
static gboolean
check_other_variables (GError **error)
{
  g_autoptr (GArray) device_ports = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GArray) ports = tutti_hccl_ports (error);
  const char *pod = tutti_setting ("HCCL_LOGIC_SUPERPOD_ID");
  TuttiPath path;
  int number;
  int index;

  return ports != NULL && tutti_path_read (&path, error) &&
         read_port_list ("HCCL_NPU_SOCKET_PORT_RANGE", device_ports, error) &&
         tutti_setting_int ("HCCL_RDMA_QPS_PER_CONNECTION", 1, 32, &number, error) &&
         tutti_setting_int ("HCCL_MULTI_QP_THRESHOLD", 1, 8192, &number, error) &&
         read_word ("HCCL_SOCKET_FAMILY", "AF_INET, AF_INET6", &index, error) &&
         read_word ("HCCL_RDMA_PCIE_DIRECT_POST_NOSTRICT", "FALSE, TRUE", &index, error) &&
         read_word ("HCCL_INTER_HCCS_DISABLE", "FALSE, TRUE", &index, error) &&
         (pod == NULL || strlen (pod) < 128 ||
          tutti_setting_refuse ("HCCL_LOGIC_SUPERPOD_ID", "shorter than 128 characters", error)) &&
         check_retry ("HCCL_OP_RETRY_ENABLE", tutti_setting ("HCCL_OP_RETRY_ENABLE"),
                      "HCCL_OP_RETRY_PARAMS", tutti_setting ("HCCL_OP_RETRY_PARAMS"), error);
}

static gboolean
read_algo (TuttiCommConfig *settings, const char *name, const char *text, GError **error)
{
  if (text == NULL || *text == '\0')
    return TRUE;
  settings->algo_text = g_intern_string (text);
  return tutti_algo_setting_parse (text, settings->algos, error) ||
         tutti_fail_at (error, "%s: ", name);
}

static gboolean
read_variables (TuttiCommConfig *settings, GError **error)
{
  int buffer = 0, connect = (int) settings->connect_timeout, logs = 0, by_pcie = 0, by_roce = 0;

  if (!tutti_setting_int ("HCCL_BUFFSIZE", 1, G_MAXINT32, &buffer, error) ||
      !tutti_setting_int ("HCCL_CONNECT_TIMEOUT", 120, 7200, &connect, error) ||
      !tutti_setting_int ("HCCL_ENTRY_LOG_ENABLE", 0, 1, &logs, error) ||
      !tutti_setting_int ("HCCL_INTRA_PCIE_ENABLE", 0, 1, &by_pcie, error) ||
      !tutti_setting_int ("HCCL_INTRA_ROCE_ENABLE", 0, 1, &by_roce, error) ||
      !read_number ("HCCL_EXEC_TIMEOUT", &settings->exec_timeout, error) ||
      !read_number ("HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO", &settings->split_ratio, error) ||
      !tutti_hccl_forced_level (&settings->deterministic, error) ||
      !read_algo (settings, "HCCL_ALGO", tutti_setting ("HCCL_ALGO"), error))
    return FALSE;
  if (by_pcie && by_roce)
    return tutti_refuse (error, "HCCL_INTRA_PCIE_ENABLE and HCCL_INTRA_ROCE_ENABLE are both 1");
  if (settings->exec_timeout < 0 || settings->exec_timeout > G_MAXINT32)
    return tutti_setting_refuse ("HCCL_EXEC_TIMEOUT", "from 0 to 2147483647 seconds", error);
  if (settings->split_ratio < 0 || settings->split_ratio > 1) {
    tutti_say ("HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO is outside 0 to 1, so 0.5 is used");
    settings->split_ratio = 0.5;
  }
  settings->buffer_bytes = buffer * MIB;
  settings->connect_timeout = (double) connect;
  settings->logs |= logs;
  settings->avoids_shared_memory = by_roce != 0;
  return check_other_variables (error) && read_whitelist (&settings->allowed_addresses, error);
}

/* Copies what the program's version of the structure has, over the initial values. */
static gboolean
upgrade (const HcclCommConfig *given, HcclCommConfig *config, GError **error)
{
#define AT(member) offsetof (HcclCommConfig, member)
  /* By version, where its members end. */
  static const size_t ends[] = {
    AT (hcclBufferSize),
    AT (hcclCommName),
    AT (hcclUdi),
    AT (hcclOpExpansionMode),
    AT (hcclRdmaTrafficClass),
    AT (hcclWorldRankID),
    AT (aclGraphZeroCopyEnable),
    AT (hcclExecTimeOut),
    AT (hcclBufferName),
    AT (hcclQos),
    AT (hcclChannelSqDepth),
    sizeof *config,
  };
#undef AT
  struct {
    size_t size;
    uint32_t magic, version;
  } stamp;

  memcpy (&stamp, given, sizeof stamp);
  if (stamp.magic != HCCL_COMM_CONFIG_MAGIC_WORD)
    return tutti_refuse (error, "the config has not been through HcclCommConfigInit");
  HcclCommConfigInit (config);
  memcpy (config, given, MIN (stamp.size, ends[MIN (stamp.version, HCCL_COMM_CONFIG_VERSION)]));
  return TRUE;
}

#define IS_TEXT(member) (memchr (config->member, '\0', sizeof config->member) != NULL)
#define CHECK_MEMBER(member, condition, expected)                                                  \
  ((condition) || tutti_refuse (error, "the config's " #member " must be " expected))
#define CHECK_TEXT(member) CHECK_MEMBER (member, IS_TEXT (member), "text that ends in its array")
#define CHECK_MAX(member, max)                                                                     \
  CHECK_MEMBER (member, config->member <= (max) || config->member + 0U == UINT32_MAX,              \
                "at most " #max)

static gboolean
check_config (const HcclCommConfig *config, GError **error)
{
  return CHECK_MEMBER (hcclBufferSize, config->hcclBufferSize > 0, "at least 1") &&
         CHECK_MAX (hcclDeterministic, 2) && CHECK_MAX (aclGraphZeroCopyEnable, 1) &&
         CHECK_MAX (hcclOpExpansionMode, 6) && CHECK_MAX (hcclQos, 7) &&
         CHECK_MEMBER (hcclExecTimeOut, config->hcclExecTimeOut >= -1, "at least 0") &&
         CHECK_MEMBER (hcclSymWinMaxMemSizePerRank, config->hcclSymWinMaxMemSizePerRank > 0,
                       "at least 1") &&
         CHECK_TEXT (hcclCommName) && CHECK_TEXT (hcclUdi) && CHECK_TEXT (hcclAlgo) &&
         CHECK_TEXT (hcclRetryEnable) && CHECK_TEXT (hcclRetryParams) &&
         CHECK_TEXT (hcclBufferName) &&
         check_retry ("hcclRetryEnable", config->hcclRetryEnable, "hcclRetryParams",
                      config->hcclRetryParams, error);
}

static gboolean
read_config (TuttiCommConfig *settings, const HcclCommConfig *given, GError **error)
{
  HcclCommConfig config;
  TuttiPath path = { 0 };

  if (!upgrade (given, &config, error) || !check_config (&config, error))
    return FALSE;
  g_strlcpy (settings->name, config.hcclCommName, sizeof settings->name);
  g_strlcpy (settings->label, config.hcclUdi, sizeof settings->label);
  g_strlcpy (settings->scratch_name, config.hcclBufferName, sizeof settings->scratch_name);
  if (config.hcclBufferSize != HCCL_COMM_BUFFSIZE_CONFIG_NOT_SET)
    settings->buffer_bytes = config.hcclBufferSize * MIB;
  if (config.hcclDeterministic != HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET)
    settings->deterministic = (int) config.hcclDeterministic;
  if (config.hcclExecTimeOut != HCCL_COMM_EXECTIMEOUT_CONFIG_NOT_SET)
    settings->exec_timeout = config.hcclExecTimeOut;
  if (config.hcclRdmaTrafficClass != HCCL_COMM_TRAFFIC_CLASS_CONFIG_NOT_SET)
    settings->traffic_class = config.hcclRdmaTrafficClass;
  if (config.hcclRdmaServiceLevel != HCCL_COMM_SERVICE_LEVEL_CONFIG_NOT_SET)
    settings->service_level = config.hcclRdmaServiceLevel;
  settings->window_bytes = MIN (config.hcclSymWinMaxMemSizePerRank, TUTTI_MAX_BYTES / GIB) * GIB;
  return tutti_path_set_class (&path, settings->traffic_class, settings->service_level, error) &&
         read_algo (settings, "hcclAlgo", config.hcclAlgo, error);
}

static void
forget_memory (TuttiCommunicator *comm)
{
  tutti_ranges_forget (comm);
  tutti_windows_forget (comm);
}

gboolean
tutti_hccl_config_read (TuttiCommConfig *settings, const HcclCommConfig *config, GError **error)
{
  tutti_comm_config_init (settings);
  settings->window_bytes = HCCL_DEFAULT_SYMMETRIC_MEMORY_STRIDE * GIB;
  settings->names.algo = "HCCL_ALGO";
  settings->names.buffer = "HCCL_BUFFSIZE or the config";
  settings->names.split_ratio = "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO";
  settings->names.allowed_addresses = "HCCL_WHITELIST_FILE";
  settings->on_destroy = forget_memory;
  if (!read_variables (settings, error) ||
      (config != NULL && !read_config (settings, config, error)))
    return FALSE;
  if (settings->exec_timeout == 0)
    settings->exec_timeout = G_MAXINT32;
  return TRUE;
}
