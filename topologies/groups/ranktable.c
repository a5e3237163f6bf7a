#include "topologies/groups/ranktable.h"

#include "base/text/file.h"
#include "base/text/reader.h"

#include <arpa/inet.h>

enum { MAX_DEVICE_ID = 1023, MAX_SERVER_ID = 64, MAX_LEVELS = 8, SPARE_LOCAL_ID = 64 };

/* A rank as the file lists it. */
typedef struct {
  TuttiTableRank rank;
  int id;
  TuttiReader *reader;
} Entry;

typedef struct {
  TuttiReader *top;
  GStringChunk *strings;
  GArray *entries;
  GHashTable *seen;      /* of "scope value" */
  int family;            /* of the device addresses so far */
  TuttiTableFault fault; /* the first */
} Parser;

/* The reader keeps the first message, and this its kind, if that is not TUTTI_TABLE_INVALID. */
#define refuse_as(parser, kind, reader, key, ...)                                                  \
  do {                                                                                             \
    if (!tutti_reader_has_fault (reader))                                                          \
      (parser)->fault = kind;                                                                      \
    tutti_reader_refuse (reader, key, __VA_ARGS__);                                                \
  } while (0)

static const char *
need (Parser *parser, TuttiReader *reader, const char *key)
{
  if (tutti_field_json (reader, key) == NULL)
    refuse_as (parser, TUTTI_TABLE_MISSING, reader, key, "missing");
  return key;
}

static gboolean
is_new (Parser *parser, const char *scope, const char *value)
{
  return g_hash_table_add (parser->seen, g_strconcat (scope, "\n", value, NULL));
}

static void
check_unique (Parser *parser, TuttiReader *reader, const char *key, const char *scope,
              int64_t number)
{
  g_autofree char *value = g_strdup_printf ("%s %" G_GINT64_FORMAT, key, number);

  if (!is_new (parser, scope, value))
    tutti_reader_refuse (reader, key, "%" G_GINT64_FORMAT " is given twice in \"%.64s\"", number,
                         scope);
}

/* A list that must hold something. Other programs add keys of their own to its objects. */
static TuttiReader **
read_list (Parser *parser, TuttiReader *reader, const char *key, const char *count_key)
{
  const int listed = cJSON_GetArraySize (tutti_field_json (reader, need (parser, reader, key)));
  static TuttiReader *none[] = { NULL };

  if (listed > TUTTI_MAX_TABLE_RANKS || parser->entries->len > TUTTI_MAX_TABLE_RANKS) {
    tutti_reader_refuse (reader, key, "a table has at most %d ranks", TUTTI_MAX_TABLE_RANKS);
    return none;
  }

  TuttiReader **list = tutti_field_objects (reader, key);
  for (TuttiReader **item = list; *item != NULL; item++)
    tutti_reader_allow_unknown (*item);
  if (listed == 0)
    tutti_reader_refuse (reader, key, "the list is empty");
  if (count_key != NULL && tutti_field_integer (reader, count_key, 0, G_MAXINT, listed) != listed)
    tutti_reader_refuse (reader, count_key, "differs from the length of %s, which is %d", key,
                         listed);
  return list;
}

static const char *
read_label (Parser *parser, TuttiReader *reader, const char *key, size_t longest)
{
  const char *text = tutti_field_text (reader, need (parser, reader, key), "");

  if (*text == '\0' || strlen (text) > longest)
    tutti_reader_refuse (reader, key, "must have 1 to %zu characters", longest);
  return g_string_chunk_insert_const (parser->strings, text);
}

static int
family_of (const char *address)
{
  struct in6_addr bytes;

  if (inet_pton (AF_INET, address, &bytes) == 1)
    return AF_INET;
  return inet_pton (AF_INET6, address, &bytes) == 1 ? AF_INET6 : AF_UNSPEC;
}

/* Returns: the first of a comma-separated list, or NULL for none. */
static const char *
read_address (Parser *parser, TuttiReader *reader, const char *key)
{
  g_auto (GStrv) list = g_strsplit (tutti_field_text (reader, key, ""), ",", 0);

  for (char **address = list; *address != NULL; address++)
    if (family_of (g_strstrip (*address)) == AF_UNSPEC)
      tutti_reader_refuse (reader, key, "\"%.64s\" is no IPv4 or IPv6 address", *address);
  return list[0] != NULL ? g_string_chunk_insert_const (parser->strings, list[0]) : NULL;
}

