#include "sim/calibrate/readers/source.h"

#include "base/core/error.h"
#include "base/text/names.h"

/* As in "all-to-all-v". */
enum { MAX_WORDS_A_NAME = 4 };

typedef struct {
  const char *name;
  int value;
} Alias;

static int
look_up (const char *name, const char *const *names, const Alias *aliases)
{
  for (int i = 0; names[i] != NULL; i++)
    if (tutti_names_equal (name, names[i]))
      return i;
  for (; aliases->name != NULL; aliases++)
    if (tutti_names_equal (name, aliases->name))
      return aliases->value;
  return -1;
}

int
tutti_operator_called (const char *name)
{
  static const Alias aliases[] = {
    { "bcast", TUTTI_BROADCAST },
    { "all2all", TUTTI_ALLTOALL },
    { "gather", TUTTI_GATHER },
    { "hypercube", TUTTI_HYPERCUBE },
    { 0 },
  };
  g_autofree char *bare =
      tutti_regex_replace (TUTTI_REGEX ("(?i)^.*/|_(perf|test)(_\\w*)?$"), "", name);

  return look_up (g_strdelimit (bare, " ", '_'), tutti_operator_names, aliases);
}

int
tutti_dtype_called (const char *name)
{
  static const Alias aliases[] = {
    { "float", TUTTI_FP32 },   { "float32", TUTTI_FP32 },  { "half", TUTTI_FP16 },
    { "float16", TUTTI_FP16 }, { "bfloat16", TUTTI_BF16 }, { "bfp16", TUTTI_BF16 },
    { "double", TUTTI_FP64 },  { "float64", TUTTI_FP64 },  { "char", TUTTI_INT8 },
    { "int", TUTTI_INT32 },    { "f8e4m3", TUTTI_INT8 },   { "f8e5m2", TUTTI_INT8 },
    { "fp8e4m3", TUTTI_INT8 }, { "fp8e5m2", TUTTI_INT8 },  { 0 },
  };

  return look_up (name, tutti_dtype_names, aliases);
}

/* The longest run of words wins, so that "reduce_scatter" is one operator and not two. */
static int
operator_in_name (const char *name)
{
  g_auto (GStrv) words = g_regex_split_simple ("[^A-Za-z]+", name, G_REGEX_RAW, 0);
  const int n_words = (int) g_strv_length (words);
  int found = TUTTI_NO_OPERATOR;

  for (int first = 0, length; first < n_words; first += MAX (length, 1)) {
    int op = TUTTI_NO_OPERATOR;
    for (length = MIN (MAX_WORDS_A_NAME, n_words - first); length > 0; length--) {
      g_autoptr (GString) run = g_string_new (NULL);
      for (int i = first; i < first + length; i++)
        g_string_append (run, words[i]);
      if ((op = tutti_operator_called (run->str)) != TUTTI_NO_OPERATOR)
        break;
    }
    if (op != TUTTI_NO_OPERATOR && found != TUTTI_NO_OPERATOR && op != found)
      return TUTTI_NO_OPERATOR;
    found = MAX (found, op);
  }
  return found;
}

/* "2x8", "N2_G8" or "2n8g", as a word of its own. */
static TuttiSize
size_in_name (const char *name)
{
  g_auto (GStrv) parts = g_regex_split (
      TUTTI_REGEX ("(?i)(?<![a-z0-9])(?|(\\d{1,6})x(\\d{1,4})|n(\\d{1,6})[-_]?g(\\d{1,4})|"
                   "(\\d{1,6})n[-_]?(\\d{1,4})g)(?![a-z0-9])"),
      name, 0);

  if (g_strv_length (parts) != 4) /* the text before one match, its two groups, and the rest */
    return (TuttiSize){ 0, 0 };
  return (TuttiSize){ (int) g_ascii_strtoll (parts[1], NULL, 10),
                      (int) g_ascii_strtoll (parts[2], NULL, 10) };
}

void
tutti_source_read_name (TuttiSource *source)
{
  g_autofree char *name = g_path_get_basename (source->path);

  source->named_op = operator_in_name (name);
  source->named_size = size_in_name (name);
}

int
tutti_source_operator (const TuttiSource *source, unsigned possible)
{
  if (source->defaults->op < TUTTI_N_OPERATORS && possible >> source->defaults->op & 1)
    return (int) source->defaults->op;
  if (source->named_op != TUTTI_NO_OPERATOR && possible >> source->named_op & 1)
    return source->named_op;
  return TUTTI_NO_OPERATOR;
}

static TuttiSize
merge (TuttiSize first, TuttiSize second)
{
  return (TuttiSize){ first.nodes > 0 ? first.nodes : second.nodes, first.devices_per_node > 0
                                                                        ? first.devices_per_node
                                                                        : second.devices_per_node };
}

/* Returns: what is @seen, then @hint, and then what follows from the number of ranks. */
static TuttiSize
complete (TuttiRanksSeen seen, TuttiSize hint)
{
  const TuttiSize size = merge (seen.size, hint);
  const int ranks = seen.least_ranks;

  if (ranks != seen.most_ranks)
    return size;
  if (size.nodes > 0)
    return merge (size, (TuttiSize){ 0, MAX (ranks / size.nodes, 1) });
  if (size.devices_per_node > 0)
    return merge (size, (TuttiSize){ MAX (ranks / size.devices_per_node, 1), 0 });
  return size;
}

static int64_t
ranks_in (TuttiSize size)
{
  return (int64_t) size.nodes * size.devices_per_node;
}

static gboolean
fits (TuttiRanksSeen seen, TuttiSize size)
{
  return ranks_in (size) >= seen.least_ranks && ranks_in (size) <= seen.most_ranks;
}

gboolean
tutti_source_size (const TuttiSource *source, TuttiRanksSeen seen, TuttiSize *size, GError **error)
{
  const TuttiSize given = { source->defaults->nodes, source->defaults->devices_per_node };
  const TuttiSize hints[] = {
    { 0, 0 }, given, merge (given, source->named_size), source->named_size
  };
  TuttiSize refuted = { 0, 0 };

  for (size_t i = 0; i < G_N_ELEMENTS (hints); i++) {
    *size = complete (seen, hints[i]);
    if (fits (seen, *size))
      return TRUE;
    if (ranks_in (refuted) == 0)
      refuted = *size;
  }
  if (ranks_in (refuted) == 0) {
    const TuttiSize filled = { 0, MIN (source->defaults->node_size, seen.most_ranks) };
    refuted = *size = complete (seen, merge (given, filled));
    if (fits (seen, *size))
      return TRUE;
  }
  if (ranks_in (refuted) == 0)
    return tutti_refuse (error,
                         "nothing says on how many nodes and devices this ran; give the default "
                         "nodes and devices_per_node, or put 2x8 or the like in the file's name");

  g_autofree char *ranks = seen.least_ranks == seen.most_ranks
                               ? g_strdup_printf ("%d", seen.least_ranks)
                               : g_strdup_printf ("%d to %d", seen.least_ranks, seen.most_ranks);
  return tutti_refuse (error,
                       "this ran on %s ranks, which %d nodes of %d devices are not; check the "
                       "default nodes and devices_per_node, and the file's name",
                       ranks, refuted.nodes, refuted.devices_per_node);
}
