/* What is read from other processes: frames, handshakes, messages, and strangers at the listener.
 */
#include "base/core/arith.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/server.h"
#include "exec/engine/engine.h"
#include "exec/os/machine.h"
#include "tests/testing.h"
#include "topologies/import/hostlist.h"

#include <poll.h>

static void
test_impossible_frames_are_refused (void **state G_GNUC_UNUSED)
{
  static const TuttiFrame good = { .kind = TUTTI_FRAME_EAGER, .size = 8, .length = 8 };
  static const TuttiFrame bad[] = {
    { .kind = 0 },
    { .kind = TUTTI_FRAME_CREDIT + 1 },
    { .kind = TUTTI_FRAME_EAGER, .size = 8, .length = 12 },
    { .kind = TUTTI_FRAME_EAGER, .size = 6, .length = 6 },
    { .kind = TUTTI_FRAME_EAGER, .size = TUTTI_MAX_EAGER + 4, .length = TUTTI_MAX_EAGER + 4 },
    { .kind = TUTTI_FRAME_CTS, .size = 8, .length = 8 },
    { .kind = TUTTI_FRAME_RTS, .size = TUTTI_MAX_BYTES + 4 },
    { .kind = TUTTI_FRAME_DATA, .length = TUTTI_MAX_FRAGMENT + 4 },
    { .kind = TUTTI_FRAME_CREDIT, .credit = TUTTI_CREDIT + 1 },
    { .kind = TUTTI_FRAME_RTS, .signature.op = TUTTI_N_OPERATORS },
    { .kind = TUTTI_FRAME_RTS, .signature.dtype = TUTTI_N_DTYPES },
    { .kind = TUTTI_FRAME_RTS, .signature.redop = TUTTI_N_REDOPS },
    { .kind = TUTTI_FRAME_RTS, .signature.float8 = TUTTI_N_FLOAT8 },
  };
  TuttiFrame frame;

  assert_true (tutti_frame_parse (&good, sizeof good, &frame, NULL));
  assert_false (tutti_frame_parse (&good, sizeof good - 1, &frame, NULL));
  for (size_t i = 0; i < G_N_ELEMENTS (bad); i++)
    assert_false (tutti_frame_parse (&bad[i], sizeof bad[i], &frame, NULL));
}

static void
test_messages_are_checked_and_made_printable (void **state G_GNUC_UNUSED)
{
  static const TuttiControlMessage bad[] = {
    { .kind = 0 },
    { .kind = TUTTI_MESSAGE_LOST, .rank = -1 },
    { .kind = TUTTI_MESSAGE_PRESENT, .rank = 4 },
    { .kind = TUTTI_MESSAGE_STALLED, .peer = 4 },
    { .kind = TUTTI_MESSAGE_ABORT, .code = 99 },
  };
  TuttiControlMessage endless = { .kind = TUTTI_MESSAGE_ABORT }, message;

  for (size_t i = 0; i < G_N_ELEMENTS (bad); i++)
    assert_false (tutti_message_parse (&bad[i], sizeof bad[i], 4, &message, NULL));
  memset (endless.text, '\033', sizeof endless.text);
  assert_true (tutti_message_parse (&endless, sizeof endless, 4, &message, NULL));
  assert_int_equal (strspn (message.text, "?"), sizeof message.text - 1);
}

typedef struct {
  TuttiRendezvous rendezvous;
  GThread *thread;
  TuttiEngine *engine;
  GError *error;
} Joiner;

static gpointer
join (gpointer data)
{
  Joiner *joiner = data;

  joiner->engine = tutti_engine_new (&joiner->rendezvous, NULL, &joiner->error);
  return NULL;
}

/* Gives each of two joiners the rendezvous of a new bootstrap server. */
static TuttiBootstrapServer *
open_server (Joiner *joiners)
{
  TuttiRendezvous rendezvous = { .n_ranks = 2,
                                 .server = tutti_address_loopback (),
                                 .one_machine = TRUE,
                                 .token = "right",
                                 .timeout = 30 };
  const int listener = tutti_rendezvous_listen (&rendezvous, NULL);

  rendezvous.server = tutti_socket_address (listener);
  for (; rendezvous.rank < 2; rendezvous.rank++)
    joiners[rendezvous.rank] = (Joiner){ .rendezvous = rendezvous };
  return tutti_bootstrap_server_new (listener, "right", FALSE, NULL);
}

