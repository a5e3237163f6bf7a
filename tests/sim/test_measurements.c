#include "sim/calibrate/readers/load.h"
#include "tests/testing.h"

#include <glib/gstdio.h>

#define LOGS "../shared/data/logs"
#define HEADER "op,nodes,devices_per_node,bytes,time_us\n"
#define NONE tutti_measurement_defaults_none ()

static GArray *
read_path (const char *path, TuttiMeasurementDefaults defaults, TuttiSkipped *skipped,
           GError **error)
{
  GArray *rows = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement));

  *skipped = (TuttiSkipped){ 0 };
  tutti_measurements_read (path, &defaults, rows, skipped, error);
  return rows;
}

static GArray *
read_text (const char *name, const char *text, TuttiMeasurementDefaults defaults,
           TuttiSkipped *skipped, GError **error)
{
  g_autofree char *folder = g_dir_make_tmp (NULL, NULL);
  g_autofree char *path = g_build_filename (folder, name, NULL);

  assert_true (g_file_set_contents_full (path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
  GArray *rows = read_path (path, defaults, skipped, error);
  g_remove (path);
  g_rmdir (folder);
  return rows;
}

/* @expected has "OP NODESxDEVICES BYTES MICROSECONDS; " for each row, and then what was skipped. */
static void
assert_reads (const char *name, const char *text, TuttiMeasurementDefaults defaults,
              const char *expected)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GString) found = g_string_new (NULL);
  TuttiSkipped skipped;
  g_autoptr (GArray) rows = read_text (name, text, defaults, &skipped, &error);
  g_autofree char *rest = tutti_skipped_describe (&skipped);

  assert_no_error (error);
  for (guint i = 0; i < rows->len; i++) {
    const TuttiMeasurement *row = &g_array_index (rows, TuttiMeasurement, i);
    g_string_append_printf (found, "%s %dx%d %" G_GUINT64_FORMAT " %.8g; ",
                            tutti_operator_names[row->op], row->nodes, row->devices_per_node,
                            row->bytes, row->seconds * 1e6);
  }
  assert_string_equal (g_string_append (found, rest != NULL ? rest : "")->str, expected);
}

static void
assert_refused (const char *name, const char *text, const char *message)
{
  g_autoptr (GError) error = NULL;
  TuttiSkipped skipped;
  g_autoptr (GArray) rows = read_text (name, text, NONE, &skipped, &error);

  assert_error_says (error, message);
  assert_int_equal (rows->len, 0);
}

static void
csv_may_be_written_in_many_ways (G_GNUC_UNUSED void **state)
{
  static const char *const texts[] = {
    HEADER "allreduce,2,8,1048576,1234.5",
    "\xef\xbb\xbfTime (\xc2\xb5s);Bytes;OP;Nodes;Devices per "
    "node\r\n1.234,5;1.048.576;All_Reduce;2;8\r\n;;;;\r\n",
    "# by hand\nop\tnote\tnodes\tdevices_per_node\tbytes\ttime_ms\n\nall_reduce_perf\t\t2\t8\t1 "
    "MiB\t1.2345\n",
    "algo,group," HEADER "Ring,\"a,\n\"\"b\"\"\",allreduce,2.0,8,\"1,048,576\",1234.5 # slow\n",
    HEADER "\x1b[32mallreduce\x1b[0m,2,8,1048576,1234.5",
    "# " HEADER "allreduce, 2, 8, 1048576, 1.2345 ms\r",
    "| op | nodes | gpus_per_node | size | time (\xc2\xb5s) |\n|--|--|--|--|--|\n| allreduce | 2 | "
    "8 | "
    "1M | 1234.5 |\n",
    "{\"results\": [{\"op\": \"allreduce\", \"nodes\": 2, \"devices_per_node\": 8, \"bytes\": "
    "1048576, \"time_us\": 1234.5}]}",
  };

  for (size_t i = 0; i < G_N_ELEMENTS (texts); i++)
    assert_reads ("m", texts[i], NONE, "allreduce 2x8 1048576 1234.5; ");
  assert_reads ("bcast_4x2.csv", "Night run\nbytes,time_us\n8,3\n0,1\n16,\ntime_us,bytes\n5,32\n",
                NONE,
                "broadcast 4x2 8 3; broadcast 4x2 32 5; 2 rows of 0 bytes or with no time, 1 line "
                "of other output");
  assert_reads ("m", HEADER "barrier,1,2,0,4\ngather,1,2,8,4\n", NONE,
                "barrier 1x2 0 4; 1 row that cannot be simulated");
}

