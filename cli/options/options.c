#include "cli/options/options.h"

#include "base/core/error.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/files.h"
#include "cli/options/values.h"

#include <stddef.h>
#include <string.h>

#define TEXT(group, field)                                                                         \
  TUTTI_OPTIONS_##group, G_OPTION_ARG_FILENAME, offsetof (TuttiOptions, field)
#define LIST(group, field)                                                                         \
  TUTTI_OPTIONS_##group, G_OPTION_ARG_FILENAME_ARRAY, offsetof (TuttiOptions, field)
#define FLAG(group, field) TUTTI_OPTIONS_##group, G_OPTION_ARG_NONE, offsetof (TuttiOptions, field)

typedef struct {
  const char *name;
  TuttiOptionGroups group;
  GOptionArg kind;
  size_t offset;
  const char *placeholder, *help;
} Option;

static const Option shared_options[] = {
  { "cluster", TEXT (CLUSTER, cluster), "NAME|FILE",
    "A cluster file, or a preset (see `tutti topo`)" },
  { "nodes", TEXT (CLUSTER, nodes), "N", "Override the number of nodes" },
  { "devices-per-node", TEXT (CLUSTER, devices_per_node), "N", "Override the devices of a node" },
  { "set", LIST (CLUSTER, settings), "KEY=VALUE",
    "Override a cluster field, as in nic.bandwidth=400Gb/s" },
  { "ranks", TEXT (RANKS, ranks), "N", "Instead of a cluster: N ranks on one machine" },
  { "op", LIST (CALL, ops), "OP,...",
    "Operators, such as allreduce (default), reduce or alltoallv" },
  { "bytes", LIST (CALL, sizes), "SIZES",
    "A rank's larger buffer: 64MiB, 8,1KiB,1GB or 1KiB..1GiB" },
  { "group", LIST (CALL, shapes), "SIZE[:STRIDE]",
    "Cut the ranks into groups that all work at once" },
  { "dtype", TEXT (CALL, dtype), "TYPE", "fp32 (default), fp16, bf16, fp64, int8 ... uint64" },
  { "redop", TEXT (CALL, redop), "NAME", "sum (default), prod, min, max or avg" },
  { "root", TEXT (CALL, root), "RANK", "The root of reduce, broadcast and scatter (default 0)" },
  { "in-place", FLAG (CALL, in_place), NULL, "Input and output share a buffer" },
  { "counts", TEXT (CALL, counts), "FILE", "Element counts for the V operators and sendrecv" },
  { "skew", TEXT (CALL, skew), "X", "Or their Zipf exponent: 0 is even (default 0.5)" },
  { "seed", TEXT (CALL, seed), "N", "Picks the ranks that the skew favours (default 0)" },
  { "algo", TEXT (CHOICE, algo), "NAME|FILE",
    "auto (default), one of `tutti algos`, or a .xml or .so file" },
  { "param", LIST (CHOICE, parameters), "NAME=VALUE", "Set a parameter of the algorithm" },
  { "matcher", TEXT (CHOICE, matcher), "NAME", "multilevel, ubx, pcie-mix or squeeze-2d" },
  { "engine", TEXT (CHOICE, engine), "NAME", "aicpu, ccu or aiv" },
  { "split", TEXT (CHOICE, split), "0..1", "Share of a loop that takes the first level first" },
  { "loop", TEXT (CHOICE, loop), "SIZE", "Most bytes a loop (default: what the scratch allows)" },
  { "buffer", TEXT (CHOICE, buffer), "SIZE", "Scratch bytes a rank (default 200MiB)" },
  { "deterministic", FLAG (CHOICE, deterministic), NULL, "Reduce in rank order only" },
  { "plan", TEXT (PLAN, plan), "FILE", "A plan from `tutti tune`, with its cluster and buffer" },
  { "fold", TEXT (FOLD, fold_name), "auto|off", "Whether one node may stand for others like it" },
  { "format", TEXT (FORMAT, format_name), "NAME", "table (default), csv or json" },
  { "report", TEXT (REPORT, report), "FILE", "Write charts, as one HTML file" },
  { "measured", LIST (MEASURED, measured), "FILE", "Measurements for --report to compare with" },
  { "output", TEXT (OUTPUT, output), "FILE", "The file to write" },
};

static void *
field_of (TuttiOptions *options, const Option *option)
{
  return (char *) options + option->offset;
}

/* Returns: (transfer full): the command's GOptionEntry list, which ends with an empty one. */
static GArray *
list_entries (TuttiOptions *options, const TuttiUsage *usage)
{
  GArray *entries = g_array_new (TRUE, TRUE, sizeof (GOptionEntry));

  for (size_t i = 0; i < G_N_ELEMENTS (shared_options); i++) {
    const Option *option = &shared_options[i];
    const GOptionEntry entry = { .long_name = option->name,
                                 .short_name = option->group == TUTTI_OPTIONS_OUTPUT ? 'o' : 0,
                                 .arg = option->kind,
                                 .arg_data = field_of (options, option),
                                 .description = option->help,
                                 .arg_description = option->placeholder };
    if (usage->groups & option->group)
      g_array_append_val (entries, entry);
  }
  for (const GOptionEntry *own = usage->entries; own != NULL && own->long_name != NULL; own++)
    g_array_append_vals (entries, own, 1);
  return entries;
}

