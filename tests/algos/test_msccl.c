/* MSCCL programs: our own, random ones, broken ones, and published samples if they are present. */
#include "algos/checker/checker.h"
#include "algos/msccl/msccl.h"
#include "algos/rounds/lower.h"
#include "base/core/error.h"
#include "tests/testing.h"
#include "topologies/description/load.h"

#define SAMPLES "../shared/data/formats/msccl/"

static TuttiAlgorithm *
load (const char *text, GError **error)
{
  return tutti_msccl_load ("test.xml", text, strlen (text), error);
}

/* Returns: the recipe's scratch in bytes. */
static uint64_t
prove (const TuttiAlgorithm *algorithm, TuttiCall call, uint64_t buffer_bytes, GError **error)
{
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  TuttiRecipe recipe = { .choice.engine = TUTTI_ENGINE_AICPU,
                         .window = 1,
                         .algorithm = algorithm,
                         .limits.buffer_bytes = buffer_bytes,
                         .length = call.count };
  TuttiProof proof;

  call.op = __builtin_ctz (algorithm->operators);
  if (!algorithm->prepare (&recipe, &call, error))
    return 0;
  for (call.rank = 0; call.rank < call.n_ranks; call.rank++)
    g_ptr_array_add (schedules, tutti_recipe_schedule (&recipe, &call));
  tutti_prove ((TuttiSchedule **) schedules->pdata, call.n_ranks, 0, &proof, error);
  assert_true (recipe.scratch_bytes <= buffer_bytes);
  return recipe.scratch_bytes;
}

/* Returns: the sum of the numbers of the groups of all sends, less that of all receives. */
static uint64_t
balance_of_groups (TuttiSchedule *lowered)
{
  uint64_t balance = 0, group = 0;

  for (uint64_t index = 0; index < tutti_schedule_writer (lowered)->n_loops; index++) {
    const TuttiLoop *loop = tutti_schedule_loop (lowered, index, NULL);
    for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++)
      if (op->launch == TUTTI_GROUP_LAUNCH)
        group = op->tag;
      else if (tutti_op_is_transfer (op))
        balance += op->kind == TUTTI_OP_SEND ? group : -group;
  }
  return balance;
}

/* As on GPUs, each rank works out its rounds alone. Every other one is in place, from @first on. */
static void
prove_rounds (const TuttiAlgorithm *algorithm, int n_ranks, int first, GError **error)
{
  g_autoptr (TuttiCluster) cluster = tutti_cluster_of_hosts (1, n_ranks, NULL);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, (TuttiShape){ n_ranks, 1 }, 0);
  g_autofree TuttiRecipe *recipes = g_new (TuttiRecipe, n_ranks);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  TuttiProof proof;
  uint64_t balance = 0;

  for (int rank = 0; rank < n_ranks && *error == NULL; rank++) {
    const TuttiCall call = { __builtin_ctz (algorithm->operators), .rank = rank, .n_ranks = n_ranks,
                             .in_place = rank % 2 == first, .count = 384 };
    recipes[rank] = (TuttiRecipe){ .choice = { .digest = "", .engine = TUTTI_ENGINE_ROUNDS },
                                   .window = 1,
                                   .algorithm = algorithm,
                                   .team = team,
                                   .limits.buffer_bytes = TUTTI_DEFAULT_BUFFER,
                                   .length = call.count };
    if (algorithm->prepare (&recipes[rank], &call, error))
      g_ptr_array_add (schedules, tutti_lower (&recipes[rank], &call, error));
  }
  if (*error != NULL ||
      !tutti_prove ((TuttiSchedule **) schedules->pdata, n_ranks, 0, &proof, error))
    return;
  for (int rank = 0; rank < n_ranks; rank++)
    balance += balance_of_groups (schedules->pdata[rank]);
  assert_int_equal (balance, 0);
}

