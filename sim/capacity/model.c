#include "sim/capacity/model.h"

#include "base/error.h"
#include "base/names.h"
#include "sim/capacity/config.h"

#include <string.h>

enum { MOST_CONFIG_BYTES = 16 << 20 };

const char *const tutti_model_names[] = { "llama3-8b",    "llama3-70b",  "llama3-405b", "gpt3-175b",
                                          "mixtral-8x7b", "deepseek-v3", NULL };

#define LLAMA3(layers, hidden, heads, mlp)                                                         \
  "{\"num_hidden_layers\": " #layers ", \"hidden_size\": " #hidden                                 \
  ", \"num_attention_heads\": " #heads ", \"intermediate_size\": " #mlp                            \
  ", \"num_key_value_heads\": 8, \"vocab_size\": 128256, \"max_position_embeddings\": 8192}"

/* In the order of the names. The positions are the length that each was mostly trained on. */
static const struct {
  const char *pattern; /* for its names in small letters and digits alone */
  const char *config;
} presets[] = {
  { "^(meta)?llama3[1-3]?8b$", LLAMA3 (32, 4096, 32, 14336) },
  { "^(meta)?llama3[1-3]?70b$", LLAMA3 (80, 8192, 64, 28672) },
  { "^(meta)?llama3[1-3]?405b$", LLAMA3 (126, 16384, 128, 53248) },
  { "^gpt3(175b)?$",
    "{\"model_type\": \"gpt2\", \"n_layer\": 96, \"n_embd\": 12288, \"n_head\": 96,"
    " \"vocab_size\": 50257, \"n_positions\": 2048}" },
  { "^mixtral(8x7b(v01)?)?$",
    "{\"num_hidden_layers\": 32, \"hidden_size\": 4096, \"num_attention_heads\": 32,"
    " \"num_key_value_heads\": 8, \"intermediate_size\": 14336, \"vocab_size\": 32000,"
    " \"num_local_experts\": 8, \"num_experts_per_tok\": 2}" },
  { "^deepseekv?3(671b)?$",
    "{\"num_hidden_layers\": 61, \"hidden_size\": 7168, \"num_attention_heads\": 128,"
    " \"q_lora_rank\": 1536, \"kv_lora_rank\": 512, \"qk_nope_head_dim\": 128,"
    " \"qk_rope_head_dim\": 64, \"v_head_dim\": 128, \"intermediate_size\": 18432,"
    " \"first_k_dense_replace\": 3, \"n_routed_experts\": 256, \"n_shared_experts\": 1,"
    " \"num_experts_per_tok\": 8, \"moe_intermediate_size\": 2048, \"vocab_size\": 129280}" },
};

/* Also takes a name as Hugging Face has it, after its owner's. Returns: an index, or -1. */
static int
find_preset (const char *typed)
{
  g_autofree char *last = g_path_get_basename (typed);
  g_autoptr (GString) letters = g_string_new (NULL);

  for (const char *letter = last; *letter != '\0'; letter++)
    if (g_ascii_isalnum (*letter))
      g_string_append_c (letters, g_ascii_tolower (*letter));
  for (int i = 0; i < (int) G_N_ELEMENTS (presets); i++)
    if (g_regex_match_simple (presets[i].pattern, letters->str, 0, 0))
      return i;
  return -1;
}

static gboolean
read_file (const char *source, TuttiModel *model, GError **error)
{
  g_autofree char *path = g_file_test (source, G_FILE_TEST_IS_DIR)
                              ? g_build_filename (source, "config.json", NULL)
                              : g_strdup (source);
  g_autoptr (cJSON) json = tutti_json_load (path, MOST_CONFIG_BYTES, error);

  model->name = g_strdup (source);
  if (json == NULL)
    return FALSE;
  if (tutti_config_read (json, model, error))
    return TRUE;
  g_prefix_error (error, "%s: ", path);
  return FALSE;
}

static gboolean
read_preset (const char *source, TuttiModel *model, GError **error)
{
  const int index = find_preset (source);

  if (index < 0) {
    g_autofree char *names = g_strjoinv (", ", (char **) tutti_model_names);
    return tutti_refuse (
        error, "\"%.200s\" is neither a file nor a known model; give a config.json, or one of %s",
        source, names);
  }

  g_autoptr (cJSON) json = tutti_json_parse (presets[index].config, error);
  model->name = g_strdup (tutti_model_names[index]);
  return json != NULL && tutti_config_read (json, model, error);
}

TuttiModel *
tutti_model_load (const char *source, GError **error)
{
  g_autoptr (TuttiModel) model = g_new0 (TuttiModel, 1);
  const gboolean is_file = g_file_test (source, G_FILE_TEST_EXISTS) &&
                           (strchr (source, '/') != NULL || find_preset (source) < 0);

  return (is_file ? read_file : read_preset) (source, model, error) ? g_steal_pointer (&model)
                                                                    : NULL;
}

void
tutti_model_free (TuttiModel *model)
{
  if (model == NULL)
    return;
  g_free (model->name);
  g_free (model);
}

static double
sum_layers (const TuttiModel *model, double (*measure) (TuttiWeights), int n_experts)
{
  return model->layers * measure (model->attention) + model->dense_layers * measure (model->mlp) +
         (model->layers - model->dense_layers) *
             (measure (model->common) + n_experts * measure (model->expert));
}

double
tutti_model_parameters (const TuttiModel *model, int n_experts)
{
  return sum_layers (model, tutti_weights_count, n_experts) +
         tutti_weights_count (model->embedding) + model->head.vectors +
         (model->ties_embeddings ? 0 : model->head.matrices);
}

/* A token sees half of the sequence on average, at two operations a product. */
double
tutti_model_attention_flops (const TuttiModel *model, int length)
{
  return (double) length * model->heads * (model->key_size + model->value_size);
}

double
tutti_model_token_flops (const TuttiModel *model, int length)
{
  return 3 * (sum_layers (model, tutti_weights_flops, model->active_experts) +
              tutti_weights_flops (model->head) +
              model->layers * tutti_model_attention_flops (model, length));
}