static void
doubtful_csv_is_refused_with_its_line (G_GNUC_UNUSED void **state)
{
  assert_refused ("m", HEADER "reduce,1,2,8,1\nalreduce,2,8,8,1\n",
                  "line 3: op: unknown name \"alreduce\"");
  assert_refused ("m", HEADER "reduce,2,8,8,1 \xb5s\n", "line 2, column 16: not UTF-8");
  assert_refused ("m", HEADER "reduce,2,8,8,1,5\n", "more cells than");
  assert_refused ("m", HEADER "reduce,2,8,8\n", "ends before its time_us");
  assert_refused ("m", HEADER "reduce,2,8,8,\"1,234\"\n", "decimals or thousands");
  assert_refused ("m", HEADER "reduce,2,8,1.07E+09,1\n", "may have been rounded");
  assert_refused ("m", HEADER "reduce,2,8,8,-1\n", "time_us: expected a number");
  assert_refused ("m", HEADER "reduce,0,8,8,1\n", "nodes: expected 1 to");
  assert_refused ("m", HEADER "reduce,\"2,8,8,1\n", "never closed");
  assert_refused ("m", HEADER "reduce,2,8,8,\"1\"2\n", "line 2: cell 5: text follows the closing");
  assert_reads ("m", HEADER "reduce,\"2\" ,8,8,\"1\" # a note\n", NONE, "reduce 2x8 8 1; ");
  assert_reads (
      "m", HEADER "\"op\";\"nodes\";\"devices_per_node\";\"bytes\";\"time_us\"\nreduce;2;8;8;1\n",
      NONE, "reduce 2x8 8 1; ");
  assert_refused ("m", HEADER, "no measurement");
  assert_refused ("m", "op,nodes,devices_per_node,bytes,time\nreduce,2,8,8,1\n",
                  "no column time_us");
  assert_refused ("m", "bytes," HEADER "4,reduce,2,8,8,1\n", "two columns called bytes");
  assert_refused ("m", "op,nodes,bytes,time_us\nreduce,2,8,1\n", "nothing says on how many");
  assert_refused ("m", "ranks," HEADER "4,reduce,2,8,8,1\n", "ran on 4 ranks");
  assert_refused ("m", "schedule_hash," HEADER "9f,reduce,2,8,8,1\n", "algo: missing");
  assert_refused ("m", "hello\n", "neither CSV");
}