static void
prove_every_way (const char *text, int n_ranks)
{
  const uint64_t counts[] = { 0, 1, 5, 384, 10007 };
  g_autoptr (GError) error = NULL;
  TuttiAlgorithm *algorithm = load (text, &error);

  for (size_t i = 0; i < 4 * G_N_ELEMENTS (counts) && error == NULL; i++) {
    const TuttiCall call = { .n_ranks = n_ranks,
                             .count = counts[i / 4],
                             .in_place = i % 2,
                             .redop = i % 3 == 0 ? TUTTI_AVG : TUTTI_SUM };
    prove (algorithm, call, i / 2 % 2 ? 20000 : TUTTI_DEFAULT_BUFFER, &error);
  }
  for (int first = 0; first < 2 && error == NULL; first++)
    prove_rounds (algorithm, n_ranks, first, &error);
  if (error != NULL)
    fail_msg ("%s\n%.4000s", error->message, text);
  tutti_msccl_free (algorithm);
}

static char *
contents_of (const char *path)
{
  char *text = NULL;

  assert_true (g_file_get_contents (path, &text, NULL, NULL));
  return g_steal_pointer (&text);
}

static void
test_published_samples (void **state G_GNUC_UNUSED)
{
  g_autoptr (GDir) folder = g_dir_open (SAMPLES, 0, NULL);
  int n_samples = 0;

  if (folder == NULL)
    skip ();
  for (const char *name; (name = g_dir_read_name (folder)) != NULL;) {
    if (!g_str_has_suffix (name, ".xml"))
      continue;
    g_autofree char *path = g_strconcat (SAMPLES, name, NULL);
    g_autofree char *text = contents_of (path);
    prove_every_way (text, (int) g_ascii_strtoll (strstr (text, "ngpus=\"") + 7, NULL, 10));
    n_samples++;
  }
  assert_true (n_samples >= 10);
}

/* A step is "TYPE SOURCE TARGET COUNT", such as "rrc i0 o0 2", and then perhaps the block and step
 * that it waits for. */
static void
append_block (GString *xml, int rank, int block, const char *steps)
{
  g_auto (GStrv) list = g_strsplit (steps, ",", -1);

  g_string_append_printf (xml, "<tb id='%d' send='%d' recv='%d' chan='%d'>", block, 1 - rank,
                          1 - rank, block);
  for (int s = 0; list[s] != NULL; s++) {
    g_auto (GStrv) words = g_strsplit (g_strstrip (list[s]), " ", -1);
    g_string_append_printf (
        xml,
        "\n<step s='%d' type='%s' srcbuf='%c' srcoff='%s' dstbuf='%c' dstoff='%s' "
        "cnt='%s' depid='%s' deps='%s'/>",
        s, words[0], words[1][0], words[1] + 1, words[2][0], words[2] + 1, words[3],
        words[4] != NULL ? words[4] : "-1", words[4] != NULL ? words[5] : "-1");
  }
  g_string_append (xml, "</tb>");
}

/* Two ranks, between bars, with blocks between semicolons. The first step is on line 2. */
static char *
two_ranks (const char *attributes, const char *program)
{
  g_auto (GStrv) ranks = g_strsplit (program, "|", -1);
  GString *xml = g_string_new (NULL);

  g_string_printf (xml, "<algo ngpus='2' %s>", attributes);
  for (int rank = 0; rank < 2; rank++) {
    g_auto (GStrv) blocks = g_strsplit (ranks[ranks[1] != NULL ? rank : 0], ";", -1);
    g_string_append_printf (xml, "<gpu id='%d' s_chunks='8'>", rank);
    for (int block = 0; blocks[block] != NULL; block++)
      append_block (xml, rank, block, blocks[block]);
    g_string_append (xml, "</gpu>");
  }
  return g_string_free (g_string_append (xml, "</algo>"), FALSE);
}

#define ALLREDUCE "coll='allreduce' nchunksperloop='2' "
#define EXCHANGE "s i0 i0 2, rrc i0 i0 2"

