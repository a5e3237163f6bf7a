#include "algos/executors/staged.h"

#include "base/core/arith.h"
#include "base/core/error.h"

enum {
  MAX_WINDOW = 64,
  SPARE_LOOPS = 2, /* beyond one a stage, so that no stage waits for the next loop to be let in */
  CACHE_LINE = 64,
  ALIGNMENTS_A_LOOP =
      256, /* aligning parts must not move the split by more than one in this many */
};

void
tutti_staged_default_templates (TuttiRecipe *recipe, const TuttiTemplate *upper)
{
  const TuttiTemplate *lower =
      recipe->choice.matcher == TUTTI_MATCHER_SQUEEZE_2D ? &tutti_nhr : &tutti_mesh;

  if (recipe->n_templates == 0) {
    recipe->templates[recipe->n_templates++] = lower;
    recipe->templates[recipe->n_templates++] = upper;
  }
  if (recipe->n_templates == 2 && recipe->templates[0] == lower && recipe->templates[1] == upper)
    recipe->name = recipe->algorithm->name;
}

gboolean
tutti_staged_list (const TuttiRecipe *recipe, const TuttiCall *call, gboolean grid,
                   TuttiStageList *list, GError **error)
{
  TuttiLevelProfile *profile =
      tutti_team_profile (recipe->team, recipe->choice.matcher, recipe->n_templates, grid, error);

  if (profile != NULL)
    *list = tutti_stage_list_new (call->op, profile, recipe->templates);
  return profile != NULL;
}

static TuttiParts
split_length (const TuttiRecipe *recipe, const TuttiStaging *staging, uint64_t length)
{
  const uint64_t first =
      staging->n_parts > 1 ? (uint64_t) ((double) length * recipe->choice.split) : length;
  return (TuttiParts){ { first, length - first } };
}

/* Fences let each stage reuse the landing area of the one before. */
static uint64_t
scratch_needed (const TuttiRecipe *recipe, const TuttiStaging *staging, uint64_t length)
{
  const TuttiParts parts = split_length (recipe, staging, length);
  uint64_t staged = 0, recv_buffer[TUTTI_MAX_STAGES] = { 0 }, most = 0, all = 0;

  for (int part = 0; part < staging->n_parts; part++) {
    const TuttiStageList *list = &staging->lists[part];
    /* Aligning the first part moves some of it to the second. */
    const uint64_t count = parts.counts[part] + (part > 0 ? staging->alignment - 1 : 0);
    staged += tutti_stage_list_staging (list, count);
    for (int stage = 0; stage < list->n_stages; stage++)
      recv_buffer[stage] += tutti_stage_list_recv_buffer (list, stage, count);
  }
  for (int stage = 0; stage < TUTTI_MAX_STAGES; stage++) {
    most = MAX (most, recv_buffer[stage]);
    all += recv_buffer[stage];
  }
  return staged + (staging->fenced ? most : all);
}

/* Returns: the longest loop that fits in @room elements; UINT64_MAX if any does. */
static uint64_t
longest_fitting (const TuttiRecipe *recipe, const TuttiStaging *staging, uint64_t room)
{
  const uint64_t sample = (uint64_t) 1 << 32, needed = scratch_needed (recipe, staging, sample);

  if (needed == 0)
    return UINT64_MAX;
  /* The need is proportional but for remainders. */
  uint64_t length = tutti_scale (room, sample, needed);
  for (uint64_t step = 1; length > 0 && scratch_needed (recipe, staging, length) > room; step *= 2)
    length -= MIN (step, length);
  return length == 0 && scratch_needed (recipe, staging, 1) <= room ? 1 : length;
}

static uint64_t
find_capacity (TuttiRecipe *recipe, const TuttiCall *call, const TuttiStaging *staging,
               uint64_t room)
{
  uint64_t capacity = longest_fitting (recipe, staging, room / recipe->window);

  while (capacity == 0 && recipe->window > 1)
    capacity = longest_fitting (recipe, staging, room / (recipe->window /= 2));
  if (staging->max_length > 0)
    capacity = MIN (capacity, staging->max_length);
  /* A loop in flight takes its share of the scratch even if it leaves it empty. */
  if (staging->overlaps)
    capacity = MIN (capacity, MAX (1, room / recipe->window / tutti_call_blocks_a_loop (call)));
  return capacity;
}

