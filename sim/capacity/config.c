/* Reads a model from a Hugging Face config.json, or from a preset. */
#include "sim/capacity/model.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "base/text/pattern.h"
#include "sim/capacity/family.h"

#include <string.h>

enum { MAX_CONFIG_BYTES = 16 << 20 };
enum { MAX_LAYERS = 1024, MAX_KEYS = 1024, MAX_WORDS = 1 << 24, MAX_DEFAULT_LENGTH = 8192 };

/* A config has many keys that say nothing of its size, and each family adds some. So a key that
 * the family lacks is judged by its name. */
#define SIZE_KEYS                                                                                  \
  "expert|moe|mamba|ssm|mlp|ffn|intermediate|lora|latent|linear|hidden_size|(^|_)(heads?|layers?|" \
  "kv|dims?|rank|inner|embd|d_model|width|pattern|block_configs)(_|$)"
#define OTHER_KEYS                                                                                 \
  "^_|mtp|nextn|dropout|drop|eps|loss|coef|scal|multiplier|factor|alpha|capacity|norm|chunk|rope|" \
  "rotary|window|init|seed|limit|group|parallel|_base$|_id$|vision|visual|image|video|audio|^mm_"

/* Python writes Infinity and NaN bare. Neither is a size, so one stands for both. */
static cJSON *
parse_python_json (const char *text, GError **error)
{
  const GRegex *bare =
      TUTTI_REGEX ("\"(?:[^\"\\\\]++|\\\\.)*+\"?(*SKIP)(*FAIL)|\\b(?:Infinity|NaN)\\b");
  g_autofree char *plain = tutti_regex_replace (bare, "1e999", text);

  return tutti_json_parse (plain, error);
}

static gboolean
may_bear_size (const cJSON *member)
{
  g_autofree char *key = g_strdelimit (g_ascii_strdown (member->string, -1), "- ", '_');
  const gboolean is_set = cJSON_IsNumber (member)   ? member->valuedouble >= 1
                          : cJSON_IsString (member) ? g_ascii_isdigit (*member->valuestring) ||
                                                          g_str_has_suffix (key, "pattern")
                                                    : member->child != NULL;

  return is_set && tutti_matches (SIZE_KEYS, key) && !tutti_matches (OTHER_KEYS, key);
}

static gboolean
check_key (const cJSON *member, GHashTable *formulas, const char *type, GError **error)
{
  if (!tutti_family_knows (formulas, member->string))
    /* One expert is a dense model's way to say that it has none. */
    return !may_bear_size (member) ||
           (member->valuedouble == 1 && strstr (member->string, "experts") != NULL) ||
           tutti_refuse (error,
                         "%.64s: this key seems to set a size, and tutti does not know it in the "
                         "family %s; remove it if it does not",
                         member->string, type);
  for (const cJSON *later = member->next; later != NULL; later = later->next)
    if (tutti_names_equal (member->string, later->string))
      return tutti_refuse (error, "%.64s: given twice, also as \"%.64s\"", member->string,
                           later->string);
  return cJSON_GetArraySize (member) <= MAX_LAYERS ||
         tutti_refuse (error, "%.64s: more items than the limit of %d layers", member->string,
                       MAX_LAYERS);
}

static gboolean
check_keys (const cJSON *config, GHashTable *formulas, const char *type, GError **error)
{
  const cJSON *member;

  if (cJSON_GetArraySize (config) > MAX_KEYS)
    return tutti_refuse (error, "there are more than the limit of %d keys", MAX_KEYS);
  cJSON_ArrayForEach (member, config)
    if (!check_key (member, formulas, type, error))
      return FALSE;
  return TRUE;
}

static void
read_ends (TuttiScope *scope, TuttiLanguageModel *model)
{
  model->hidden = (int) tutti_scope_number (scope, "Hidden", 1, TUTTI_MAX_WIDTH);
  model->vocabulary = (int) tutti_scope_number (scope, "Vocabulary", 1, MAX_WORDS);

  const double positions = tutti_scope_number (scope, "Positions", 0, G_MAXINT);
  const double table =
      model->vocabulary * tutti_scope_number (scope, "EmbeddingSize", 1, TUTTI_MAX_WIDTH);
  model->default_length =
      (int) (positions > 0 ? MIN (positions, MAX_DEFAULT_LENGTH) : MAX_DEFAULT_LENGTH);
  model->tied = tutti_scope_flag (scope, "Tied") ? table : 0;
  model->embedding.vectors =
      table + tutti_scope_number (scope, "EmbeddingVectors", 0, TUTTI_MAX_WEIGHTS);
  model->head.matrices = table + tutti_scope_number (scope, "EndMatrices", 0, TUTTI_MAX_WEIGHTS);
  model->head.vectors = tutti_scope_number (scope, "HeadVectors", 0, TUTTI_MAX_WEIGHTS);
}

