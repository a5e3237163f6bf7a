#include "sim/capacity/config.h"

#include "base/error.h"
#include "base/names.h"
#include "base/reader.h"

enum {
  MOST_LAYERS = 1024,
  MOST_HEADS = 4096,
  MOST_EXPERTS = 4096,
  MOST_WIDTH = 1 << 20,
  MOST_WORDS = 1 << 24
};

/* How a family differs from Llama where its config.json does not say. */
typedef enum {
  CLASSIC = 1 << 0, /* biases everywhere, LayerNorm, and an MLP without a gate */
  POSITIONS = 1 << 1,
  TIED = 1 << 2,
  QKV_BIAS = 1 << 3,
  QK_NORM = 1 << 4,
  FOUR_NORMS = 1 << 5,
  SHARED_GATE = 1 << 6,
} Trait;

static const struct {
  const char *type;
  Trait traits;
} families[] = {
  { "llama", 0 },
  { "mistral", 0 },
  { "mixtral", 0 },
  { "phi3", 0 },
  { "deepseek_v2", 0 },
  { "deepseek_v3", 0 },
  { "qwen2", QKV_BIAS },
  { "qwen2_moe", QKV_BIAS | SHARED_GATE },
  { "qwen3", QK_NORM },
  { "qwen3_moe", QK_NORM },
  { "gemma", TIED },
  { "gemma2", TIED | FOUR_NORMS },
  { "gpt2", CLASSIC | POSITIONS | TIED },
  { "gpt_neox", CLASSIC },
};

typedef struct {
  TuttiReader *reader;
  Trait traits;
  TuttiModel *model;
} Config;

/* Returns: @other if the file has only that spelling of @key. */
static const char *
either (const Config *config, const char *key, const char *other)
{
  return tutti_field_json (config->reader, key) == NULL &&
                 tutti_field_json (config->reader, other) != NULL
             ? other
             : key;
}

static int
optional (const Config *config, const char *key, int least, int most, int fallback)
{
  return (int) tutti_field_integer (config->reader, key, least, most, fallback);
}

static int
required (const Config *config, const char *key, int most)
{
  return optional (config, tutti_reader_require (config->reader, key, NULL), 1, most, 1);
}

static double
norm_size (const Config *config)
{
  return config->model->hidden * (config->traits & CLASSIC ? 2.0 : 1.0);
}

static void
read_family (Config *config)
{
  const char *type = tutti_field_text (config->reader, "model_type", "llama");

  config->model->is_guessed = TRUE;
  for (size_t i = 0; i < G_N_ELEMENTS (families); i++) {
    if (tutti_names_equal (type, families[i].type)) {
      config->traits = families[i].traits;
      config->model->is_guessed = FALSE;
    }
  }
}

/* DeepSeek's: queries, keys and values each pass through a narrow waist with a norm. */
static void
read_latent_attention (const Config *config)
{
  TuttiModel *model = config->model;
  const double q_rank = optional (config, "q_lora_rank", 0, MOST_WIDTH, 0);
  const int kv_rank = required (config, "kv_lora_rank", MOST_WIDTH);
  const int rotated = required (config, "qk_rope_head_dim", MOST_WIDTH);
  const int plain = required (config, "qk_nope_head_dim", MOST_WIDTH);
  const double hidden = model->hidden, heads = model->heads;

  model->has_latent_kv = TRUE;
  model->kv_heads = model->heads;
  model->key_size = plain + rotated;
  model->value_size = required (config, "v_head_dim", MOST_WIDTH);
  model->kv_width = kv_rank + rotated;
  model->attention.matrices =
      hidden * q_rank + (q_rank > 0 ? q_rank : hidden) * heads * model->key_size +
      hidden * model->kv_width + heads * kv_rank * (plain + model->value_size) +
      heads * model->value_size * hidden;
  model->attention.vectors = q_rank + kv_rank;
}

static void
read_plain_attention (const Config *config)
{
  TuttiModel *model = config->model;
  const gboolean biased =
      tutti_field_flag (config->reader, "attention_bias", (config->traits & CLASSIC) != 0);

  model->kv_heads = optional (config, "num_key_value_heads", 1, model->heads, model->heads);
  model->key_size = model->value_size =
      optional (config, "head_dim", 1, MOST_HEADS, MAX (model->hidden / model->heads, 1));
  model->kv_width = 2 * model->kv_heads * model->key_size;

  const double queries = (double) model->heads * model->key_size;
  model->attention.matrices = model->hidden * (2 * queries + model->kv_width);
  model->attention.vectors = (biased || config->traits & QKV_BIAS ? queries + model->kv_width : 0) +
                             (biased ? model->hidden : 0) +
                             (config->traits & QK_NORM ? 2 * model->key_size : 0);
}

