#include "cli/output/results.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"

#include <stdio.h>

static char *
describe_fusion (const TuttiFusion *fusion)
{
  GString *text = g_string_new (NULL);

  for (int i = 0; i < fusion->n_segments; i++)
    g_string_append_printf (text, "%s%.9g", i > 0 ? "," : "", fusion->percents[i]);
  return g_string_free (text, FALSE);
}

static void
add_pipeline (TuttiTable *table, const TuttiTraining *training, const TuttiCluster *cluster)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, cluster);
  g_autoptr (GString) text = g_string_new (NULL);
  cJSON *layers = cJSON_CreateArray ();

  for (int i = 0; i < training->pp * training->vpp; i++) {
    const int n_layers = tutti_stages_count_layers (stages, i);
    cJSON_AddItemToArray (layers, cJSON_CreateNumber (n_layers));
    g_string_append_printf (text, "%s%d", i > 0 ? "," : "", n_layers);
  }
  tutti_table_text (table, "schedule", NULL, tutti_pipeline_names[training->schedule]);
  tutti_table_json (table, "stage_layers", NULL, layers, text->str);
}

static char *
describe_overlaps (const TuttiTraining *training)
{
  GString *text = g_string_new (NULL);

  for (TuttiRole role = 0; role < TUTTI_N_ROLES; role++)
    if (role != TUTTI_EDP && tutti_training_overlaps (training, role))
      g_string_append_printf (text, "%s%s", text->len > 0 ? "," : "", tutti_role_names[role]);
  return g_string_free (text->len > 0 ? text : g_string_assign (text, "none"), FALSE);
}

static void
add_layout (TuttiTable *table, const TuttiTrainingStep *step)
{
  const TuttiTraining *training = &step->training;
  const TuttiFusion *fusion = &training->fusion;
  g_autofree char *percents = describe_fusion (fusion), *overlaps = describe_overlaps (training);

  tutti_table_text (table, "model", NULL, training->model->name);
  tutti_table_integer (table, "nodes", "nodes", step->nodes);
  tutti_table_integer (table, "devices", NULL,
                       (uint64_t) tutti_training_stage_size (training) * training->pp);
  tutti_table_integer (table, "tp", "tp", training->tp);
  tutti_table_integer (table, "cp", "cp", training->cp);
  tutti_table_integer (table, "pp", "pp", training->pp);
  tutti_table_integer (table, "vpp", "vpp", training->vpp);
  tutti_table_integer (table, "dp", "dp", training->dp);
  tutti_table_integer (table, "ep", training->model->n_experts > 0 ? "ep" : NULL, training->ep);
  tutti_table_integer (table, "etp", NULL,
                       training->model->n_experts > 0 ? tutti_training_expert_tp (training) : 1);
  tutti_table_integer (table, "zero", "zero", training->zero);
  tutti_table_integer (table, "shards", NULL, tutti_training_shards (training, FALSE).size);
  tutti_table_text (table, "overlap", NULL, overlaps);
  tutti_table_text (table, "recompute", "recompute", tutti_recompute_names[training->recompute]);
  tutti_table_text (table, "precision", NULL, tutti_precision_names[training->precision]);
  tutti_table_text (table, "attention", NULL, tutti_attention_names[training->attention]);
  tutti_table_flag (table, "sequence_parallel", NULL, training->is_sequence_parallel);
  tutti_table_text (table, "kernels", NULL, training->has_native_kernels ? "native" : "fused");
  tutti_table_integer (table, "global_batch", NULL, training->global_batch);
  tutti_table_integer (table, "seq_len", NULL, training->length);
  tutti_table_integer (table, "micro_batch", "micro-batch", training->micro_batch);
  tutti_table_integer (table, "micro_batches", NULL, tutti_training_micro_batches (training));
  tutti_table_number (table, "skew", NULL, training->skew, 2);
  tutti_table_json (table, "fusion", NULL,
                    fusion->n_segments > 0
                        ? cJSON_CreateDoubleArray (fusion->percents, fusion->n_segments)
                        : cJSON_CreateNull (),
                    percents);
}