static gboolean
read_model (const cJSON *config, GHashTable *formulas, TuttiLanguageModel *model, GError **error)
{
  TuttiScope scope = { formulas, config, .layer = -1, .key = "model_type" };

  model->n_layers = (int) tutti_scope_number (&scope, "Layers", 1, MAX_LAYERS);
  model->layers = g_new0 (TuttiLayer, model->n_layers);
  read_ends (&scope, model);
  for (scope.layer = 0; scope.layer < model->n_layers && scope.fault == NULL; scope.layer++) {
    const TuttiLayer layer = model->layers[scope.layer] = tutti_layer_read (&scope);
    model->heads = tutti_gcd (model->heads, layer.mixer.heads);
    model->n_experts = tutti_gcd (model->n_experts, layer.feed.n_experts);
  }

  g_autofree char *fault = scope.fault;
  if (fault != NULL)
    return tutti_refuse (error, "%s", fault);
  return tutti_model_parameters (model) <= TUTTI_MAX_WEIGHTS ||
         tutti_refuse (error, "the model has more than the limit of 100 trillion parameters");
}

/* A model that also sees pictures keeps its language model apart, but for two keys. */
static cJSON *
find_language_model (cJSON *top)
{
  static const char *const inherited[] = { "model_type", "tie_word_embeddings" };
  cJSON *text = tutti_json_member (top, "text_config");

  if (text == NULL)
    text = tutti_json_member (top, "llm_config");
  if (!cJSON_IsObject (text))
    return top;
  for (size_t i = 0; i < G_N_ELEMENTS (inherited); i++) {
    const cJSON *outer = tutti_json_member (top, inherited[i]);
    if (outer != NULL && tutti_json_member (text, inherited[i]) == NULL)
      tutti_json_put (text, inherited[i], cJSON_Duplicate (outer, TRUE));
  }
  return text;
}

static gboolean
read_config (const char *text, TuttiLanguageModel *model, GError **error)
{
  g_autoptr (cJSON) top = parse_python_json (text, error);
  if (top == NULL)
    return FALSE;

  const cJSON *config = find_language_model (top);
  const char *type = cJSON_GetStringValue (tutti_json_member (config, "model_type"));
  if (type == NULL)
    return tutti_refuse (error, "model_type: missing; add the family, as in \"model_type\": "
                                "\"llama\"");

  g_autoptr (GHashTable) formulas = tutti_family_load (type, error);
  return formulas != NULL && check_keys (config, formulas, type, error) &&
         read_model (config, formulas, model, error);
}

static const char *const preset_names[] = { "llama3-8b", "llama3-70b",   "llama3-405b",
                                            "gpt3-175b", "mixtral-8x7b", "deepseek-v3",
                                            NULL };

#define LLAMA3(layers, hidden, heads, mlp)                                                         \
  "{\"model_type\": \"llama\", \"num_hidden_layers\": " #layers ", \"hidden_size\": " #hidden      \
  ", \"num_attention_heads\": " #heads ", \"intermediate_size\": " #mlp                            \
  ", \"num_key_value_heads\": 8, \"vocab_size\": 128256, \"max_position_embeddings\": 8192}"

/* In the order of the names. The positions are the length that each was mostly trained on.
 * The defaults of the last two families are these models. */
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
  { "^mixtral(8x7b(v01)?)?$", "{\"model_type\": \"mixtral\", \"max_position_embeddings\": 4096}" },
  { "^deepseekv?3(671b)?$", "{\"model_type\": \"deepseek_v3\"}" },
};

/* Also takes a name as Hugging Face has it, after its owner's. Returns: an index, or -1. */
static int
find_preset (const char *typed)
{
  g_autofree char *last = g_path_get_basename (typed);
  g_autofree char *lower = g_ascii_strdown (last, -1);
  g_autofree char *name = tutti_regex_replace (TUTTI_REGEX ("[^a-z0-9]"), "", lower);

  for (int i = 0; i < (int) G_N_ELEMENTS (presets); i++)
    if (g_regex_match_simple (presets[i].pattern, name, 0, 0))
      return i;
  return -1;
}

static gboolean
read_file (const char *source, TuttiLanguageModel *model, GError **error)
{
  g_autofree char *path = g_file_test (source, G_FILE_TEST_IS_DIR)
                              ? g_build_filename (source, "config.json", NULL)
                              : g_strdup (source);
  g_autofree char *text = tutti_file_read_text (path, MAX_CONFIG_BYTES, error);

  model->name = g_strdup (source);
  if (text == NULL)
    return FALSE;
  return read_config (text, model, error) || tutti_fail_at (error, "%s: ", path);
}

static gboolean
read_preset (const char *source, TuttiLanguageModel *model, GError **error)
{
  const int index = find_preset (source);

  if (index < 0) {
    g_autofree char *names = g_strjoinv (", ", (char **) preset_names);
    return tutti_refuse (
        error, "\"%.200s\" is neither a file nor a known model; give a config.json, or one of %s",
        source, names);
  }
  model->name = g_strdup (preset_names[index]);
  return read_config (presets[index].config, model, error);
}

TuttiLanguageModel *
tutti_model_load (const char *source, GError **error)
{
  g_autoptr (TuttiLanguageModel) model = g_new0 (TuttiLanguageModel, 1);
  const gboolean is_file = g_file_test (source, G_FILE_TEST_EXISTS) &&
                           (strchr (source, '/') != NULL || find_preset (source) < 0);

  return (is_file ? read_file : read_preset) (source, model, error) ? g_steal_pointer (&model)
                                                                    : NULL;
}
