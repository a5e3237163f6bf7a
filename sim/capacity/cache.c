#include "sim/capacity/cache.h"

/* Of each number of a token's keys and values. Slices past the KV heads hold copies. */
static double
share_bytes (const TuttiTraining *training, const TuttiMixer *mixer)
{
  const double heads = MAX (mixer->kv_heads, 1);

  return ceil (heads / training->tp) / heads *
         (training->serving.has_fp8_cache ? 1 : TUTTI_NUMBER_BYTES);
}

static double
state_bytes (const TuttiTraining *training, const TuttiMixer *mixer)
{
  return mixer->state / training->tp * TUTTI_NUMBER_BYTES;
}

static double
within_window (const TuttiMixer *mixer, double length)
{
  return mixer->mask.window > 0 ? MIN (mixer->mask.window, length) : length;
}

/* An indexer may pick any earlier token, so there none is dropped. */
double
tutti_cache_bytes (const TuttiTraining *training, const TuttiMixer *mixer, double length)
{
  const double kept = mixer->index_flops > 0 ? length : within_window (mixer, length);

  return kept * mixer->kv_width * share_bytes (training, mixer) + state_bytes (training, mixer);
}

/* Latent attention folds the expansion into its queries and outputs, so its heads work on the
 * compressed token. A layer that borrows another's keys still reads them. */
void
tutti_list_cache (TuttiKernelList *list, const TuttiMixer *mixer)
{
  const TuttiTraining *training = list->training;
  const gboolean is_latent = mixer->projections[0].kind == TUTTI_COMPRESSING;
  const double key = is_latent ? mixer->projections[0].outputs : mixer->key_size;
  const double value = is_latent ? mixer->projections[3].inputs : mixer->value_size;
  const double width = is_latent ? key : mixer->kv_heads * (key + value);
  const double context = training->serving.context, bytes = share_bytes (training, mixer);
  const double n_sequences = list->tokens, tp = training->tp;
  const TuttiDecodeShape attention = {
    n_sequences, mixer->query_heads / tp, within_window (mixer, context), key, value, width * bytes
  };
  const TuttiDecodeShape indexer = { n_sequences, 1,
                                     context,     mixer->index_flops / 2 / tp,
                                     0,           (mixer->kv_width - key) * bytes };

  if (mixer->query_heads > 0)
    tutti_list_add (list, TUTTI_FORWARDS, tutti_decode_attention_seconds (&list->model, attention),
                    1, 0);
  if (mixer->index_flops > 0)
    tutti_list_add (list, TUTTI_FORWARDS, tutti_decode_attention_seconds (&list->model, indexer), 1,
                    0);
  tutti_list_elementwise (list, (TuttiElementwise){ .forwards = 2, .n_forwards = 1 },
                          n_sequences * state_bytes (training, mixer), 0);
}