static gboolean
refuse_option (const GArray *entries, const char *word, GError **error)
{
  g_autofree const char **names = g_new0 (const char *, entries->len + 1);
  g_autofree char *typed = g_strndup (word, strcspn (word, "="));

  for (guint i = 0; i < entries->len; i++)
    names[i] = g_array_index (entries, GOptionEntry, i).long_name;
  const char *nearest = tutti_names_nearest (names, typed + strspn (typed, "-"));
  if (nearest != NULL)
    return tutti_refuse (error, "unknown option %.64s; did you mean --%s?", typed, nearest);
  return tutti_refuse (error, "unknown option %.64s; see `%s --help`", typed, g_get_prgname ());
}

/* GOption would take "--in-place=no" for "--in-place". */
static gboolean
check_flags (const GArray *entries, char **words, GError **error)
{
  for (guint i = 0; i < entries->len; i++) {
    const GOptionEntry *entry = &g_array_index (entries, GOptionEntry, i);
    g_autofree char *with_value = g_strconcat ("--", entry->long_name, "=", NULL);
    for (char **word = words; entry->arg == G_OPTION_ARG_NONE && *word != NULL; word++)
      if (g_str_has_prefix (*word, with_value))
        return tutti_refuse (error, "--%s takes no value", entry->long_name);
  }
  return TRUE;
}

/* Leaves in @words the command's name and those that are no options. */
static gboolean
take_options (TuttiOptions *options, const TuttiUsage *usage, char ***words, GError **error)
{
  g_autoptr (GOptionContext) context = g_option_context_new (usage->arguments);
  g_autoptr (GArray) entries = list_entries (options, usage);
  g_autoptr (GError) fault = NULL;

  g_option_context_set_summary (context, usage->summary);
  g_option_context_set_ignore_unknown_options (context, TRUE);
  g_option_context_add_main_entries (context, &g_array_index (entries, GOptionEntry, 0), NULL);
  if (!check_flags (entries, *words, error))
    return FALSE;
  if (!g_option_context_parse_strv (context, words, &fault))
    return tutti_refuse (error, "%s", fault->message);
  for (char **word = *words + 1; *word != NULL; word++)
    if ((*word)[0] == '-' && (*word)[1] != '\0')
      return refuse_option (entries, *word, error);
  return TRUE;
}

static gboolean
read_names (TuttiOptions *options, GError **error)
{
  static const char *const fold_names[] = { "auto", "off", NULL };
  int format = TUTTI_FORMAT_TABLE, fold = TUTTI_FOLD_AUTO;

  if (!tutti_option_name ("--format", options->format_name, tutti_format_names, &format, error) ||
      !tutti_option_name ("--fold", options->fold_name, fold_names, &fold, error))
    return FALSE;
  options->format = format;
  options->fold = fold;
  return TRUE;
}

/* While this is set, a command only tells its options, and stops. */
static GArray **inquiry;

GArray *
tutti_options_of (const char *command, GError **error)
{
  g_autofree char *program = g_strdup (g_get_prgname ());
  GArray *entries = NULL;

  inquiry = &entries;
  tutti_command ((char *[]){ (char *) command, NULL }, error);
  inquiry = NULL;
  g_set_prgname (program);
  return entries;
}

gboolean
tutti_options_parse (TuttiOptions *options, const TuttiUsage *usage, char **argv, GError **error)
{
  if (inquiry != NULL) {
    *inquiry = list_entries (options, usage);
    return FALSE;
  }

  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();

  options->groups = usage->groups;
  for (; *argv != NULL && !g_str_equal (*argv, "--"); argv++)
    g_strv_builder_add (builder, *argv);
  g_auto (GStrv) words = g_strv_builder_end (builder);
  if (!take_options (options, usage, &words, error))
    return FALSE;

  for (char **word = words + 1; *word != NULL; word++)
    g_strv_builder_add (builder, *word);
  while (*argv != NULL && *++argv != NULL)
    g_strv_builder_add (builder, *argv);
  options->arguments = g_strv_builder_end (builder);
  if (options->arguments[0] != NULL && !(usage->groups & TUTTI_OPTIONS_ARGUMENTS))
    return tutti_refuse (error,
                         "unexpected argument \"%.64s\"; write lists with commas and no spaces, "
                         "and quote braces, as in --algo 'parallel{nhr,nhr}'",
                         options->arguments[0]);
  if (options->measured != NULL && options->report == NULL)
    return tutti_refuse (error, "--measured is for --report FILE");

  g_autoptr (GArray) entries = list_entries (options, usage);
  return read_names (options, error) &&
         (usage->checks_outputs ||
          tutti_outputs_check (&g_array_index (entries, GOptionEntry, 0), options->arguments,
                               usage->extends_plan, error));
}

void
tutti_options_clear (TuttiOptions *options)
{
  for (size_t i = 0; i < G_N_ELEMENTS (shared_options); i++) {
    void *field = field_of (options, &shared_options[i]);
    if (shared_options[i].kind == G_OPTION_ARG_FILENAME)
      g_free (*(char **) field);
    else if (shared_options[i].kind == G_OPTION_ARG_FILENAME_ARRAY)
      g_strfreev (*(char ***) field);
  }
  g_strfreev (options->arguments);
  *options = (TuttiOptions){ 0 };
}