static void
test_small_programs (void **state G_GNUC_UNUSED)
{
  const char *const cases[][2] = {
    { ALLREDUCE "inplace='1'", EXCHANGE },
    { ALLREDUCE "inplace='0'", EXCHANGE ", cpy i0 o0 2" },
    { ALLREDUCE "inplace='1' outofplace='1'", "s i0 i0 2, rrc i0 o0 2" },
    /* The output is written while the input is still needed, and then as a scratch. */
    { ALLREDUCE "inplace='0'", "s i0 i0 2, r o0 o0 2, re i0 o0 2" },
    { ALLREDUCE "inplace='0'",
      "s i0 i0 1, r o1 o1 1, cpy i0 o0 1, re o1 o0 1, s i1 i1 1, rrc i1 o1 1" },
    { ALLREDUCE "inplace='1'", "s i0 i0 2, r s0 s0 2, cpy s0 s1 2; nop i-1 o-1 0 0 2, re s1 o0 2" },
    { "coll='reduce_scatter' nchunksperloop='4' inplace='1'",
      "s i2 i2 2, r i2 i2 2, re i2 o0 2 | s i0 i0 2, rrc i2 i2 2" },
    { "coll='reducescatter' nchunksperloop='2' inplace='0'",
      "s i1 i1 1, rrc i0 o0 1 | s i0 i0 1, rrc i1 o0 1" },
    { "coll='allgather' nchunksperloop='4' inplace='0'",
      "cpy i0 o0 2, s i0 i0 2, r o2 o2 2 | s i0 i0 2, r o0 o0 2; cpy i0 o2 2" },
    { "coll='allgather' nchunksperloop='2' inplace='1'",
      "s o0 o0 1, r o1 o1 1 | s i0 i0 1, r o0 o0 1" },
    { "coll='alltoall' nchunksperloop='2' inplace='1'",
      "s i1 i1 1, r i1 i1 1 | s i0 i0 1, r o0 o0 1" },
    { "coll='alltoall' nchunksperloop='2' inplace='0'",
      "r o1 o1 1, s i1 i1 1, cpy i0 o0 1 | s i0 i0 1, r o0 o0 1, cpy i1 o1 1" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *text = two_ranks (cases[i][0], cases[i][1]);
    prove_every_way (text, 2);
  }
}

/* Both ranks make the same random moves of four chunks among all buffers, some through the peer.
 * Two such trips cancel, so a model of who holds whose chunk can finish any of them as an
 * allreduce. */
static char *
random_program (GRand *random, gboolean in_place)
{
  enum { N = 4, PLACES = 3 * N, NOTHING = -1 };
  GString *steps = g_string_new ("cpy i0 s4 4");
  int held[PLACES]; /* the chunk, plus N if it is the peer's */

  for (int i = 0; i < PLACES; i++)
    held[i] = i < N ? i : NOTHING;
  for (int move = 0; move < 12; move++) {
    const int count = g_rand_int_range (random, 1, 4), travels = g_rand_boolean (random);
    int ends[2], moved[N];
    for (int i = 0; i < 2; i++)
      ends[i] = g_rand_int_range (random, 0, 3 - in_place) * N +
                g_rand_int_range (random, 0, N - count + 1);
    gboolean known = TRUE;
    for (int i = 0; i < count; i++)
      known &= (moved[i] = held[ends[0] + i]) != NOTHING;
    if (!known)
      continue;
    for (int i = 0; i < count; i++)
      held[ends[1] + i] = moved[i] ^ travels * N;
    for (int i = 0; i <= travels; i++)
      g_string_append_printf (steps, ", %s %c%d %c%d %d",
                              !travels ? "cpy"
                              : i == 0 ? "s"
                                       : "r",
                              "iso"[ends[0] / N], ends[0] % N, "iso"[ends[1] / N], ends[1] % N,
                              count);
  }
  for (int chunk = 0; chunk < N; chunk++) {
    int place = PLACES - 1;
    while (place >= 0 && held[place] != chunk + N)
      place--;
    if (place >= 0)
      g_string_append_printf (steps, ", re %c%d s%d 1", "iso"[place / N], place % N, N + chunk);
    else
      g_string_append_printf (steps, ", s s%d s0 1, rrc s%d s%d 1", N + chunk, N + chunk,
                              N + chunk);
  }
  return g_string_free (g_string_append (steps, ", cpy s4 o0 4"), FALSE);
}

static void
test_random_programs (void **state G_GNUC_UNUSED)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (3);

  for (int i = 0; i < 200; i++) {
    g_autofree char *program = random_program (random, i % 2);
    g_autofree char *text = two_ranks (i % 2 ? "coll='allreduce' nchunksperloop='4' inplace='1'"
                                             : "coll='allreduce' nchunksperloop='4' inplace='0'",
                                       program);
    prove_every_way (text, 2);
  }
}

