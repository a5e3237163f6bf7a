/* The first chunk ends last, so its gradients decide. With a call's time taken as a straight line
 * in its size, dynamic programming gives the cuts that end soonest, for each number of segments.
 * Those are then simulated. */
#include "sim/capacity/step/step.h"

/* Such fractions add up without rounding, and HCCL's Python interface wants exactly 100. */
#define PERCENT_STEP (1.0 / 16)

/* More segments must gain this much. */
#define MIN_GAIN 1.0001

/* What HCCL does unless it is told otherwise. */
static const TuttiFusion default_fusion = { 2, { 96.54, 3.46 } };

/* After some parts of the backward pass. */
typedef struct {
  double ready;
  double bytes[2];
  /* With at most k + 1 segments so far: when the last ends, and where it began. */
  double ends[TUTTI_MAX_SEGMENTS];
  int begins[TUTTI_MAX_SEGMENTS];
} Border;

typedef struct {
  double fixed, a_byte;
} Line;

static const TuttiTiming *
time_call (const TuttiTraining *training, TuttiTimes *times, TuttiShape shape, double bytes,
           GError **error)
{
  const TuttiRequest request = { training->zero == 0 ? TUTTI_ALLREDUCE : TUTTI_REDUCESCATTER,
                                 TUTTI_BF16, .bytes = (uint64_t) bytes, .shape = shape };

  return tutti_times_get (times, &request, error);
}

static gboolean
fit_line (const TuttiTraining *training, TuttiTimes *times, gboolean of_experts, double bytes,
          Line *line, GError **error)
{
  const TuttiShape shape = tutti_training_replicas (training, of_experts);
  const double small = bytes / 64, large = bytes / 4;

  *line = (Line){ 0, 0 };
  if (shape.size == 1 || bytes == 0)
    return TRUE;

  const TuttiTiming *low = time_call (training, times, shape, small, error);
  const TuttiTiming *high = low != NULL ? time_call (training, times, shape, large, error) : NULL;
  if (high == NULL)
    return FALSE;
  line->a_byte = MAX (high->alone.seconds - low->alone.seconds, 0) / (large - small);
  line->fixed = MAX (low->alone.seconds - line->a_byte * small, 0);
  return TRUE;
}

/* Returns: (transfer full): one border more than there are parts. */
static Border *
list_borders (const TuttiStages *stages, int n_parts)
{
  Border *borders = g_new0 (Border, n_parts + 1);

  for (int i = 1; i <= n_parts; i++) {
    const TuttiPart *part = stages->parts[n_parts - i];
    borders[i].ready = borders[i - 1].ready;
    for (int phase = TUTTI_FOR_INPUTS; phase < TUTTI_N_PART_PHASES; phase++)
      borders[i].ready += tutti_part_seconds (part, phase);
    for (int kind = 0; kind < 2; kind++)
      borders[i].bytes[kind] =
          borders[i - 1].bytes[kind] +
          part->parameters[kind] * tutti_parameter_bytes (stages->training).reduced;
  }
  return borders;
}

static double
segment_seconds (const Line lines[2], const Border *from, const Border *to)
{
  double seconds = 0;

  for (int kind = 0; kind < 2; kind++)
    if (to->bytes[kind] > from->bytes[kind])
      seconds += lines[kind].fixed + lines[kind].a_byte * (to->bytes[kind] - from->bytes[kind]);
  return seconds;
}

static void
find_cuts (Border *borders, int n_parts, const Line lines[2])
{
  for (int k = 0; k < TUTTI_MAX_SEGMENTS; k++) {
    for (Border *to = borders + 1; to <= borders + n_parts; to++) {
      to->ends[k] = to->ready + segment_seconds (lines, borders, to);
      for (const Border *from = borders + 1; k > 0 && from < to; from++) {
        const double end = MAX (from->ends[k - 1], to->ready) + segment_seconds (lines, from, to);
        if (end < to->ends[k]) {
          to->ends[k] = end;
          to->begins[k] = (int) (from - borders);
        }
      }
    }
  }
}

static double
percent_at (const Border *borders, int index, int n_parts)
{
  const double share = (borders[index].bytes[0] + borders[index].bytes[1]) /
                       (borders[n_parts].bytes[0] + borders[n_parts].bytes[1]);

  return round (100 * share / PERCENT_STEP) * PERCENT_STEP;
}

static TuttiFusion
fusion_of (const Border *borders, int n_parts, int most_segments)
{
  double backwards[TUTTI_MAX_SEGMENTS];
  TuttiFusion fusion = { 0 };

  for (int to = n_parts, k = most_segments - 1; to > 0; to = borders[to].begins[k--]) {
    const double percent =
        percent_at (borders, to, n_parts) - percent_at (borders, borders[to].begins[k], n_parts);
    if (percent > 0)
      backwards[fusion.n_segments++] = percent;
  }
  for (int i = 0; i < fusion.n_segments; i++)
    fusion.percents[i] = backwards[fusion.n_segments - 1 - i];
  return fusion;
}

static gboolean
try_fusion (TuttiTraining training, TuttiFusion fusion, TuttiTimes *times, TuttiTrainingStep *best,
            GError **error)
{
  TuttiTrainingStep step;

  training.fusion = fusion;
  if (!tutti_step_predict (&training, times, &step, error))
    return FALSE;
  if (step.seconds * MIN_GAIN < best->seconds)
    *best = step;
  return TRUE;
}

gboolean
tutti_fusion_tune (const TuttiTraining *training, TuttiTimes *times, TuttiTrainingStep *best,
                   TuttiTrainingStep *by_default, GError **error)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, times->setup->cluster);
  const int n_parts = stages->chunks[0].last + 1;
  g_autofree Border *borders = list_borders (stages, n_parts);
  Line lines[2];

  by_default->seconds = INFINITY;
  if (!try_fusion (*training, default_fusion, times, by_default, error))
    return FALSE;
  *best = *by_default;
  for (int kind = 0; kind < 2; kind++)
    if (!fit_line (training, times, kind, borders[n_parts].bytes[kind], &lines[kind], error))
      return FALSE;
  find_cuts (borders, n_parts, lines);
  for (int most_segments = 1; most_segments <= TUTTI_MAX_SEGMENTS; most_segments *= 2)
    if (!try_fusion (*training, fusion_of (borders, n_parts, most_segments), times, best, error))
      return FALSE;
  return TRUE;
}
