#include "tests/testing.h"
#include "topologies/groups/ranktable.h"

#define SAMPLES "../shared/data/ranktables/"

/* With ' for ". The second server comes first, and holds rank 0. */
static const char pods[] =
    "{'version': '1.2', 'status': 'completed', 'server_count': '2', 'server_list': ["
    " {'server_id': 'b', 'host_ip': '192.0.2.2', 'device': [{'rank_id': '1', 'device_id': '4',"
    "   'super_device_id': '9', 'device_ip': '198.51.100.2', 'backup_device_ip': '198.51.100.9'},"
    "  {'rank_id': 2, 'device_id': 6, 'super_device_id': '8', 'device_ip': '198.51.100.3'}]},"
    " {'server_id': 'a', 'pod_ip': 0, 'device': [{'rank_id': '0', 'device_id': '0',"
    "   'super_device_id': '7', 'device_ip': '198.51.100.1', 'host_port': '7000'}]}],"
    " 'super_pod_list': [{'super_pod_id': 'p', 'server_list': [{'server_id':'a'}]},"
    "  {'super_pod_id': 'q', 'server_list': [{'server_id':'b'}]}]}";

static const char layers[] =
    "{'version': '2.0', 'rank_count': 1, 'rank_list': [{'rank_id': 0, 'local_id': 3, 'device_id': "
    "5,"
    " 'level_list': [{'net_layer': 0, 'net_instance_id': 'rack', 'rank_addr_list': ["
    "   {'addr_type': 'EID', 'addr': '000000000000000000100000dfdf0020', 'ports': ['0/0']}]},"
    "  {'net_layer': 3, 'net_instance_id': 'all', 'rank_addr_list': ["
    "   {'addr_type': 'IPV4', 'addr': '203.0.113.1', 'ports': ['d2h']}]}]}]}";

static TuttiRankTable *
parse_with (const char *base, const char *old, const char *new, TuttiTableFault *fault,
            GError **error)
{
  g_autoptr (GString) text = g_string_new (base);

  assert_int_equal (g_string_replace (text, old, new, 1), 1);
  return tutti_rank_table_parse (g_strdelimit (text->str, "'", '"'), fault, error);
}

static void
places_ranks (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiRankTable) table = parse_with (pods, "{", "{", NULL, NULL);
  g_autoptr (TuttiRankTable) layered = parse_with (layers, "{", "{", NULL, NULL);

  assert_int_equal (table->n_ranks, 3);
  assert_int_equal (table->n_servers, 2);
  assert_int_equal (table->ranks[0].server, 0);
  assert_int_equal (table->ranks[0].host_port, 7000);
  assert_int_equal (table->ranks[2].server, 1);
  assert_int_equal (table->ranks[2].device, 6);
  assert_string_equal (table->ranks[1].backup_ip, "198.51.100.9");
  assert_string_equal (table->ranks[2].host_ip, "192.0.2.2");
  assert_int_equal (layered->ranks[0].device, 5);
  assert_string_equal (layered->ranks[0].server_id, "rack");
  assert_string_equal (layered->ranks[0].device_ip, "203.0.113.1");
}

static void
names_the_broken_field (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *base, *old, *new, *message;
    TuttiTableFault fault;
  } cases[] = {
    { pods, "1.2", "1.1", "version", TUTTI_TABLE_UNKNOWN_VERSION },
    { pods, "completed", "initializing", "status", TUTTI_TABLE_INVALID },
    { pods, "count': '2'", "count': '3'", "server_count", TUTTI_TABLE_INVALID },
    { pods, "'rank_id': 2", "'rank_id': 1", "server_list[0].device[1].rank_id",
      TUTTI_TABLE_INVALID },
    { pods, "'rank_id': 2", "'rank_id': 3", "rank_id: is 3", TUTTI_TABLE_INVALID },
    { pods, "'rank_id': 2", "'rank': 2", "rank_id: missing", TUTTI_TABLE_MISSING },
    { pods, "'device_id': 6", "'device_id': 4", "device_id", TUTTI_TABLE_INVALID },
    { pods, "'device_id': 6", "'device_id': []", "device_id", TUTTI_TABLE_INVALID },
    { pods, "100.3", "100.2", "device_ip: 198.51.100.2 is given twice", TUTTI_TABLE_INVALID },
    { pods, "198.51.100.3", "2001:db8::1", "mixed", TUTTI_TABLE_INVALID },
    { pods, "192.0.2.2", "192.*.2.2", "host_ip", TUTTI_TABLE_INVALID },
    { pods, "'7000'", "'70000'", "host_port", TUTTI_TABLE_INVALID },
    { pods, "id': '8'", "id': '9'", "super_device_id", TUTTI_TABLE_INVALID },
    { pods, "id':'b'", "id':'c'", "super_pod_list[1].server_list[0]", TUTTI_TABLE_MISSING },
    { pods, "]}]}", "]}]", "line 1", TUTTI_TABLE_UNREADABLE },
    { layers, "count': 1", "count': 2", "rank_count", TUTTI_TABLE_INVALID },
    { layers, "layer': 3", "layer': 0", "level_list[1].net_layer", TUTTI_TABLE_INVALID },
    { layers, "IPV4", "IPV6", "addr", TUTTI_TABLE_INVALID },
    { layers, "'local_id': 3", "'local_id': 64", "replaced_local_id", TUTTI_TABLE_MISSING },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    TuttiTableFault fault;

    assert_null (parse_with (cases[i].base, cases[i].old, cases[i].new, &fault, &error));
    assert_error_says (error, cases[i].message);
    assert_int_equal (fault, cases[i].fault);
  }
}

static void
reads_real_tables (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *path;
    int n_ranks, n_servers, last_device;
  } samples[] = {
    { SAMPLES "v1.0-1x8.json", 8, 1, 7 },
    { SAMPLES "v1.0-2x8.json", 16, 2, 7 },
    { SAMPLES "unversioned-1x1.json", 1, 1, 1 },
    { SAMPLES "v1.0-2x8-masked.json", 0, 0, 0 },
    { SAMPLES "v1.0-2x8-cross-cluster-masked.json", 0, 0, 0 },
  };

  if (!g_file_test (SAMPLES, G_FILE_TEST_IS_DIR))
    skip ();
  for (size_t i = 0; i < G_N_ELEMENTS (samples); i++) {
    g_autoptr (GError) error = NULL;
    g_autoptr (TuttiRankTable) table = tutti_rank_table_load (samples[i].path, NULL, &error);

    if (samples[i].n_ranks == 0) {
      assert_error_says (error, "device_ip");
      continue;
    }
    assert_no_error (error);
    assert_int_equal (table->n_ranks, samples[i].n_ranks);
    assert_int_equal (table->n_servers, samples[i].n_servers);
    assert_int_equal (table->ranks[table->n_ranks - 1].device, samples[i].last_device);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (places_ranks),
    cmocka_unit_test (names_the_broken_field),
    cmocka_unit_test (reads_real_tables),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