static uint64_t
scratch_of (const char *text, int n_ranks, gboolean in_place)
{
  g_autoptr (GError) error = NULL;
  TuttiAlgorithm *algorithm = load (text, &error);
  const TuttiCall call = { .n_ranks = n_ranks, .count = 1000, .in_place = in_place };

  assert_no_error (error);
  const uint64_t bytes = prove (algorithm, call, TUTTI_DEFAULT_BUFFER, &error);
  assert_no_error (error);
  tutti_msccl_free (algorithm);
  return bytes;
}

static void
test_only_what_is_needed_is_staged (void **state G_GNUC_UNUSED)
{
  g_autofree char *exchange = two_ranks (ALLREDUCE "inplace='1'", EXCHANGE);
  g_autofree char *ring = contents_of ("examples/ring-allreduce.xml");

  assert_int_equal (scratch_of (exchange, 2, FALSE), 0);
  assert_int_equal (scratch_of (exchange, 2, TRUE), 4000);
  /* Two partial sums of 250 elements are in flight. */
  assert_int_equal (scratch_of (ring, 4, TRUE), 2000);
  prove_every_way (ring, 4);
}

static void
expect_error (const char *text, TuttiErrorCode code, const char *message)
{
  g_autoptr (GError) error = NULL;
  TuttiAlgorithm *algorithm = load (text, &error);

  if (algorithm != NULL) {
    prove (algorithm, (TuttiCall){ .n_ranks = 2, .count = 10 }, 1000, &error);
    tutti_msccl_free (algorithm);
  }
  assert_error_says (error, message);
  assert_int_equal (error->code, code);
}