/* Equal loops, cut so that slices start on cache lines where the scratch has room for that. */
static void
even_out_loops (TuttiRecipe *recipe, const TuttiCall *call, TuttiStaging *staging, uint64_t room)
{
  const uint64_t slices = call->n_ranks / tutti_call_blocks_a_loop (call);
  const uint64_t alignment = slices * CACHE_LINE / tutti_dtype_size (call->dtype);
  const uint64_t even = tutti_ceil_div (recipe->length, recipe->n_loops);
  const uint64_t aligned = tutti_ceil_div (even, alignment) * alignment;

  staging->even_length = even;
  if (even < ALIGNMENTS_A_LOOP * alignment)
    return;
  if (aligned <= recipe->loop_length)
    staging->even_length = aligned;
  staging->alignment = alignment;
  if (scratch_needed (recipe, staging, staging->even_length) > room)
    staging->alignment = 1;
}

TuttiParts
tutti_staged_size_loop (const TuttiRecipe *recipe, const TuttiCall *call, uint64_t index,
                        uint64_t offset)
{
  const TuttiStaging *staging = recipe->state;

  if (staging->size_loop != NULL)
    return staging->size_loop (recipe, tutti_dtype_size (call->dtype), index, offset);

  TuttiParts parts =
      split_length (recipe, staging, MIN (staging->even_length, recipe->length - offset));
  const uint64_t excess = parts.counts[1] > 0 ? parts.counts[0] % staging->alignment : 0;
  parts.counts[0] -= excess;
  parts.counts[1] += excess;
  return parts;
}

static void
count_loops (TuttiRecipe *recipe, const TuttiCall *call, TuttiStaging *staging)
{
  if (staging->size_loop == NULL) {
    recipe->n_loops = tutti_ceil_div (recipe->length, staging->even_length);
    staging->last_offset = (recipe->n_loops - 1) * staging->even_length;
    return;
  }
  recipe->n_loops = 0;
  for (uint64_t offset = 0; offset < recipe->length; recipe->n_loops++) {
    const TuttiParts parts = tutti_staged_size_loop (recipe, call, recipe->n_loops, offset);
    staging->last_offset = offset;
    offset += parts.counts[0] + parts.counts[1];
  }
}

/* Room for HCCL's last slices, which are longer than an even cut's. */
static uint64_t
tail_allowance (const TuttiStaging *staging)
{
  const TuttiLayout *layout = staging->lists[0].profile->layout;
  uint64_t members = 0;

  for (int level = 0; level < layout->n_levels && staging->lists[0].as_hccl; level++)
    members += layout->levels[level].widest - 1;
  return members * members;
}

/* In any other phase it would be rhd under another name. */
static gboolean
check_doubling (const TuttiStageList *list, GError **error)
{
  for (const TuttiStage *stage = list->stages; stage < list->stages + list->n_stages; stage++)
    if (list->templates[list->order[stage->depth]] == &tutti_doubling &&
        stage->phase != TUTTI_PHASE_ALL_REDUCE)
      return tutti_refuse (error, "doubling serves only an allreduce, alone or on the last level "
                                  "of sequence or pipeline; use rhd");
  return TRUE;
}

gboolean
tutti_staged_prepare (TuttiRecipe *recipe, const TuttiCall *call, TuttiStaging *staging,
                      GError **error)
{
  const size_t element_size = tutti_dtype_size (call->dtype);
  const uint64_t room = recipe->limits.buffer_bytes / element_size;

  staging->alignment = 1;
  for (int part = 0; part < staging->n_parts; part++) {
    tutti_stage_list_build (&staging->lists[part]);
    if (!check_doubling (&staging->lists[part], error))
      return FALSE;
    if (staging->overlaps)
      recipe->window = CLAMP (tutti_stage_list_depth (&staging->lists[part]) + SPARE_LOOPS,
                              recipe->window, MAX_WINDOW);
  }
  recipe->state = staging = g_memdup2 (staging, sizeof *staging);
  if (!tutti_recipe_size_loops (recipe, call, find_capacity (recipe, call, staging, room), error))
    return FALSE;
  if (recipe->length == 0)
    return TRUE;

  const uint64_t slot_room = room / recipe->window;
  staging->even_length = MIN (recipe->length, recipe->loop_length);
  if (staging->size_loop == NULL)
    even_out_loops (recipe, call, staging, slot_room);
  count_loops (recipe, call, staging);
  recipe->window = (int) MIN ((uint64_t) recipe->window, recipe->n_loops);
  staging->slot_count = MIN (slot_room, scratch_needed (recipe, staging, staging->even_length) +
                                            tail_allowance (staging));
  recipe->scratch_bytes = recipe->window * staging->slot_count * element_size;
  return TRUE;
}