static int
read_port (TuttiReader *reader, const char *key)
{
  return (int) tutti_field_integer (reader, key, 1, G_MAXUINT16, 0);
}

static int
read_rank_id (Parser *parser, TuttiReader *reader)
{
  return (int) tutti_field_integer (reader, need (parser, reader, "rank_id"), 0,
                                    TUTTI_MAX_TABLE_RANKS - 1, 0);
}

static void
check_device_ip (Parser *parser, TuttiReader *device, const char *address, gboolean is_needed)
{
  if (address == NULL) {
    if (is_needed)
      refuse_as (parser, TUTTI_TABLE_MISSING, device, "device_ip",
                 "missing, and needed to reach the other servers");
    return;
  }
  if (!is_new (parser, "", address))
    tutti_reader_refuse (device, "device_ip", "%.64s is given twice", address);
  if (is_needed && parser->family != AF_UNSPEC && parser->family != family_of (address))
    tutti_reader_refuse (device, "device_ip", "IPv4 and IPv6 addresses are mixed");
  parser->family = family_of (address);
}

/* @entry has its id and its server's fields. */
static void
add_device (Parser *parser, TuttiReader *device, Entry entry, gboolean needs_address)
{
  TuttiTableRank *rank = &entry.rank;

  rank->device =
      (int) tutti_field_integer (device, need (parser, device, "device_id"), 0, MAX_DEVICE_ID, 0);
  rank->device_ip = read_address (parser, device, "device_ip");
  rank->backup_ip = read_address (parser, device, "backup_device_ip");
  rank->host_port = read_port (device, "host_port");
  read_port (device, "device_port");
  read_port (device, "backup_device_port");
  check_device_ip (parser, device, rank->device_ip, needs_address);
  check_unique (parser, device, "device_id", rank->server_id, rank->device);
  if (rank->host_port != 0)
    check_unique (parser, device, "host_port", rank->server_id, rank->host_port);
  g_array_append_val (parser->entries, entry);
}

/* Fills @pod_of with each listed server's super-pod. Returns: how many there are. */
static int
read_pods (Parser *parser, TuttiReader **servers, GHashTable *pod_of)
{
  g_autoptr (GHashTable) known = g_hash_table_new (NULL, NULL);
  int n_pods = 0;

  for (TuttiReader **server = servers; *server != NULL; server++)
    g_hash_table_add (known, (gpointer) read_label (parser, *server, "server_id", MAX_SERVER_ID));
  for (TuttiReader **pod = read_list (parser, parser->top, "super_pod_list", NULL); *pod != NULL;
       pod++, n_pods++) {
    const char *name = read_label (parser, *pod, "super_pod_id", 1024);
    if (!is_new (parser, "super_pod_id", name))
      tutti_reader_refuse (*pod, "super_pod_id", "\"%.64s\" is given twice", name);
    for (TuttiReader **item = read_list (parser, *pod, "server_list", NULL); *item != NULL;
         item++) {
      const char *id = read_label (parser, *item, "server_id", MAX_SERVER_ID);
      if (!g_hash_table_contains (known, id))
        refuse_as (parser, TUTTI_TABLE_MISSING, *item, "server_id",
                   "\"%.64s\" is not in the table's server_list", id);
      if (!g_hash_table_insert (pod_of, (gpointer) id, (gpointer) name))
        tutti_reader_refuse (*item, "server_id", "\"%.64s\" is in a super-pod already", id);
    }
  }
  return n_pods;
}

