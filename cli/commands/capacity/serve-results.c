#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"
#include "cli/output/results.h"
#include "cli/report/report.h"

#include <stdio.h>

static gboolean
is_apart (const TuttiService *service)
{
  return service->decode.serving.pool == TUTTI_DECODE_ONLY;
}

static double
tokens_a_second (const TuttiService *service)
{
  return service->rate * service->decode.serving.output_length;
}

/* The device seconds that one token of an answer takes. */
static double
token_seconds (const TuttiService *service)
{
  return service->n_devices / tokens_a_second (service);
}

static void
add_layout (TuttiTable *table, const TuttiInstance *instance)
{
  const TuttiServing *serving = &instance->serving;
  const TuttiTraining *layout = &serving->layout;
  const gboolean has_experts = layout->model->n_experts > 0;

  tutti_table_text (table, "model", NULL, layout->model->name);
  tutti_table_integer (table, "parameters", NULL,
                       (uint64_t) tutti_model_parameters (layout->model));
  tutti_table_integer (table, "nodes", NULL, instance->nodes);
  tutti_table_integer (table, "devices", "devices", tutti_serving_devices (serving));
  tutti_table_integer (table, "tp", "tp", layout->tp);
  tutti_table_integer (table, "pp", "pp", layout->pp);
  tutti_table_integer (table, "dp", has_experts || layout->dp > 1 ? "dp" : NULL, layout->dp);
  tutti_table_integer (table, "ep", has_experts ? "ep" : NULL, layout->ep);
  tutti_table_integer (table, "etp", NULL, has_experts ? tutti_training_expert_tp (layout) : 1);
  tutti_table_text (table, "precision", NULL, tutti_precision_names[layout->precision]);
  tutti_table_integer (table, "kv_bits", NULL, layout->serving.has_fp8_cache ? 8 : 16);
  tutti_table_integer (table, "batch", "batch", serving->batch);
  tutti_table_integer (table, "input_len", NULL, serving->input_length);
  tutti_table_integer (table, "output_len", NULL, serving->output_length);
}

/* A pool of its own takes prompts as they come, so there none waits for a batch. */
static void
add_times (TuttiTable *table, const TuttiService *service)
{
  const TuttiInstance *decode = &service->decode, *prefill = &service->prefill;
  const double lone = prefill->lone_prefill + service->transfer;
  const double first = is_apart (service) ? lone : prefill->prefill;

  tutti_table_number (table, "first_token_s", "first token (s)", first, 3);
  tutti_table_number (table, "lone_first_token_s", NULL, lone, 3);
  tutti_table_number (table, "token_time_s", "token (s)", decode->token, 4);
  tutti_table_number (table, "steady_token_time_s", NULL, decode->steady_token, 4);
  tutti_table_number (table, "latency_s", NULL,
                      first + (decode->serving.output_length - 1) * decode->token, 3);
  tutti_table_number (table, "requests_per_s", NULL, service->rate, 2);
  tutti_table_number (table, "tokens_per_s", "tokens/s", tokens_a_second (service), 0);
  tutti_table_number (table, "tokens_per_s_per_device", "a device", 1 / token_seconds (service), 0);
  tutti_table_number (table, "prefill_comm_share", NULL, prefill->prefill_calls, 3);
  tutti_table_number (table, "token_comm_share", NULL, decode->token_calls, 3);
}

static void
add_pools (TuttiTable *table, const TuttiService *service)
{
  const TuttiServing *prefill = &service->prefill.serving;

  tutti_table_integer (table, "prefill_devices", NULL, tutti_serving_devices (prefill));
  tutti_table_integer (table, "prefill_tp", NULL, prefill->layout.tp);
  tutti_table_integer (table, "prefill_pp", NULL, prefill->layout.pp);
  tutti_table_integer (table, "prefill_ep", NULL, prefill->layout.ep);
  tutti_table_number (table, "prefill_memory_gb", NULL, service->prefill.memory.total / 1e9, 1);
  tutti_table_number (table, "kv_transfer_s", NULL, service->transfer, 4);
  tutti_table_number (table, "prefill_instances", TUTTI_IF_ROOM ("prefills"), service->n_prefills,
                      2);
}

static gboolean
fits (const TuttiInstance *instance)
{
  return instance->serving.batch <= instance->memory.max_batch;
}