static void
add_times (TuttiTable *table, const TuttiTrainingStep *step, const TuttiCluster *cluster)
{
  const TuttiTraining *training = &step->training;
  const TuttiLanguageModel *model = training->model;
  const double tokens = (double) training->global_batch * training->length;
  const double flops = tokens * tutti_model_token_flops (model, training->length);
  const TuttiErrorRange range = cluster->device.step_interval;
  const double peak = cluster->device.flops * tutti_training_stage_size (training) * training->pp;
  double exposed = 0;

  for (int role = 0; role < TUTTI_N_ROLES; role++)
    exposed += step->roles[role].exposed;
  tutti_table_integer (table, "parameters", NULL, (uint64_t) tutti_model_parameters (model));
  tutti_table_integer (table, "active_parameters", NULL,
                       (uint64_t) tutti_model_active_parameters (model));
  tutti_table_number (table, "flops_per_step", NULL, flops, 0);
  tutti_table_number (table, "step_time_s", "step (s)", step->seconds, 3);
  tutti_table_number (table, "step_time_low_s", NULL, step->seconds * range.low, 3);
  tutti_table_number (table, "step_time_high_s", NULL, step->seconds * range.high, 3);
  tutti_table_range (table, "interval", TUTTI_IF_ROOM ("80 % interval"), step->seconds * range.low,
                     step->seconds * range.high);
  tutti_table_number (table, "tokens_per_s", "tokens/s", tokens / step->seconds, 0);
  tutti_table_number (table, "mfu", TUTTI_IF_ROOM ("MFU"), flops / peak / step->seconds, 3);
  tutti_table_number (table, "compute_s", NULL, step->compute, 3);
  tutti_table_number (table, "host_s", NULL, step->host, 3);
  tutti_table_number (table, "bubble_s", NULL, step->bubble, 3);
  tutti_table_number (table, "exposed_comm_s", TUTTI_IF_ROOM ("exposed (s)"), exposed, 3);
}

static void
add_roles (TuttiTable *table, const TuttiTrainingStep *step)
{
  for (int role = 0; role < TUTTI_N_ROLES; role++) {
    g_autofree char *calls = g_strconcat (tutti_role_names[role], "_calls", NULL);
    g_autofree char *bytes = g_strconcat (tutti_role_names[role], "_bytes", NULL);
    g_autofree char *exposed = g_strconcat (tutti_role_names[role], "_exposed_s", NULL);

    tutti_table_number (table, calls, NULL, step->roles[role].volume.n_calls, 0);
    tutti_table_number (table, bytes, NULL, step->roles[role].volume.bytes, 0);
    tutti_table_number (table, exposed, NULL, step->roles[role].exposed, 3);
  }
}

static void
add_memory (TuttiTable *table, const TuttiTrainingStep *step, const TuttiCluster *cluster)
{
  const TuttiMemory memory = tutti_training_memory (&step->training, cluster);

  tutti_table_number (table, "memory_gb", "memory (GB)", memory.total / 1e9, 1);
  tutti_table_number (table, "weights_gb", NULL, memory.weights / 1e9, 1);
  tutti_table_number (table, "gradients_gb", NULL, memory.gradients / 1e9, 1);
  tutti_table_number (table, "optimizer_gb", NULL, memory.optimizer / 1e9, 1);
  tutti_table_number (table, "activations_gb", NULL, memory.activations / 1e9, 1);
  tutti_table_number (table, "reserved_gb", NULL, memory.reserved / 1e9, 1);
  if (cluster->device.memory > 0)
    tutti_table_flag (table, "fits", "fits", memory.total <= cluster->device.memory);
  else
    tutti_table_text (table, "fits", NULL, NULL);
}

/* Returns: (transfer full): what the model of a step leaves out, before any simulation. */
static GPtrArray *
list_assumptions (const TuttiTraining *training, const TuttiCluster *cluster)
{
  const TuttiKernelCosts *kernels = &cluster->device.kernels;
  GPtrArray *texts = g_ptr_array_new_with_free_func (g_free);

  g_ptr_array_add (texts, g_strdup (training->has_native_kernels
                                        ? "the kernels are PyTorch's own (--kernels native)"
                                        : "the kernels are fused, as in Megatron and NeMo"));
  if (kernels->memory_bandwidth == 0)
    g_ptr_array_add (texts, g_strdup ("without device.memory_bandwidth, element-wise kernels and "
                                      "the optimizer move their bytes in no time"));
  if (training->precision == TUTTI_TRAIN_FP8 && kernels->fp8_flops == 0)
    g_ptr_array_add (texts, g_strdup ("without device.fp8_flops, fp8 is no faster than bf16"));
  if (training->schedule == TUTTI_DUALPIPE)
    g_ptr_array_add (texts,
                     g_strdup ("the two copies of a chunk add up their gradients in no time"));
  if (training->ep > 1 && training->skew == 0)
    g_ptr_array_add (texts, g_strdup ("all experts get equally many tokens"));
  if (training->ep > 1 && training->skew > 0)
    g_ptr_array_add (texts, g_strdup ("every device computes as long as its expert group's "
                                      "busiest, and results return as tokens went"));
  return texts;
}