static void
the_output_of_run_brings_its_choice (G_GNUC_UNUSED void **state)
{
  static const char *const texts[] = {
    "op          size  ranks  algo               split   loop  time (us)  wrong  schedule hash  "
    "parameters\n"
    "allreduce  1 MiB      4  parallel{nhr,nhr}  0.250  1 KiB     932.50      0  b83d           "
    "rings=2,depth=3\n"
    "allreduce    8 B      4  ring                   -  1 KiB      54.19      1  1c7a           "
    "-\n",
    "op,bytes,ranks,group,algo,split,loop_bytes,time_us,wrong,schedule_hash,parameters,nodes,"
    "devices_per_node\n"
    "allreduce,1048576,4,,\"parallel{nhr,nhr}\",0.25,1024,932.5,0,b83d,\"rings=2,depth=3\",2,2\n"
    "allreduce,8,2,2:1,ring,,1024,54.19,0,1c7a,,2,2\n",
    "{\"results\": [{\"op\": \"allreduce\", \"bytes\": 1048576, \"ranks\": 4, \"group\": null, "
    "\"algo\": \"parallel{nhr,nhr}\","
    "\"split\": 0.25, \"loop_bytes\": 1024, \"time_us\": 932.5, \"schedule_hash\": null, "
    "\"templates\": [],"
    "\"parameters\": {\"rings\": 2, \"depth\": 3}}]}",
  };
  TuttiMeasurementDefaults defaults = NONE;
  TuttiSkipped skipped;

  defaults.node_size = 2;
  for (size_t i = 0; i < G_N_ELEMENTS (texts); i++) {
    g_autoptr (GError) error = NULL;
    g_autoptr (GArray) rows = read_text ("m", texts[i], defaults, &skipped, &error);
    assert_no_error (error);
    assert_int_equal (rows->len, 1);

    const TuttiMeasurement *row = &g_array_index (rows, TuttiMeasurement, 0);
    assert_true (row->nodes == 2 && row->devices_per_node == 2 && row->bytes == 1048576);
    assert_close (row->seconds, 932.5e-6, 1e-12);
    assert_string_equal (row->choice.algo, "parallel{nhr,nhr}");
    assert_true (row->choice.split == 0.25 && row->choice.loop_bytes == 1024);
    assert_true (tutti_choice_get (&row->choice, "depth") == 3);
  }
}

#define COLUMNS                                                                                    \
  "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
#define RANK(rank, host) "#  Rank  " #rank " Group  0 Pid 7 on  " host " device  0 [0x18] GPU\n"
#define RANKS RANK (0, "a") RANK (1, "a") RANK (2, "b") RANK (3, "b")
#define ROW(start, busbw, check, in_place_check)                                                   \
  "  4000000  " start "  100.00  40.00  " busbw "  " check "  200.00  20.00  " busbw               \
  "  " in_place_check "\n"
#define ALLREDUCE_ROW ROW ("1000000 float sum -1", "60.00", "0", "0")

static void
the_columns_of_a_log_show_its_operator (G_GNUC_UNUSED void **state)
{
  static const char *const cases[][2] = {
    { ALLREDUCE_ROW, "allreduce" },
    { ROW ("1000000 float sum -1", "60.00", "N/A", "N/A"), "allreduce" },
    { ROW ("1000000 float sum -1", "40.00", "0", "N/A"), "sendrecv" },
    { ROW ("2000000 half sum 0", "40.00", "0", "0"), "reduce" },
    { ROW ("1000000 float 3", "40.00", "0e+00", "0e+00"), "broadcast" },
    { ROW ("250000 float sum", "30.00", "2e-07", "2e-07"), "reducescatter" },
    { ROW ("250000 float none -1", "30.00", "0", "0"), "allgather" },
    { ROW ("250000 float none -1", "30.00", "0", "N/A"), "alltoall" },
  };
  const char *unchecked = RANKS COLUMNS ROW ("250000 float none -1", "30.00", "N/A", "N/A");

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *text = g_strconcat (RANKS COLUMNS, cases[i][0], NULL);
    g_autofree char *expected = g_strconcat (cases[i][1], " 2x2 4000000 100; ", NULL);
    assert_reads ("job.out", text, NONE, expected);
  }
  assert_refused ("job.out", unchecked,
                  "line 6: the log does not name its operator, which may be allgather or alltoall");
  assert_reads ("All-To-All.out", unchecked, NONE, "alltoall 2x2 4000000 100; ");
}

