#include "sim/capacity/model.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "sim/capacity/config.h"

#include <string.h>

enum { MAX_CONFIG_BYTES = 16 << 20 };

const char *const tutti_model_names[] = { "llama3-8b",    "llama3-70b",  "llama3-405b", "gpt3-175b",
                                          "mixtral-8x7b", "deepseek-v3", NULL };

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
  g_autofree char *text = tutti_file_read_text (path, MAX_CONFIG_BYTES, error);

  model->name = g_strdup (source);
  if (text == NULL)
    return FALSE;
  if (tutti_config_read (text, model, error))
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
  model->name = g_strdup (tutti_model_names[index]);
  return tutti_config_read (presets[index].config, model, error);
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
  g_free (model->layers);
  g_free (model);
}

static double
count_parameters (const TuttiModel *model, gboolean only_active)
{
  double sum =
      tutti_weights_count (model->embedding) + tutti_weights_count (model->head) - model->tied;

  for (const TuttiLayer *layer = model->layers; layer < model->layers + model->n_layers; layer++)
    sum += tutti_layer_parameters (layer) +
           tutti_weights_count (layer->feed.expert) *
               (only_active ? layer->feed.active_experts : layer->feed.n_experts);
  return sum;
}

double
tutti_model_parameters (const TuttiModel *model)
{
  return count_parameters (model, FALSE);
}

double
tutti_model_active_parameters (const TuttiModel *model)
{
  return count_parameters (model, TRUE);
}

double
tutti_model_token_flops (const TuttiModel *model, int length)
{
  double forwards = tutti_weights_flops (model->head);

  for (const TuttiLayer *layer = model->layers; layer < model->layers + model->n_layers; layer++)
    forwards += tutti_layer_mixer_flops (layer, length) +
                tutti_layer_feed_flops (layer, layer->feed.active_experts);
  return 3 * forwards;
}
