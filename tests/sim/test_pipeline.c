/* Each schedule against the closed forms of its paper. */
#include "sim/workload/pipeline.h"
#include "tests/testing.h"

enum { MAX_CHUNKS = 64 };

/* A stage's seconds forwards, backwards for inputs, and backwards for weights. */
typedef struct {
  double f, b, w;
} PassTimes;

static double
bubble_of (TuttiPipeline pipeline, PassTimes times)
{
  const double v = pipeline.vpp;
  TuttiPassSeconds seconds[MAX_CHUNKS];

  assert_true (tutti_pipeline_check (&pipeline, NULL));
  for (int i = 0; i < MAX_CHUNKS; i++)
    seconds[i] =
        (TuttiPassSeconds){ { times.f / v, (times.b + times.w) / v, times.b / v, times.w / v } };
  return tutti_pipeline_time (&pipeline, seconds, NULL) -
         pipeline.n_micro_batches * (times.f + times.b + times.w);
}

/* In micro-batches through a whole stage. */
static double
in_flight (TuttiPipeline pipeline, int stage)
{
  double kept[MAX_CHUNKS];

  for (int i = 0; i < MAX_CHUNKS; i++)
    kept[i] = 1.0 / pipeline.vpp;
  return tutti_pipeline_peak (&pipeline, stage, kept);
}

static const PassTimes plain = { 3, 4, 2 };

static void
gpipe_and_1f1b_follow_their_formulas (G_GNUC_UNUSED void **state)
{
  for (int p = 1; p <= 8; p++) {
    for (int m = 1; m < 200; m += 1 + m / 4) {
      const TuttiPipeline gpipe = { TUTTI_GPIPE, p, 1, m }, flush = { TUTTI_1F1B, p, 1, m };

      assert_float_equal (bubble_of (gpipe, plain), (p - 1) * 9, 1e-6);
      assert_float_equal (bubble_of (flush, plain), (p - 1) * 9, 1e-6);
      for (int stage = 0; stage < p; stage++) {
        assert_float_equal (in_flight (gpipe, stage), m, 1e-6);
        assert_float_equal (in_flight (flush, stage), MIN (p - stage, m), 1e-6);
      }
    }
  }
}

/* The memory is that of Korthikanti et al., 2022. The bubble holds for any batch that fills p. */
static void
interleaved_follows_its_formulas (G_GNUC_UNUSED void **state)
{
  for (int p = 2; p <= 8; p++) {
    for (int v = 2; v <= 5; v++) {
      for (int m = p; m < 200; m += 1 + m / 8) {
        const TuttiPipeline pipeline = { TUTTI_1F1B, p, v, m };

        assert_float_equal (bubble_of (pipeline, plain), (p - 1) * 9.0 / v, 1e-6);
        if (m % p == 0 && m > p)
          assert_float_equal (in_flight (pipeline, 0), p * (1 + (p - 1.0) / (p * v)), 1e-6);
      }
    }
  }
}

static void
zero_bubble_follows_its_formulas (G_GNUC_UNUSED void **state)
{
  for (int p = 1; p <= 8; p++) {
    for (int m = p; m < 200; m += 1 + m / 4) {
      const TuttiPipeline pipeline = { TUTTI_ZERO_BUBBLE, p, 1, m };

      assert_float_equal (bubble_of (pipeline, plain), (p - 1) * (3 + 4 - 2), 1e-6);
      assert_float_equal (bubble_of ((TuttiPipeline){ TUTTI_ZERO_BUBBLE, p, 2, m }, plain),
                          (p - 1) * (3 + 4 - 2) / 2.0, 1e-6);
      for (int stage = 0; stage < p; stage++)
        assert_float_equal (in_flight (pipeline, stage), p, 1e-6);
    }
  }
}

/* DeepSeek-V3's table 2 has (p / 2 - 1) (F&B + B - 3 W), where B includes W. As in its figure,
 * the rest of B takes as long as F. */
static void
dualpipe_follows_its_formulas (G_GNUC_UNUSED void **state)
{
  for (int p = 2; p <= 16; p += 2) {
    for (int m = 2 * p; m < 200; m += 14) {
      const TuttiPipeline pipeline = { TUTTI_DUALPIPE, p, 1, m };

      assert_float_equal (bubble_of (pipeline, (PassTimes){ 1, 1, 1 }), (p / 2.0 - 1) * (3 + 2 - 3),
                          1e-6);
      assert_float_equal (bubble_of (pipeline, (PassTimes){ 3, 3, 2 }),
                          (p / 2.0 - 1) * (8 + 5 - 3 * 2), 1e-6);
      for (int stage = 0; stage < p; stage++)
        assert_float_equal (in_flight (pipeline, stage), p + 1, 1e-6);
    }
  }
}

static void
check_complete (const TuttiPipeline *pipeline)
{
  const TuttiPassSeconds seconds[MAX_CHUNKS] = { 0 };
  const int n_chunks = tutti_pipeline_chunks (pipeline), m = pipeline->n_micro_batches;
  g_autoptr (GArray) timeline = g_array_new (FALSE, FALSE, sizeof (TuttiTimedPass));
  g_autofree int *done = g_new0 (int, (size_t) n_chunks *m);

  tutti_pipeline_time (pipeline, seconds, timeline);
  for (guint i = 0; i < timeline->len; i++) {
    const TuttiTimedPass *timed = &g_array_index (timeline, TuttiTimedPass, i);
    const TuttiStagePass *pass = &timed->pass;
    int *own = &done[pass->chunk * m + pass->micro_batch];

    assert_int_equal (timed->stage,
                      tutti_pipeline_stage (pipeline, pass->chunk, pass->micro_batch));
    assert_int_equal (*own, pass->kind == TUTTI_PASS_FORWARD   ? 0
                            : pass->kind == TUTTI_PASS_WEIGHTS ? 2
                                                               : 1);
    *own += pass->kind == TUTTI_PASS_BACKWARD ? 2 : 1;
  }
  for (int i = 0; i < n_chunks * m; i++)
    assert_int_equal (done[i], 3);
}

static void
every_pass_runs_once_and_in_order (G_GNUC_UNUSED void **state)
{
  for (TuttiPipelineKind kind = 0; kind <= TUTTI_DUALPIPE; kind++)
    for (int p = 1; p <= 10; p++)
      for (int v = 1; v <= 3; v++)
        for (TuttiPipeline each = { kind, p, v, 1 }; each.n_micro_batches <= 4 * p;
             each.n_micro_batches++)
          if (tutti_pipeline_check (&each, NULL))
            check_complete (&each);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (gpipe_and_1f1b_follow_their_formulas),
    cmocka_unit_test (interleaved_follows_its_formulas),
    cmocka_unit_test (zero_bubble_follows_its_formulas),
    cmocka_unit_test (dualpipe_follows_its_formulas),
    cmocka_unit_test (every_pass_runs_once_and_in_order),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