static void
add_part (TuttiTable *table, const char *name, double seconds, const TuttiTrainingStep *step)
{
  tutti_table_add_row (table);
  tutti_table_text (table, "part", "part of the step", name);
  tutti_table_number (table, "seconds", "time (s)", seconds, 3);
  tutti_table_number (table, "percent", "%", 100 * seconds / step->seconds, 1);
}

static gboolean
print_parts (const TuttiTrainingStep *step, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("parts");

  add_part (table, "compute", step->compute - step->host, step);
  if (step->host > step->seconds / 2000)
    add_part (table, "waiting for the host", step->host, step);
  if (step->training.pp > 1)
    add_part (table, "pipeline bubble", step->bubble, step);
  for (TuttiRole role = 0; role < TUTTI_N_ROLES; role++) {
    const TuttiShape shape = tutti_role_shape (&step->training, role);
    g_autofree char *name = g_strconcat ("exposed ", tutti_role_names[role], NULL);
    g_autofree char *group = g_strdup_printf ("%d:%d", shape.size, shape.stride);

    if (step->roles[role].volume.n_calls == 0)
      continue;
    add_part (table, name, step->roles[role].exposed, step);
    tutti_table_text (table, "group", "group", group);
    tutti_table_number (table, "calls", "calls", step->roles[role].volume.n_calls, 0);
    tutti_table_number (table, "gb", "GB a device", step->roles[role].volume.bytes / 1e9, 2);
  }
  return tutti_table_print_below (table, error);
}

static gboolean
print_details (const TuttiTrainingStep *step, const TuttiTrainingStep *by_default,
               const TuttiCluster *cluster, const TuttiBudget *budget, GError **error)
{
  const TuttiTraining *training = &step->training;
  const TuttiLanguageModel *model = training->model;
  g_autofree char *percents = describe_fusion (&training->fusion);
  g_autoptr (GPtrArray) texts = list_assumptions (training, cluster);

  if (!print_parts (step, error))
    return FALSE;
  printf ("\n%.2f billion parameters; %d sequences of %d tokens a step, in %d micro-batches a "
          "replica.\n",
          tutti_model_parameters (model) / 1e9, training->global_batch, training->length,
          tutti_training_micro_batches (training));
  printf ("A real step takes %.3f to %.3f s in 80 %% of cases.\n",
          step->seconds * cluster->device.step_interval.low,
          step->seconds * cluster->device.step_interval.high);
  if (by_default != NULL)
    printf ("set_split_strategy_by_size([%s]); with HCCL's default a step takes %.3f s.\n",
            percents, by_default->seconds);
  tutti_budget_print (budget, step, cluster);
  tutti_shortcuts_describe (step->shortcuts, texts);
  tutti_caveats_print (texts);
  return TRUE;
}

void
tutti_step_fields (TuttiTable *table, const TuttiTrainingStep *step,
                   const TuttiTrainingStep *by_default, const TuttiCluster *cluster,
                   const TuttiBudget *budget)
{
  g_autoptr (GPtrArray) texts = list_assumptions (&step->training, cluster);

  add_layout (table, step);
  add_pipeline (table, &step->training, cluster);
  add_times (table, step, cluster);
  if (by_default != NULL)
    tutti_table_number (table, "default_fusion_step_s", NULL, by_default->seconds, 3);
  add_roles (table, step);
  add_memory (table, step, cluster);
  tutti_budget_fields (table, budget, step, cluster);
  tutti_results_caveats (table, step->limit, step->shortcuts, texts);
}

TuttiTable *
tutti_steps_table (const GArray *steps, const TuttiTrainingStep *by_default,
                   const TuttiCluster *cluster, const TuttiBudget *budget)
{
  TuttiTable *table = tutti_results_new ();

  for (guint i = 0; i < steps->len; i++) {
    tutti_table_add_row (table);
    tutti_step_fields (table, tutti_step_at (steps, i), i == 0 ? by_default : NULL, cluster,
                       budget);
  }
  return table;
}

gboolean
tutti_steps_print (const GArray *steps, const TuttiTrainingStep *by_default,
                   const TuttiCluster *cluster, const TuttiBudget *budget, TuttiFormat format,
                   GError **error)
{
  g_autoptr (TuttiTable) table = tutti_steps_table (steps, by_default, cluster, budget);

  return tutti_table_print (table, format, error) &&
         (format != TUTTI_FORMAT_TABLE ||
          print_details (tutti_step_at (steps, 0), by_default, cluster, budget, error));
}