static void
add_memory (TuttiTable *table, const TuttiService *service, const TuttiCluster *cluster)
{
  const TuttiServingMemory *memory = &service->decode.memory;

  tutti_table_number (table, "memory_gb", TUTTI_IF_ROOM ("memory (GB)"), memory->total / 1e9, 1);
  tutti_table_number (table, "weights_gb", NULL, memory->weights / 1e9, 1);
  tutti_table_number (table, "kv_gb", "KV (GB)", memory->cache / 1e9, 1);
  tutti_table_number (table, "activations_gb", NULL, memory->workspace / 1e9, 1);
  tutti_table_number (table, "reserved_gb", NULL, memory->reserved / 1e9, 1);
  if (cluster->device.memory > 0) {
    tutti_table_integer (table, "max_batch", NULL, memory->max_batch);
    tutti_table_flag (table, "fits", "fits", fits (&service->decode) && fits (&service->prefill));
  } else {
    tutti_table_text (table, "max_batch", NULL, NULL);
    tutti_table_text (table, "fits", NULL, NULL);
  }
}

static void
add_prices (TuttiTable *table, const TuttiService *service, const TuttiPrices *prices)
{
  const double seconds = 1e6 * token_seconds (service);
  const double cost = seconds * tutti_device_second_cost (prices);

  if (!isnan (cost))
    tutti_table_number (table, "cost_per_million_tokens", NULL, cost, 3);
  if (prices->watts > 0)
    tutti_table_number (table, "kwh_per_million_tokens", NULL, seconds * prices->watts / TUTTI_KWH,
                        3);
}

static GPtrArray *
list_assumptions (const TuttiService *service, const TuttiCluster *cluster)
{
  const TuttiTraining *layout = &service->decode.serving.layout;
  GPtrArray *texts = g_ptr_array_new_with_free_func (g_free);

  g_ptr_array_add (texts, g_strdup ("all requests have the same lengths, and the engine's "
                                    "scheduler takes no time"));
  if (layout->precision == TUTTI_TRAIN_FP8 && cluster->device.kernels.fp8_flops == 0)
    g_ptr_array_add (texts,
                     g_strdup ("without device.fp8_flops, fp8 computes no faster than bf16"));
  if (layout->model->n_experts > 0)
    g_ptr_array_add (texts, g_strdup ("tokens pick their experts independently"));
  return texts;
}

static void
print_details (const TuttiService *service, const TuttiCluster *cluster, const TuttiPrices *prices)
{
  const TuttiInstance *decode = &service->decode, *prefill = &service->prefill;
  const TuttiTraining *layout = &prefill->serving.layout;
  const double seconds = 1e6 * token_seconds (service);
  g_autoptr (GPtrArray) texts = list_assumptions (service, cluster);

  printf ("\nPrompts have %d tokens, and answers %d.\n", decode->serving.input_length,
          decode->serving.output_length);
  if (!is_apart (service) && decode->serving.batch > 1)
    printf ("If requests come one by one, the first token takes %.3f s, and each further one %.4f "
            "s.\n",
            prefill->lone_prefill, decode->steady_token);
  printf ("Communication takes %.0f %% of prefill, and %.0f %% of decode.\n",
          100 * prefill->prefill_calls, 100 * decode->token_calls);
  printf ("A device holds %.1f GB of weights, and %.1f MB for each of its sequences.\n",
          decode->memory.weights / 1e9, decode->memory.sequence / 1e6);
  if (cluster->device.memory > 0)
    printf ("The largest batch that fits is %d.\n", decode->memory.max_batch);
  if (is_apart (service))
    tutti_print_wrapped (0,
                         "Each instance that decodes needs %.2f that prefill, with tp %d, pp %d "
                         "and ep %d. A prompt's cache takes %.1f ms between them.",
                         service->n_prefills, layout->tp, layout->pp, layout->ep,
                         service->transfer * 1e3);
  if (!isnan (tutti_device_second_cost (prices)))
    printf ("A million tokens of answers cost %.3f.\n",
            seconds * tutti_device_second_cost (prices));
  if (prices->watts > 0)
    printf ("A million tokens of answers use %.3f kWh.\n", seconds * prices->watts / TUTTI_KWH);
  tutti_shortcuts_describe (decode->shortcuts | prefill->shortcuts, texts);
  tutti_caveats_print (texts);
}

gboolean
tutti_services_print (const GArray *services, const TuttiCluster *cluster,
                      const TuttiPrices *prices, const TuttiOptions *options, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_results_new ();

  for (guint i = 0; i < services->len; i++) {
    const TuttiService *each = &g_array_index (services, TuttiService, i);
    g_autoptr (GPtrArray) texts = list_assumptions (each, cluster);

    tutti_table_add_row (table);
    add_layout (table, &each->decode);
    add_times (table, each);
    if (is_apart (each))
      add_pools (table, each);
    add_memory (table, each, cluster);
    add_prices (table, each, prices);
    tutti_results_approximations (table, each->decode.shortcuts | each->prefill.shortcuts, texts);
  }
  if (!tutti_table_print (table, options->format, error))
    return FALSE;
  if (options->format == TUTTI_FORMAT_TABLE)
    print_details (&g_array_index (services, TuttiService, 0), cluster, prices);
  return tutti_report_write (&(TuttiReport){ .results = table }, options, error);
}