static void
read_servers (Parser *parser, gboolean may_have_pods)
{
  TuttiReader **servers = read_list (parser, parser->top, "server_list", "server_count");
  g_autoptr (GHashTable) pod_of = g_hash_table_new (NULL, NULL);
  const int n_pods = may_have_pods && tutti_field_json (parser->top, "super_pod_list") != NULL
                         ? read_pods (parser, servers, pod_of)
                         : 0;
  const gboolean needs_address = n_pods != 1 && servers[0] != NULL && servers[1] != NULL;

  for (TuttiReader **server = servers; *server != NULL && !tutti_reader_has_fault (*server);
       server++) {
    Entry entry = { .rank.server_id = read_label (parser, *server, "server_id", MAX_SERVER_ID) };
    const char *pod = g_hash_table_lookup (pod_of, entry.rank.server_id);

    if (!is_new (parser, "server_id", entry.rank.server_id))
      tutti_reader_refuse (*server, "server_id", "\"%.64s\" is given twice", entry.rank.server_id);
    if (n_pods > 0 && pod == NULL)
      tutti_reader_refuse (*server, "server_id", "\"%.64s\" is in no super-pod of super_pod_list",
                           entry.rank.server_id);
    entry.rank.host_ip = read_address (parser, *server, "host_ip");
    for (TuttiReader **device = read_list (parser, *server, "device", NULL); *device != NULL;
         device++) {
      entry.reader = *device;
      entry.id = read_rank_id (parser, *device);
      add_device (parser, *device, entry, needs_address);
      if (pod == NULL)
        continue;

      const int64_t id = tutti_field_integer (*device, "super_device_id", 0, G_MAXUINT32, -1);
      if (id < 0)
        tutti_reader_refuse (*device, "super_device_id", "a rank in a super-pod needs one");
      check_unique (parser, *device, "super_device_id", pod, id);
    }
  }
}

/* Where ranks are not written, devices count in the order of the file. */
static void
read_groups (Parser *parser)
{
  const gboolean is_numbered = tutti_field_json (parser->top, "deploy_mode") != NULL;

  for (TuttiReader **group = read_list (parser, parser->top, "group_list", "group_count");
       *group != NULL; group++)
    for (TuttiReader **item = read_list (parser, *group, "instance_list", "instance_count");
         *item != NULL; item++) {
      Entry entry = { .rank.server_id = read_label (parser, *item, "server_id", MAX_SERVER_ID),
                      .reader = *item };
      for (TuttiReader **device = read_list (parser, *item, "devices", NULL); *device != NULL;
           device++) {
        entry.id = is_numbered ? read_rank_id (parser, *item) : (int) parser->entries->len;
        add_device (parser, *device, entry, FALSE);
      }
    }
}

/* Returns: the address if a socket can use it, else NULL. */
static const char *
read_layer_address (Parser *parser, TuttiReader *reader)
{
  static const char *const types[] = { "EID", "IPV4", "IPV6", NULL };
  static const int families[] = { AF_UNSPEC, AF_INET, AF_INET6 };
  const int type = tutti_field_choice (reader, need (parser, reader, "addr_type"), types, 0);
  const char *address = read_label (parser, reader, "addr", 256);
  const gboolean is_eid =
      strlen (address) == 32 && strspn (address, "0123456789abcdefABCDEF") == 32;

  if (type == 0 ? !is_eid : family_of (address) != families[type])
    tutti_reader_refuse (reader, "addr", "\"%.64s\" is no %s address", address, types[type]);
  if (!cJSON_IsArray (tutti_field_json (reader, need (parser, reader, "ports"))))
    tutti_reader_refuse (reader, "ports", "expected a list in [ ]");
  return type != 0 ? address : NULL;
}

/* The innermost layer names the server, and the outermost address reaches furthest. */
static void
read_layers (Parser *parser, TuttiReader *reader, TuttiTableRank *rank)
{
  int below = -1;

  for (TuttiReader **level = read_list (parser, reader, "level_list", NULL); *level != NULL;
       level++) {
    const int layer = (int) tutti_field_integer (*level, need (parser, *level, "net_layer"), 0,
                                                 MAX_LEVELS - 1, 0);
    const char *instance = read_label (parser, *level, "net_instance_id", 1024);
    const char *first = NULL;

    if (below < 0 ? layer != 0 : layer <= below)
      tutti_reader_refuse (*level, "net_layer", "layers must start at 0 and increase");
    if (below < 0)
      rank->server_id = instance;
    below = layer;
    for (TuttiReader **item = tutti_field_objects (*level, need (parser, *level, "rank_addr_list"));
         *item != NULL; item++) {
      const char *address = read_layer_address (parser, *item);
      tutti_reader_allow_unknown (*item);
      if (first == NULL && address != NULL)
        rank->device_ip = first = address;
    }
  }
}

