/* A failure must reach every member: without the bootstrap server, and before the member exists. */
#include "base/core/error.h"
#include "exec/os/clock.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#define COUNT (1 << 16)

/* Ranks that receive nothing end with a timeout, which no test here expects. */
#define TIMEOUT 20

static GError *
try_ring (RigRank *rank, const int *members, int n_members, uint64_t count)
{
  g_autoptr (TuttiComm) comm = tutti_comm_new (rank->engine, 1, members, n_members, TIMEOUT, NULL);
  g_autoptr (TuttiTeam) team = tutti_team_new (rank->cluster, members, n_members);
  g_autofree float *data = g_new0 (float, count);
  g_autoptr (TuttiCache) cache = tutti_cache_new (
      comm, team, (TuttiLimits){ RIG_SCRATCH, FALSE, TUTTI_FOR_TUTTI }, rig_choose, rank);
  const TuttiCall call = { .op = TUTTI_ALLREDUCE,
                           .in_place = TRUE,
                           .count = count,
                           .rank = tutti_comm_rank (comm),
                           .n_ranks = n_members };
  GError *error = NULL;

  rank->choice.algo = g_intern_string ("ring");
  tutti_cache_run (cache, &call, &(TuttiBuffers){ data, data, rank->scratch }, &error);
  return error;
}

static const int everyone[] = { 0, 1, 2, 3, 4, 5, 6, 7 };

/* The others stay, and do nothing, until all have their error. */
static void
miss_a_rank (RigRank *rank)
{
  const int leaver = *(const int *) rank->job->data;

  if (rank->rank == leaver)
    rig_leave (rank);
  rig_end_server (rank);
  if (rank->rank != leaver) {
    g_autoptr (GError) error = try_ring (rank, everyone, rank->size, COUNT);
    g_autofree char *name = g_strdup_printf ("rank %d", leaver);
    rig_assert_says (error, name);
    g_assert_error (error, TUTTI_ERROR, TUTTI_ERROR_LOST);
  }
  rig_meet (rank);
}

/* Nobody dials rank 0, so only its closed listener shows that it has gone. */
static void
test_loss_without_the_server (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 4, .per_node = 2, .data = &(int){ 0 } }, miss_a_rank);
  rig_run ((RigJob){ .nodes = 2, .per_node = 4, .data = &(int){ 2 } }, miss_a_rank);
}

static void
disagree (RigRank *rank)
{
  rig_end_server (rank);

  g_autoptr (GError) error = try_ring (rank, everyone, rank->size, COUNT + 64 * (rank->rank == 2));
  g_assert_error (error, TUTTI_ERROR, TUTTI_ERROR_MISMATCH);
  rig_assert_says (error, "65600");
  rig_meet (rank);
}

static void
test_mismatch_without_the_server (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 7 }, disagree);
  rig_run ((RigJob){ .nodes = 7, .per_node = 1 }, disagree);
}

/* Aborts arrive in order, so the one of the rig's communicator shows that the other has come. */
static void
abort_early (RigRank *rank)
{
  g_autoptr (GError) reason = g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH, "too early");
  const double deadline = tutti_now () + TIMEOUT;

  if (*(const gboolean *) rank->job->data)
    rig_end_server (rank);
  if (rank->rank == 0) {
    g_autoptr (TuttiComm) comm = tutti_comm_new (rank->engine, 1, NULL, 0, TIMEOUT, NULL);
    tutti_comm_abort (comm, reason);
    tutti_comm_abort (rank->comm, reason);
  } else {
    while (tutti_comm_check (rank->comm, NULL) && tutti_now () < deadline)
      g_usleep (1000);

    g_autoptr (GError) error = try_ring (rank, everyone, rank->size, COUNT);
    rig_assert_says (error, "too early");
  }
  rig_meet (rank);

  /* Rank 0 now reads the bootstrap server's echo of its abort, which must not fail a later
   * communicator. */
  g_assert_false (tutti_comm_check (rank->comm, NULL));
  g_assert_null (try_ring (rank, everyone, rank->size, COUNT));
  rig_meet (rank);
}

static void
test_abort_before_the_communicator (void **state G_GNUC_UNUSED)
{
  for (gboolean ends_server = FALSE; ends_server <= TRUE; ends_server++)
    rig_run ((RigJob){ .nodes = 2, .per_node = 2, .data = &ends_server }, abort_early);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_loss_without_the_server),
    cmocka_unit_test (test_mismatch_without_the_server),
    cmocka_unit_test (test_abort_before_the_communicator),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
