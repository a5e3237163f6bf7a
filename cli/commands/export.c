#include "algos/export/export.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/options.h"
#include "cli/options/values.h"
#include "cli/output/console.h"

#include <string.h>

typedef enum { TO_HCCL, TO_NCCL_TUNER, TO_MSCCL } Target;

static const char *const target_names[] = { "hccl", "nccl-tuner", "msccl", NULL };

typedef struct {
  const char *op, *bytes, *group, *version, *executor;
  TuttiExportOptions options;
} Words;

/* The entry and size that a file for one call is about. */
typedef struct {
  const TuttiPlanEntry *entry;
  uint64_t bytes;
} Focus;

/* Of the entries that the options allow, the first with the largest size. */
static gboolean
find_focus (const TuttiPlan *plan, const Words *words, Focus *focus, GError **error)
{
  TuttiShape shape = { 0, 0 };
  uint64_t bytes = 0;
  int op = -1;

  if (!tutti_option_name ("--op", words->op, tutti_operator_names, &op, error) ||
      !tutti_option_size ("--bytes", words->bytes, 0, &bytes, error) ||
      (words->group != NULL && !(tutti_shape_parse (words->group, &shape, error) &&
                                 tutti_shape_resolve (&shape, plan->cluster, error))))
    return FALSE;
  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    const uint64_t size = words->bytes != NULL ? bytes : tutti_export_largest_size (entry);

    if (tutti_plan_entry_serves (entry, words->group != NULL ? shape : entry->shape,
                                 op >= 0 ? (TuttiOperator) op : entry->op) &&
        size >= entry->min_bytes && size <= entry->max_bytes &&
        (focus->entry == NULL || size > focus->bytes))
      *focus = (Focus){ entry, size };
  }
  if (focus->entry != NULL)
    return TRUE;

  g_autofree char *covered = tutti_plan_describe (plan);
  return tutti_refuse (error, "the plan has no such entry; it covers %s", covered);
}

static char *
write_for (Target target, const TuttiPlan *plan, const Words *words, GPtrArray *notes,
           GError **error)
{
  Focus focus = { NULL, 0 };

  if (target == TO_NCCL_TUNER)
    return tutti_export_nccl_tuner (plan, &words->options, notes, error);
  if (!find_focus (plan, words, &focus, error))
    return NULL;
  if (target == TO_HCCL)
    return tutti_export_hccl (plan, focus.entry, focus.bytes, &words->options, notes, error);
  for (guint i = 0; i < plan->entries->len && words->bytes == NULL; i++)
    if (tutti_plan_entry (plan, i) != focus.entry)
      tutti_export_note (
          notes, tutti_plan_entry (plan, i),
          "left out: a file holds one entry; name another with --op, --bytes and --group");
  return tutti_export_msccl (plan, focus.entry, &words->options, notes, error);
}

static gboolean
read_target_options (Target target, Words *words, GError **error)
{
  int executor = TUTTI_EXECUTOR_ANY;

  if (target != TO_MSCCL && (words->options.in_place || words->executor != NULL))
    return tutti_refuse (error, "--in-place and --executor apply only to --to msccl");
  if (target != TO_HCCL && words->options.allows_slower)
    return tutti_refuse (error, "--allow-slower applies only to --to hccl");
  if (target == TO_MSCCL && words->version != NULL)
    return tutti_refuse (error, "an MSCCL file depends on --executor, not on --target-version");
  if (target == TO_NCCL_TUNER &&
      (words->op != NULL || words->bytes != NULL || words->group != NULL))
    return tutti_refuse (
        error, "a tuner's table holds the whole plan; leave out --op, --bytes and --group");
  if (!tutti_option_name ("--executor", words->executor, tutti_msccl_executor_names, &executor,
                          error))
    return FALSE;
  words->options.executor = executor;
  return words->version == NULL ||
         tutti_version_parse (words->version, &words->options.version, error) ||
         tutti_fail_at (error, "--target-version: ");
}

static gboolean
run_export (TuttiOptions *options, GError **error)
{
  Words words = { tutti_option_text (options, "op"),
                  tutti_option_text (options, "bytes"),
                  tutti_option_text (options, "group"),
                  tutti_option_text (options, "target-version"),
                  tutti_option_text (options, "executor"),
                  { .in_place = tutti_option_text (options, "in-place") != NULL,
                    .allows_slower = tutti_option_text (options, "allow-slower") != NULL } };
  const char *to = tutti_option_text (options, "to");
  int target = -1;

  if (to != NULL && (tutti_names_equal (to, "nccl") || tutti_names_equal (to, "rccl")))
    return tutti_refuse (error,
                         "--to: NCCL and RCCL need no export, since libtutti-nccl.so and "
                         "libnccl-tuner-tutti.so read the plan; for the table of NVIDIA's example "
                         "tuner, use --to nccl-tuner");
  if (!tutti_option_name ("--to", to, target_names, &target, error))
    return FALSE;
  if (options->plan == NULL || target < 0)
    return tutti_refuse (error, "export needs --plan FILE and --to hccl, nccl-tuner or msccl");
  if (!read_target_options (target, &words, error))
    return FALSE;

  g_autoptr (TuttiPlan) plan = tutti_plan_load (options->plan, error);
  g_autoptr (GPtrArray) notes = tutti_export_notes_new ();
  g_autofree char *text = plan != NULL ? write_for (target, plan, &words, notes, error) : NULL;
  if (text == NULL)
    return FALSE;
  for (guint i = 0; i < notes->len; i++) {
    g_autofree char *note = tutti_export_note_text (notes, i);
    tutti_note ("%s", note);
  }
  if (options->output != NULL)
    return tutti_file_replace (options->output, text, strlen (text), error);
  return tutti_console_print (text, error);
}

const TuttiCommand tutti_export_command = {
.name = "export",
.brief = "hand a plan to HCCL, NCCL or MSCCL",
.summary = "Hand a plan to a vendor library.",
                             .groups = TUTTI_OPTIONS_PLAN | TUTTI_OPTIONS_OUTPUT,
.own = {
    { "to", "TARGET", "hccl, nccl-tuner or msccl", 0 },
    { "op", "OP", "The operator that matters most", 0 },
    { "bytes", "SIZE", "The size that matters most (default: the largest tuned)", 0 },
    { "group", "SIZE[:STRIDE]", "The group shape that matters most", 0 },
    { "in-place", NULL, "Write an MSCCL file for in-place calls", 0 },
    { "executor", "NAME", "What runs the MSCCL file: any (default), microsoft, azure or rccl", 0 },
    { "target-version", "VERSION", "The version of CANN or NCCL that reads the file (default: any)", 0 },
    { "allow-slower", NULL, "Write HCCL's settings even if they would slow other calls", 0 },
},
.run = run_export,
};