static TuttiWeights
mlp_weights (const TuttiModel *model, double size, gboolean biased)
{
  return (TuttiWeights){ size * model->mlp_matrices * model->hidden,
                         biased ? (model->mlp_matrices - 1) * size + model->hidden : 0 };
}

static void
read_mlp (const Config *config)
{
  TuttiModel *model = config->model;
  const gboolean classic = (config->traits & CLASSIC) != 0;
  const char *key = either (config, "intermediate_size", "n_inner");

  model->mlp_matrices = classic ? 2 : 3;
  model->mlp_size = classic ? optional (config, key, 1, MOST_WIDTH, 4 * model->hidden)
                            : required (config, key, MOST_WIDTH);
  model->mlp =
      mlp_weights (model, model->mlp_size, tutti_field_flag (config->reader, "mlp_bias", classic));
}

static void
read_experts (const Config *config)
{
  TuttiModel *model = config->model;
  const char *key =
      either (config, either (config, "num_local_experts", "n_routed_experts"), "num_experts");

  model->dense_layers = model->layers;
  model->n_experts = optional (config, key, 0, MOST_EXPERTS, 0);
  if (model->n_experts == 0)
    return;
  /* Experts are in every layer after the dense ones. */
  optional (config, either (config, "moe_layer_freq", "decoder_sparse_step"), 1, 1, 1);
  model->dense_layers =
      MIN (optional (config, "first_k_dense_replace", 0, MOST_LAYERS, 0), model->layers);
  model->active_experts = required (config, "num_experts_per_tok", model->n_experts);
  model->expert_size = optional (config, "moe_intermediate_size", 1, MOST_WIDTH, model->mlp_size);
  model->shared_size =
      optional (config, "shared_expert_intermediate_size", 0, MOST_WIDTH,
                optional (config, "n_shared_experts", 0, 64, 0) * model->expert_size);
  model->expert = mlp_weights (model, model->expert_size, FALSE);
  model->common = mlp_weights (model, model->shared_size, FALSE);
  model->common.matrices +=
      (double) model->hidden * (model->n_experts + (config->traits & SHARED_GATE ? 1 : 0));
}

static void
read_ends (const Config *config)
{
  TuttiModel *model = config->model;
  const char *key = either (config, "max_position_embeddings", "n_positions");
  const int positions = config->traits & POSITIONS ? required (config, key, MOST_WORDS)
                                                   : optional (config, key, 1, G_MAXINT, 4096);

  model->usual_length = MIN (positions, 8192);
  model->vocabulary = required (config, "vocab_size", MOST_WORDS);
  model->ties_embeddings =
      tutti_field_flag (config->reader, "tie_word_embeddings", (config->traits & TIED) != 0);
  model->embedding.vectors =
      (double) model->hidden * (model->vocabulary + (config->traits & POSITIONS ? positions : 0));
  model->head = (TuttiWeights){ (double) model->hidden * model->vocabulary, norm_size (config) };
}

gboolean
tutti_config_read (const cJSON *json, TuttiModel *model, GError **error)
{
  g_autoptr (TuttiReader) top = tutti_reader_new (json);
  Config config = { top, 0, model };

  tutti_reader_allow_unknown (top);
  /* A model that also sees pictures keeps its language model's shape apart. */
  if (tutti_field_json (top, "text_config") != NULL) {
    config.reader = tutti_field_object (top, "text_config");
    tutti_reader_allow_unknown (config.reader);
  }
  read_family (&config);
  model->layers = required (&config, either (&config, "num_hidden_layers", "n_layer"), MOST_LAYERS);
  model->hidden = required (&config, either (&config, "hidden_size", "n_embd"), MOST_WIDTH);
  model->heads = required (&config, either (&config, "num_attention_heads", "n_head"), MOST_HEADS);
  if (tutti_field_json (config.reader, "kv_lora_rank") != NULL)
    read_latent_attention (&config);
  else
    read_plain_attention (&config);
  model->attention.vectors += (config.traits & FOUR_NORMS ? 4 : 2) * norm_size (&config);
  read_mlp (&config);
  read_experts (&config);
  read_ends (&config);
  return tutti_reader_finish (top, error) &&
         (tutti_model_parameters (model, model->n_experts) <= 1e14 ||
          tutti_refuse (error, "the model has more than the limit of 100 trillion parameters"));
}