static void
test_faulty_programs (void **state G_GNUC_UNUSED)
{
  const char *const cases[][2] = {
    { "rrc i0 i0 2, s i0 i0 2",
      "test.xml:2: rank 0, tb 0 step 0 is in a deadlock: it waits for rank 1, "
      "tb 0 step 1, which waits for rank 1, tb 0 step 0, which waits" },
    { "nop i0 i0 0 0 0", "it waits for itself" },
    { EXCHANGE "| s i0 i0 2", "test.xml:2: rank 0, tb 0 step 0 has no matching receive on rank 1" },
    { EXCHANGE "| rrc i0 i0 2", "test.xml:3: rank 0, tb 0 step 1 has no matching send on rank 1" },
    { EXCHANGE "| s i0 i0 1, rrc i0 i0 2", "has cnt=\"2\", but its send on line 4 has cnt=\"1\"" },
    { "s i0 i0 2, r s0 s0 2; re s0 i0 2",
      "races with tb 0 step 0 (line 2) for chunk 0 of the input" },
    { "cpy i0 s0 1; cpy i0 s0 1", "races with tb 0 step 0 (line 2) for chunk 0 of the scratch" },
    { "re s3 i0 1", "reads chunk 3 of the scratch, which nothing has written" },
    { "s i0 i0 1, rrc i1 i1 1", "reduces chunk 1 with chunk 0" },
    { "cpy i0 i1 1", "rank 0: chunk 1 of the output ends with the data of another chunk" },
    { "s i0 i0 2, r i0 i0 2", "rank 0: output[0] lacks the contribution of rank 0; last written by "
                              "operation 2 (tb 0 step 1: recv" },
    { EXCHANGE ", re i1 i1 1", "output[5] has the contribution of rank 0 twice" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *text = two_ranks (ALLREDUCE "inplace='1'", cases[i][0]);
    expect_error (text, TUTTI_ERROR_FAULTY, cases[i][1]);
  }

  g_autofree char *two_blocks = two_ranks (ALLREDUCE "inplace='1'", "s i0 i0 1; s i1 i1 1");
  g_autoptr (GString) one_channel = g_string_new (two_blocks);
  g_string_replace (one_channel, "chan='1'", "chan='0'", 0);
  expect_error (one_channel->str, TUTTI_ERROR_FAULTY, "shares its peer and channel with tb 0");
}

static void
test_malformed_files (void **state G_GNUC_UNUSED)
{
  const char *const edits[][3] = {
    { "<algo", "<!DOCTYPE algo [<!ENTITY two '2'>]><algo",
      "test.xml:1: an MSCCL file has no DOCTYPE" },
    { "<algo", "<system", "unexpected <system>" },
    { "/>", "><step/></step>", "test.xml:2: unexpected <step>" },
    { "</algo>", "", "not well-formed XML" },
    { "cnt='2'", "cnt='&two;'", "test.xml:2: not well-formed XML" },
    { "allreduce", "custom", "coll=\"custom\"; expected one of allreduce, allgather" },
    { "allreduce' nchunksperloop='2", "alltoall' nchunksperloop='3", "needs a multiple of ngpus" },
    { "ngpus='2'", "", "<algo> lacks the attribute ngpus" },
    { "ngpus='2'", "ngpus='3'", "no <gpu> has id=\"2\"" },
    { "ngpus='2'", "ngpus='99999999999999999999'", "expected a whole number from 1 to 4096" },
    { "inplace='1'", "inplace='0' outofplace='0'", "serves no call" },
    { "<gpu id='1'", "<gpu id='0'", "a second <gpu> has id=\"0\"" },
    { "s_chunks='8'", "s_chunks='2000000000'", "s_chunks=\"2000000000\"" },
    { "send='1'", "send='0'", "its own rank" },
    { "send='1'", "send='-1'", "test.xml:2: <step> has type=\"s\", but its <tb> has send=\"-1\"" },
    { "type='rrc'", "type='ra'", "test.xml:3: <step> has type=\"ra\"" },
    { "srcoff='0'", "srcoff='1'",
      "srcoff=\"1\" and cnt=\"2\" overruns the 2 chunks of rank 0's input" },
    { "s='1' type", "s='2' type", "test.xml:3: <step> has s=\"2\", but step 1 of tb 0 is due" },
    { "depid='-1' deps='-1'", "depid='4' deps='0'", "name no step of rank 0" },
  };
  g_autofree char *right = two_ranks (ALLREDUCE "inplace='1'", EXCHANGE);
  g_autofree char *ring = contents_of ("examples/ring-allreduce.xml");

  for (size_t i = 0; i < G_N_ELEMENTS (edits); i++) {
    g_autoptr (GString) text = g_string_new (right);
    assert_int_equal (g_string_replace (text, edits[i][0], edits[i][1], 1), 1);
    expect_error (text->str, TUTTI_ERROR_INPUT, edits[i][2]);
  }
  expect_error ("", TUTTI_ERROR_INPUT, "test.xml: the file is empty");
  expect_error (" \n", TUTTI_ERROR_INPUT, "not well-formed XML");
  expect_error (ring, TUTTI_ERROR_INPUT, "written for 4 ranks, not 2");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_published_samples),
    cmocka_unit_test (test_small_programs),
    cmocka_unit_test (test_random_programs),
    cmocka_unit_test (test_only_what_is_needed_is_staged),
    cmocka_unit_test (test_faulty_programs),
    cmocka_unit_test (test_malformed_files),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