/* Both must fail with @message, or both succeed if that is NULL. */
static void
join_both (Joiner *joiners, const char *message)
{
  for (int i = 0; i < 2; i++)
    joiners[i].thread = g_thread_new ("rank", join, &joiners[i]);
  for (int i = 0; i < 2; i++) {
    g_thread_join (joiners[i].thread);
    if (message != NULL)
      assert_error_says (joiners[i].error, message);
    else
      assert_no_error (joiners[i].error);
    g_clear_error (&joiners[i].error);
    tutti_engine_free (joiners[i].engine);
  }
}

static void
test_strangers_take_no_place_and_delay_nobody (void **state G_GNUC_UNUSED)
{
  static const size_t lengths[] = { 0, 3, 2000 };
  Joiner joiners[2];
  G_GNUC_UNUSED g_autoptr (TuttiBootstrapServer) server = open_server (joiners);
  Joiner other_job = joiners[1];
  int strangers[3];
  uint8_t junk[2000];

  for (size_t i = 0; i < sizeof junk; i++)
    junk[i] = tutti_mix (0, i);
  for (int i = 0; i < 3; i++) {
    strangers[i] = tutti_socket_dial (&joiners[0].rendezvous.server);
    assert_true (tutti_socket_await (strangers[i], POLLOUT, 10));
    assert_int_equal (send (strangers[i], junk, lengths[i], MSG_NOSIGNAL), lengths[i]);
  }
  other_job.rendezvous.token = "wrong";
  join (&other_job);
  assert_error_says (other_job.error, "TUTTI_TOKEN");
  g_error_free (other_job.error);
  join_both (joiners, NULL);
  for (int i = 0; i < 3; i++)
    tutti_close (&strangers[i]);
}

static void
test_ranks_must_agree_on_terms (void **state G_GNUC_UNUSED)
{
  Joiner joiners[2];
  G_GNUC_UNUSED g_autoptr (TuttiBootstrapServer) server = open_server (joiners);

  joiners[1].rendezvous.terms = "plan b";
  join_both (joiners, "rank 1 has \"plan b\"");
}

static void
test_ranks_must_agree_on_the_size (void **state G_GNUC_UNUSED)
{
  Joiner joiners[2];
  G_GNUC_UNUSED g_autoptr (TuttiBootstrapServer) server = open_server (joiners);

  joiners[1].rendezvous.n_ranks = 3;
  join_both (joiners, "size of the job");
}

static void
test_missing_ranks_are_named (void **state G_GNUC_UNUSED)
{
  Joiner joiners[2];
  G_GNUC_UNUSED g_autoptr (TuttiBootstrapServer) server = open_server (joiners);

  joiners[1].rendezvous.n_ranks = 4;
  joiners[1].rendezvous.timeout = 0.05;
  join (&joiners[1]);
  assert_error_says (joiners[1].error, "ranks 0, 2 and 3 did not join");
  g_error_free (joiners[1].error);
}

static void
test_first_host_of_a_slurm_list (void **state G_GNUC_UNUSED)
{
  static const char *const cases[][2] = {
    { "a", "a" }, { "a,b", "a" }, { "gpu[03-05,09],login", "gpu03" }, { "r[1,2]n[07-09]", "r1n07" }
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *host = tutti_hostlist_first (cases[i][0], NULL);
    assert_string_equal (host, cases[i][1]);
  }
  assert_null (tutti_hostlist_first ("n[4", NULL));
  assert_null (tutti_hostlist_first (",", NULL));
}

static void
test_crowding_follows_the_processors_allowed (void **state G_GNUC_UNUSED)
{
  const TuttiCard shared[] = { { .n_cpus = 1 }, { .n_cpus = 1 } };
  const TuttiCard apart[] = { { .n_cpus = 1 }, { .machine = 1, .n_cpus = 1 } };

  assert_true (tutti_cards_oversubscribed (shared, 2, 0));
  assert_true (!tutti_cards_oversubscribed (apart, 2, 0) || tutti_machine_cpu_quota () < 1);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_impossible_frames_are_refused),
    cmocka_unit_test (test_messages_are_checked_and_made_printable),
    cmocka_unit_test (test_strangers_take_no_place_and_delay_nobody),
    cmocka_unit_test (test_ranks_must_agree_on_terms),
    cmocka_unit_test (test_ranks_must_agree_on_the_size),
    cmocka_unit_test (test_missing_ranks_are_named),
    cmocka_unit_test (test_first_host_of_a_slurm_list),
    cmocka_unit_test (test_crowding_follows_the_processors_allowed),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
