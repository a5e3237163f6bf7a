#include "cli/options/options.h"

#include "base/core/error.h"
#include "base/text/names.h"
#include "cli/options/files.h"
#include "cli/options/values.h"

#include <stddef.h>
#include <stdlib.h>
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
    "vendor, auto, one of `tutti algos`, or a .xml, .so or .json file" },
  { "for", TEXT (CHOICE, target), "NAME",
    "What executes: tutti, nccl, rccl or hccl (default: the library)" },
  { "param", LIST (CHOICE, parameters), "NAME=VALUE", "Set a parameter of the algorithm" },
  { "matcher", TEXT (CHOICE, matcher), "NAME", "multilevel, ubx, pcie-mix or squeeze-2d" },
  { "engine", TEXT (CHOICE, engine), "NAME",
    "aicpu, ccu or aiv on Ascend; rounds or fused on GPUs" },
  { "split", TEXT (CHOICE, split), "0..1", "Share of a loop that takes the first level first" },
  { "loop", TEXT (CHOICE, loop), "SIZE", "Most bytes a loop (default: what the scratch allows)" },
  { "buffer", TEXT (CHOICE, buffer), "SIZE", "Scratch bytes a rank (default 200MiB)" },
  { "deterministic", FLAG (CHOICE, deterministic), NULL, "Reduce in rank order only" },
  { "plan", TEXT (PLAN, plan), "FILE", "A plan from `tutti tune`, with its cluster and buffer" },
  { "fold", TEXT (FOLD, fold_name), "auto|off", "Whether one node may stand for others like it" },
  { "format", TEXT (FORMAT, format_name), "NAME", "table (default), csv or json" },
  { "wide", FLAG (FORMAT, wide), NULL, "Show all of a table's columns, however wide it gets" },
  { "report", TEXT (REPORT, report), "FILE", "Write charts, as one HTML file" },
  { "measured", LIST (MEASURED, measured), "FILE", "Measurements for --report to compare with" },
  { "output", TEXT (OUTPUT, output), "FILE", "The file to write" },
};

static void *
field_of (TuttiOptions *options, const Option *option)
{
  return (char *) options + option->offset;
}

/* Values are taken as G_OPTION_ARG_FILENAME, which leaves their bytes alone.
 * Returns: (transfer full): the command's GOptionEntry list, which ends with an empty one. */
static GArray *
list_entries (TuttiOptions *options)
{
  GArray *entries = g_array_new (TRUE, TRUE, sizeof (GOptionEntry));

  for (const Option *option = shared_options;
       option < shared_options + G_N_ELEMENTS (shared_options); option++) {
    const GOptionEntry entry = { option->name,
                                 option->group == TUTTI_OPTIONS_OUTPUT ? 'o' : 0,
                                 0,
                                 option->kind,
                                 field_of (options, option),
                                 option->help,
                                 option->placeholder };
    if (options->command->groups & option->group)
      g_array_append_val (entries, entry);
  }
  for (int i = 0; options->command->own[i].name != NULL; i++) {
    const TuttiOption *own = &options->command->own[i];
    const gboolean is_flag = own->placeholder == NULL;
    const GOptionEntry entry = { own->name,
                                 own->short_name,
                                 0,
                                 is_flag ? G_OPTION_ARG_NONE : G_OPTION_ARG_FILENAME,
                                 is_flag ? (void *) &options->own_flags[i]
                                         : (void *) &options->own_texts[i],
                                 own->help,
                                 own->placeholder };
    g_array_append_val (entries, entry);
  }
  return entries;
}

GArray *
tutti_command_options (const TuttiCommand *command)
{
  g_autoptr (GArray) entries = list_entries (&(TuttiOptions){ .command = command });
  GArray *all = g_array_new (FALSE, FALSE, sizeof (TuttiOption));

  for (const GOptionEntry *entry = (GOptionEntry *) entries->data; entry->long_name != NULL;
       entry++)
    g_array_append_vals (
        all, &(TuttiOption){ entry->long_name, entry->arg_description, entry->description, 0 }, 1);
  return all;
}