static void
ranks_come_from_the_list_the_rows_or_the_name (G_GNUC_UNUSED void **state)
{
  const char *bare = COLUMNS ALLREDUCE_ROW,
             *excerpt = RANK (0, "a") RANK (1, "a") COLUMNS ALLREDUCE_ROW;
  TuttiMeasurementDefaults defaults = NONE;

  assert_reads ("9x9.log", RANKS COLUMNS ALLREDUCE_ROW, NONE, "allreduce 2x2 4000000 100; ");
  assert_reads ("nccl_N4_G1.log", bare, NONE, "allreduce 4x1 4000000 100; ");
  assert_refused ("2x8.log", bare, "ran on 4 ranks, which 2 nodes of 8 devices are not");
  assert_refused ("job.out", excerpt, "nothing says on how many");
  defaults.node_size = 8;
  assert_reads ("job.out", bare, defaults, "allreduce 1x4 4000000 100; ");
  defaults.nodes = 4;
  assert_reads ("2x2.log", bare, defaults, "allreduce 4x1 4000000 100; ");
  assert_refused ("job.out",
                  RANK (0, "a") RANK (1, "b") RANK (2, "b") RANK (3, "b") COLUMNS ALLREDUCE_ROW,
                  "1 row that cannot be simulated");
}

static void
rows_survive_other_output (G_GNUC_UNUSED void **state)
{
  assert_reads (
      "job.out",
      "# Collective test starting: all_reduce_perf\n" RANKS COLUMNS " 0:   8  2  float  sum  -1"
      "3f2a:11:12 [0] NCCL INFO Channel 00 : 0 1\n"
      " 1: b:13:14 [1] NCCL INFO Connected all rings\n"
      " 0:   17.93  0.00  0.00  0"
      "[2025-01-01 10:00:00] a:11:12 [0] x.cc:9 NCCL WARN slow\n"
      " 0:   17.72  0.00  0.00  0\n"
      "[1,0]<stdout>:  16  4  float  sum  -1  17.65  0.00  0.00  3  17.63  0.00  0.00  0\n"
      "  32  8  float  sum  -1  17.54  0.00  0.00  0  17.43  0.00\n"
      "  4000000  1000000  float  sum  -1  10.00  40.00  60.00  0  100.00  40.00  60.00  0\n"
      "  160000000000  40000000000  float  sum  -1  1.6e+07  10.24  15.36  0  1.6e+07  10.24  "
      "15.36  0\n"
      "# Collective test starting: gather_perf\n" RANKS COLUMNS ROW (
          "250000 float none 0", "30.00", "0", "0") "# nThread 1\n" RANK (0, "a")
          RANK (1, "b") "#  size  count  type  redop  root  time  algbw  busbw #wrong i_min i_max  "
                        "time  algbw  busbw #wrong i_min i_max timestamp\n"
                        "  4000  1000  float  none  1  4.00  1.00  1.00  0  3 5  4.00  1.00  1.00  "
                        "0  3 5  2025-01-01 10:00:00\n",
      NONE,
      "allreduce 2x2 8 17.93; allreduce 2x2 160000000000 15625000; broadcast 2x1 4000 4; "
      "1 row with a wrong result, 2 rows cut short or garbled, 1 row that cannot be simulated, 3 "
      "lines of other output");
  assert_refused ("old.log", "#  bytes  N  type  op  time  algbw  busbw  res\n", "March 2019");
}

/* Returns: (transfer full): @text with @prefix before each line, whose @ is the line's number. */
static char *
with_prefix (const char *text, const char *prefix, gboolean keeps_hashes)
{
  g_auto (GStrv) lines = g_strsplit (text, "\n", -1);
  GString *log = g_string_new (NULL);

  for (int i = 0; lines[i][0] != '\0'; i++) {
    g_autofree char *number = g_strdup_printf ("%d", 7 + i);
    g_string_append_printf (log, "%s%s\n", prefix, lines[i]);
    g_string_replace (log, "@", number, 0);
  }
  if (!keeps_hashes)
    g_string_replace (log, "#", "", 0);
  return g_string_free (log, FALSE);
}

