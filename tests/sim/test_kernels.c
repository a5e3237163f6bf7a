/* The kernel model, against arithmetic on a device with round figures. */
#include "sim/kernels/kernels.h"
#include "tests/cluster-builder.h"
#include "tests/sim/jobs.h"
#include "topologies/description/load.h"

/* 1e14 operations a second are reached, and 1e12 by each core. */
#define FLOPS 1e14
#define TILED "device.cores=100"
#define MEMORY "device.memory_bandwidth=2TB/s device.kernels.memory_efficiency=0.5"

static TuttiCluster *
device_with (const char *settings)
{
  g_autoptr (cJSON) json = cJSON_Parse ("{\"nodes\": 1, \"devices_per_node\": 1, \"device\": "
                                        "{\"flops\": \"200 TFLOP/s\", \"efficiency\": 0.5}}");
  g_auto (GStrv) each = g_strsplit (settings, " ", -1);
  g_autoptr (GError) error = NULL;
  TuttiCluster *cluster =
      tutti_cluster_from_json (json, &(TuttiClusterOverrides){ .settings = each }, &error);

  assert_no_error (error);
  return cluster;
}

static double
product (const char *settings, double m, double n, double k, TuttiProductKind kind)
{
  g_autoptr (TuttiCluster) cluster = device_with (settings);
  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);

  return tutti_product_seconds (&model, (TuttiProduct){ 1, m, n, k, kind, FALSE });
}

static void
a_bare_device_has_one_rate (void **state G_GNUC_UNUSED)
{
  assert_close (product ("", 3, 5, 7, TUTTI_PRODUCT_16_BIT), 210 / FLOPS, 1e-9);
  assert_close (product ("", 3, 5, 7, TUTTI_PRODUCT_FP8), 210 / FLOPS, 1e-9);
  assert_close (product ("device.fp8_flops=400TFLOP/s device.kernels.fp8_efficiency=0.75", 3, 5, 7,
                         TUTTI_PRODUCT_FP8),
                140 / FLOPS, 1e-9);
}

static void
only_a_lone_kernel_has_the_burst_clock (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = device_with ("device.kernels.burst_efficiency=0.75");

  assert_close (tutti_kernel_model (cluster, TUTTI_BURST).flops, 1.5 * FLOPS, 1e-9);
  assert_close (tutti_kernel_model (cluster, TUTTI_SUSTAINED).flops, FLOPS, 1e-9);
}

static void
the_power_limit_only_caps_attention (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *settings;
    double flops;
  } cases[] = {
    { "device.kernels.burst_efficiency=1 device.kernels.attention.efficiency=0.4", 0.8 * FLOPS },
    { "device.kernels.burst_efficiency=1 device.kernels.attention.efficiency=0.8", FLOPS }
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCluster) cluster = device_with (cases[i].settings);
    const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);
    const TuttiAttentionShape shape = { 1, 1, 100, 100, 25, .value_size = 25 };

    assert_close (tutti_fused_attention_seconds (&model, shape).forwards, 1e6 / cases[i].flops,
                  1e-9);
  }
}

static void
a_job_waits_for_its_slowest_device (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = device_with ("device.kernels.clock_spread=0.05");

  assert_close (tutti_kernel_model_of_job (cluster, 1).flops, FLOPS, 1e-9);
  assert_close (tutti_kernel_model_of_job (cluster, exp (8)).flops, FLOPS / 1.2, 1e-9);
}

static void
a_partial_wave_costs_a_whole_one (void **state G_GNUC_UNUSED)
{
  const double wave = 2.0 * 1280 * 1280 * 64 / FLOPS;

  assert_close (product (TILED, 1280, 1280, 64, TUTTI_PRODUCT_16_BIT), wave, 1e-9);
  assert_close (product (TILED, 1279, 1279, 63, TUTTI_PRODUCT_16_BIT), wave, 1e-9);
  /* One more row needs a second wave, or else tiles of 192 rows. */
  assert_close (product (TILED, 1281, 1280, 64, TUTTI_PRODUCT_16_BIT), 1.5 * wave, 1e-9);
}

static void
a_thin_product_waits_for_its_weight (void **state G_GNUC_UNUSED)
{
  assert_close (product (MEMORY, 1, 1e4, 1e4, TUTTI_PRODUCT_16_BIT), 2e8 / 1e12, 1e-3);
  assert_close (product (MEMORY, 1, 1e4, 1e4, TUTTI_PRODUCT_ROW_SCALED), 1e8 / 1e12, 1e-3);
}

static void
fused_attention_skips_what_is_masked (void **state G_GNUC_UNUSED)
{
  static const struct {
    TuttiMask mask;
    double seen;
  } cases[] = { { { FALSE, FALSE, 0 }, 1000 },
                { { TRUE, FALSE, 0 }, 500 },
                { { TRUE, FALSE, 100 }, 0.1 * 50 + 0.9 * 100 },
                { { TRUE, TRUE, 100 }, 50 } };
  g_autoptr (TuttiCluster) cluster = device_with ("device.kernels.attention.backward=2.5");
  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    const TuttiAttentionShape shape = { 2, 4, 1000, 1000, 64, 32, cases[i].mask };
    const TuttiAttentionSeconds fused = tutti_fused_attention_seconds (&model, shape);
    const double key = 2 * 4 * 1000 * 2 * (64 + 32) / FLOPS;

    assert_close (fused.forwards, cases[i].seen * key, 1e-9);
    assert_close (fused.backwards, 2.5 * cases[i].seen * key, 1e-9);
    assert_close (tutti_unfused_attention_seconds (&model, shape).forwards, 1000 * key, 1e-9);
    assert_close (tutti_unfused_attention_seconds (&model, shape).backwards, 2000 * key, 1e-9);
  }
}

static void
decoding_reads_the_cache (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = device_with (MEMORY " device.kernels.start=10us");
  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);
  const TuttiDecodeShape shape = { 100, 8, 1000, 125, 125, 4000 };

  assert_close (tutti_decode_attention_seconds (&model, shape), 410e-6, 1e-6);
  assert_close (tutti_elementwise_seconds (&model, 4e8), 410e-6, 1e-9);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (a_bare_device_has_one_rate),
    cmocka_unit_test (only_a_lone_kernel_has_the_burst_clock),
    cmocka_unit_test (the_power_limit_only_caps_attention),
    cmocka_unit_test (a_job_waits_for_its_slowest_device),
    cmocka_unit_test (a_partial_wave_costs_a_whole_one),
    cmocka_unit_test (a_thin_product_waits_for_its_weight),
    cmocka_unit_test (fused_attention_skips_what_is_masked),
    cmocka_unit_test (decoding_reads_the_cache),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