static void
read_ranks (Parser *parser)
{
  need (parser, parser->top, "rank_count");
  for (TuttiReader **item = read_list (parser, parser->top, "rank_list", "rank_count");
       *item != NULL; item++) {
    Entry entry = { .id = read_rank_id (parser, *item), .reader = *item };

    if (tutti_field_integer (*item, need (parser, *item, "local_id"), 0, SPARE_LOCAL_ID, 0) ==
        SPARE_LOCAL_ID)
      need (parser, *item, "replaced_local_id");
    entry.rank.device =
        (int) tutti_field_integer (*item, need (parser, *item, "device_id"), 0, SPARE_LOCAL_ID, 0);
    entry.rank.host_port = read_port (*item, "host_port");
    read_port (*item, "device_port");
    read_layers (parser, *item, &entry.rank);
    g_array_append_val (parser->entries, entry);
  }
}

static void
read_table (Parser *parser)
{
  TuttiReader *top = parser->top;
  const char *version = tutti_field_text (top, "version", NULL);

  tutti_reader_allow_unknown (top);
  if (version == NULL && tutti_field_json (top, "group_list") == NULL)
    need (parser, top, "version");
  else if (version == NULL)
    read_groups (parser);
  else if (g_str_equal (version, "1.0") || g_str_equal (version, "1.2"))
    read_servers (parser, g_str_equal (version, "1.2"));
  else if (g_str_equal (version, "2.0"))
    read_ranks (parser);
  else
    refuse_as (parser, TUTTI_TABLE_UNKNOWN_VERSION, top, "version",
               "\"%.64s\" is not one of 1.0, 1.2 and 2.0", version);

  if (g_strcmp0 (version, "2.0") != 0)
    need (parser, top, "status");
  const char *status = tutti_field_text (top, "status", "completed");
  if (g_ascii_strcasecmp (status, "completed") != 0)
    tutti_reader_refuse (top, "status", "is \"%.64s\", not \"completed\"", status);
}

static void
place_ranks (Parser *parser, TuttiRankTable *table)
{
  g_autoptr (GHashTable) servers = g_hash_table_new (NULL, NULL);

  table->n_ranks = (int) parser->entries->len;
  table->ranks = g_new0 (TuttiTableRank, table->n_ranks);
  for (int i = 0; i < table->n_ranks; i++) {
    const Entry *entry = &g_array_index (parser->entries, Entry, i);
    if (entry->id >= table->n_ranks)
      tutti_reader_refuse (entry->reader, "rank_id", "is %d, but the table's ranks must be 0 to %d",
                           entry->id, table->n_ranks - 1);
    else if (table->ranks[entry->id].server_id != NULL)
      tutti_reader_refuse (entry->reader, "rank_id", "%d is given twice", entry->id);
    else
      table->ranks[entry->id] = entry->rank;
  }
  for (int i = 0; i < table->n_ranks; i++) {
    TuttiTableRank *rank = &table->ranks[i];
    const TuttiTableRank *first = g_hash_table_lookup (servers, rank->server_id);
    rank->server = first != NULL ? first->server : table->n_servers++;
    g_hash_table_insert (servers, (gpointer) rank->server_id, rank);
  }
}

TuttiRankTable *
tutti_rank_table_parse (const char *text, TuttiTableFault *fault, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse_bounded (text, TUTTI_MAX_TABLE_VALUES, error);

  if (fault != NULL)
    *fault = TUTTI_TABLE_UNREADABLE;
  if (json == NULL)
    return NULL;

  g_autoptr (TuttiRankTable) table = g_new0 (TuttiRankTable, 1);
  g_autoptr (TuttiReader) top = tutti_reader_new (json);
  g_autoptr (GArray) entries = g_array_new (FALSE, FALSE, sizeof (Entry));
  g_autoptr (GHashTable) seen = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  table->strings = g_string_chunk_new (1024);
  Parser parser = { top, table->strings, entries, seen, .fault = TUTTI_TABLE_INVALID };

  read_table (&parser);
  place_ranks (&parser, table);
  if (fault != NULL)
    *fault = parser.fault;
  return tutti_reader_finish (top, error) ? g_steal_pointer (&table) : NULL;
}

TuttiRankTable *
tutti_rank_table_load (const char *path, TuttiTableFault *fault, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, TUTTI_MAX_TABLE_BYTES, error);

  if (fault != NULL)
    *fault = TUTTI_TABLE_UNREADABLE;
  if (text == NULL)
    return NULL;

  TuttiRankTable *table = tutti_rank_table_parse (text, fault, error);
  if (table == NULL)
    g_prefix_error (error, "%s: ", path);
  return table;
}

void
tutti_rank_table_free (TuttiRankTable *table)
{
  g_string_chunk_free (table->strings);
  g_free (table->ranks);
  g_free (table);
}