static void
any_prefix_is_taken_off (G_GNUC_UNUSED void **state)
{
  static const char *const prefixes[] = {
    "",
    " 0: ",
    "[1,0]<stdout>:",
    "Mon Jan  5 10:00:@ 2026[1,0]<stdout>:",
    "[default0]:",
    "[pod/nccl-launcher-x7k/main] 2026-01-05T10:00:@.123Z ",
    "nccl-1  | ",
    "0 | ",
    "\x1b[36m(head, rank=0, pid=1234)\x1b[0m ",
    "2026-01-05T10:00:@.123456789+08:00 ",
    "2026-01-05T10:00:@.1-05:00 stdout F ",
    "Jan 05 10:00:@ node1 bash[77]: ",
    "10:00:@ [0] ",
    "17676072@.25\t",
    "17676072@ ",
  };
  const char *nccl = "# Using devices\n" RANKS COLUMNS ALLREDUCE_ROW
                     "  8  2  float  sum  -1a:11:12 [0] NCCL INFO Connected all rings\n"
                     "  17.93  0.00  0.00  0  17.72  0.00  0.00  0\n";
  const char *hccl = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
                     "8192 | 100.00 | 0.08192 | success\n";

  for (size_t i = 0; i < 2 * G_N_ELEMENTS (prefixes); i++) {
    g_autofree char *first = with_prefix (nccl, prefixes[i / 2], i % 2 == 0);
    g_autofree char *second = with_prefix (hccl, prefixes[i / 2], TRUE);
    assert_reads ("job.out", first, NONE,
                  "allreduce 2x2 4000000 100; allreduce 2x2 8 17.93; 1 line of other output");
    assert_reads ("reduce_2x8", second, NONE, "reduce 2x8 8192 100; ");
  }
  assert_reads ("job.out", RANKS COLUMNS "#" ALLREDUCE_ROW ALLREDUCE_ROW, NONE,
                "allreduce 2x2 4000000 100; ");
}

static void
the_json_of_nccl_tests_is_read (G_GNUC_UNUSED void **state)
{
  g_autofree char *text = g_strdup (
      "{'args': ['./build/all_gather_perf', '-J', 'm.json'], 'config': {'devices': ["
      "{'rank': 0, 'hostname': 'a'}, {'rank': 1, 'hostname': 'a'},"
      "{'rank': 2, 'hostname': 'b'}, {'rank': 3, 'hostname': 'b'}]}, 'results': ["
      "{'size': 4000000, 'count': 250000, 'type': 'float', 'redop': 'none', 'root': '    -1',"
      " 'out_of_place': {'time': 100.000000, 'alg_bw': 40.0, 'bus_bw': 30.0, 'nwrong': null},"
      " 'in_place': {'time': 200.0, 'alg_bw': 20.0, 'bus_bw': 15.0, 'nwrong': null}},"
      "{'size': 16000000000, 'count': 1000000000, 'type': 'float', 'out_of_place': null,"
      " 'in_place': {'time': 300000.25, 'alg_bw': 53.333289, 'bus_bw': 39.999967}},"
      "{'size': 16, 'count': 1, 'type': 'float',"
      " 'out_of_place': {'time': 8, 'alg_bw': 0.002, 'bus_bw': 0.0015, 'nwrong': 2.0}},"
      "{'size': 16, 'count': 1, 'type': 'float', 'out_of_place': {'cpu_time': 8}},"
      "{'size': 16}]}");

  assert_reads ("m.json", g_strdelimit (text, "'", '"'), NONE,
                "allgather 2x2 4000000 100; allgather 2x2 16000000000 300000.25; 1 row with a "
                "wrong result, 1 row cut short or garbled, 1 row that cannot be simulated");
}