const char *
tutti_option_text (const TuttiOptions *options, const char *name)
{
  for (int i = 0; options->command->own[i].name != NULL; i++)
    if (g_str_equal (options->command->own[i].name, name))
      return options->own_flags[i] ? "" : options->own_texts[i];
  g_return_val_if_reached (NULL);
}

gboolean
tutti_own_int (const TuttiOptions *options, const char *name, int min, int max, int *value,
               GError **error)
{
  g_autofree char *option = g_strconcat ("--", name, NULL);

  return tutti_option_int (option, tutti_option_text (options, name), min, max, value, error);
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
take_options (const TuttiCommand *command, const GArray *entries, char ***words, GError **error)
{
  g_autoptr (GOptionContext) context = g_option_context_new (command->arguments);
  g_autoptr (GError) fault = NULL;

  g_option_context_set_summary (context, command->summary);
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
  tutti_tables_set_wide (options->wide);
  return TRUE;
}

gboolean
tutti_options_parse (TuttiOptions *options, const TuttiCommand *command, char **argv,
                     GError **error)
{
  options->command = command;
  options->argv = argv;

  g_autoptr (GArray) entries = list_entries (options);
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  for (; *argv != NULL && !g_str_equal (*argv, "--"); argv++)
    g_strv_builder_add (builder, *argv);
  g_auto (GStrv) words = g_strv_builder_end (builder);
  if (!take_options (command, entries, &words, error))
    return FALSE;

  for (char **word = words + 1; *word != NULL; word++)
    g_strv_builder_add (builder, *word);
  while (*argv != NULL && *++argv != NULL)
    g_strv_builder_add (builder, *argv);
  options->arguments = g_strv_builder_end (builder);
  if (options->arguments[0] != NULL && !(command->groups & TUTTI_OPTIONS_ARGUMENTS))
    return tutti_refuse (error,
                         "unexpected argument \"%.64s\"; write lists with commas and no spaces, "
                         "and quote braces, as in --algo 'parallel{nhr,nhr}'",
                         options->arguments[0]);
  if (options->measured != NULL && options->report == NULL)
    return tutti_refuse (error, "--measured is for --report FILE");
  return read_names (options, error) &&
         (command->checks_outputs ||
          tutti_outputs_check (&g_array_index (entries, GOptionEntry, 0), options->arguments,
                               command->extends_plan, error));
}

const TuttiCommand *
tutti_command_find (const TuttiCommand *const *commands, const char *name, const char *what,
                    GError **error)
{
  g_autoptr (GArray) names = g_array_new (TRUE, FALSE, sizeof (char *));

  for (const TuttiCommand *const *each = commands; *each != NULL; each++)
    g_array_append_vals (names, &(*each)->name, 1);

  const int index = tutti_names_find ((const char *const *) names->data, name, what, error);
  return index >= 0 ? commands[index] : NULL;
}

gboolean
tutti_command_run (const TuttiCommand *command, char **argv, GError **error)
{
  g_autofree char *program = g_strconcat ("tutti ", command->name, NULL);
  g_auto (TuttiOptions) options = { 0 };

  g_set_prgname (program);
  if (command->run_unparsed != NULL)
    return command->run_unparsed (argv, error);
  return tutti_options_parse (&options, command, argv, error) && command->run (&options, error);
}

int
tutti_exit_status (const GError *error)
{
  return g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_INPUT) ? TUTTI_EXIT_BAD_INPUT
                                                                 : EXIT_FAILURE;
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
  for (int i = 0; i < TUTTI_MAX_OWN_OPTIONS; i++)
    g_free (options->own_texts[i]);
  g_strfreev (options->arguments);
  *options = (TuttiOptions){ 0 };
}