static void
hccl_test_needs_its_operator_and_size (G_GNUC_UNUSED void **state)
{
  const char *log = "the minbytes is 8192, maxbytes is 16384, iters is 20, warmup_iters is 10\n"
                    "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
                    "  8192            | 100.00         | 0.08192              | NULL\n"
                    "16384             | 102.40         | 0.16000              | failed\n";

  assert_reads ("reduce_scatter_test-2x8.txt", log, NONE,
                "reducescatter 2x8 8192 100; 1 row with a wrong result");
  assert_reads ("reduce_2x8", log, (TuttiMeasurementDefaults){ TUTTI_SCATTER, 3, 4, 0 },
                "scatter 3x4 8192 100; 1 row with a wrong result");
  assert_refused ("2x8.txt", log, "does not name its operator");
  assert_refused ("allgather_and_reduce_2x8.txt", log, "does not name its operator");
  assert_refused ("reduce.txt", log, "nothing says on how many");
}

static void
real_logs_are_read (G_GNUC_UNUSED void **state)
{
  /* The last row of each. */
  static const struct {
    const char *name;
    guint n_rows;
    TuttiOperator op;
    int nodes, devices;
    uint64_t bytes;
    double microseconds;
  } logs[] = {
    { "hccl-test_allreduce_1x8", 14, TUTTI_ALLREDUCE, 1, 8, 67108864, 2630.2 },
    { "nccl-tests-2.17.1_allreduce_2x4", 25, TUTTI_ALLREDUCE, 2, 4, 134217728, 1916.4 },
    { "nccl-tests-2.17.8_five-ops_10x1", 50, TUTTI_SENDRECV, 10, 1, 17179869184, 691104 },
    { "nccl-tests-2021_allreduce_1x4", 24, TUTTI_ALLREDUCE, 1, 4, 33554432, 447.3 },
    { "nccl-tests-2021_broadcast_1x8", 24, TUTTI_BROADCAST, 1, 8, 33554432, 217.0 },
    { "nccl-tests-2025_allgather_2x4_debug", 27, TUTTI_ALLGATHER, 2, 4, 8589934592, 76968 },
    { "nccl-tests_allreduce_1x8_mpirun-prefix", 32, TUTTI_ALLREDUCE, 1, 8, 17179869184, 62239 },
    { "nccl-tests_allreduce_2x8_srun-prefix", 32, TUTTI_ALLREDUCE, 2, 8, 17179869184, 66132 },
  };
  TuttiSkipped skipped;

  if (!g_file_test (LOGS, G_FILE_TEST_IS_DIR))
    skip ();
  for (size_t i = 0; i < G_N_ELEMENTS (logs); i++) {
    g_autoptr (GError) error = NULL;
    g_autofree char *path = g_strconcat (LOGS "/", logs[i].name, ".log", NULL);
    g_autoptr (GArray) rows = read_path (path, NONE, &skipped, &error);
    assert_no_error (error);
    assert_int_equal (rows->len, logs[i].n_rows);
    assert_int_equal (skipped.broken + skipped.wrong + skipped.unsupported, 0);

    const TuttiMeasurement *last = &g_array_index (rows, TuttiMeasurement, rows->len - 1);
    assert_true (last->op == logs[i].op && last->bytes == logs[i].bytes);
    assert_true (last->nodes == logs[i].nodes && last->devices_per_node == logs[i].devices);
    assert_close (last->seconds * 1e6, logs[i].microseconds, 1e-12);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (csv_may_be_written_in_many_ways),
    cmocka_unit_test (doubtful_csv_is_refused_with_its_line),
    cmocka_unit_test (the_output_of_run_brings_its_choice),
    cmocka_unit_test (the_columns_of_a_log_show_its_operator),
    cmocka_unit_test (ranks_come_from_the_list_the_rows_or_the_name),
    cmocka_unit_test (rows_survive_other_output),
    cmocka_unit_test (any_prefix_is_taken_off),
    cmocka_unit_test (the_json_of_nccl_tests_is_read),
    cmocka_unit_test (hccl_test_needs_its_operator_and_size),
    cmocka_unit_test (real_logs_are_read),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
