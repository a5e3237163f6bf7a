/* The table of NCCL's example tuner plug-in. That plug-in runs whatever no row matches on a single
 * channel, so the table covers all sizes of all five collectives, with what NCCL would choose by
 * itself where the plan has nothing to say. */
#include "algos/export/export.h"
#include "algos/vendor/nccl-model.h"
#include "base/error.h"

#include <string.h>

/* NCCL's own choice is looked up once for each doubling between these. */
#define FIRST_BOUNDARY ((uint64_t) 1 << 10)
#define LAST_BOUNDARY ((uint64_t) 1 << 36)

static const TuttiOperator collectives[] = { TUTTI_BROADCAST, TUTTI_REDUCE, TUTTI_ALLGATHER,
                                             TUTTI_REDUCESCATTER, TUTTI_ALLREDUCE };

typedef struct {
  const TuttiPlan *plan;
  TuttiShape shape;
  TuttiNcclMachine machine;
  GString *text;
} Table;

typedef struct {
  TuttiNcclChoice choice;
  int channels;
} Row;

/* Returns: whether @entry names one of NCCL's algorithms, with its settings in @forced. */
static gboolean
translate (const TuttiPlanEntry *entry, TuttiChoice *forced)
{
  const char *algo = entry->choice.algo != NULL ? entry->choice.algo : "";
  const gboolean is_rooted = tutti_operator_has_root (entry->op);

  *forced = tutti_choice_open ();
  if (g_str_equal (algo, "vendor"))
    *forced = entry->choice;
  else if (g_str_equal (algo, is_rooted ? "chain" : "ring"))
    tutti_choice_set (forced, "pattern", TUTTI_NCCL_RING);
  else if (g_str_equal (algo, "double-tree") && entry->op == TUTTI_ALLREDUCE)
    tutti_choice_set (forced, "pattern", TUTTI_NCCL_TREE);
  else
    return FALSE;
  return TRUE;
}

static Row
row_for (const Table *table, TuttiOperator op, uint64_t bytes)
{
  const TuttiPlanEntry *entry = tutti_plan_find (table->plan, table->shape, op, bytes);
  const TuttiChoice open = tutti_choice_open ();
  TuttiChoice forced = open;
  Row row;

  if (entry != NULL)
    translate (entry, &forced);
  if (!tutti_nccl_choose_among (&table->machine, op, bytes, &forced, &row.choice))
    tutti_nccl_choose_among (&table->machine, op, bytes, &open, &row.choice);
  row.channels = tutti_nccl_channels (&table->machine, row.choice, bytes);
  return row;
}

/* Returns: the last size of the stretch from @first in which nothing can change. */
static uint64_t
stretch_end (const Table *table, TuttiOperator op, uint64_t first)
{
  uint64_t last = first >= LAST_BOUNDARY
                      ? INT64_MAX
                      : MAX (FIRST_BOUNDARY, (uint64_t) 1 << g_bit_storage (first)) - 1;

  for (guint i = 0; i < table->plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (table->plan, i);
    if (tutti_plan_entry_serves (entry, table->shape, op) && entry->max_bytes >= first)
      last = MIN (last, entry->min_bytes > first ? entry->min_bytes - 1 : entry->max_bytes);
  }
  return last;
}

static void
print_rows (const Table *table, TuttiOperator op)
{
  static const char *const patterns[TUTTI_NCCL_N_PATTERNS] = { "tree", "ring", "nvls", "nvls_tree",
                                                               "pat" };
  static const char *const protocols[TUTTI_NCCL_N_PROTOCOLS] = { "ll", "ll128", "simple" };

  for (uint64_t first = 0, last = 0; last < INT64_MAX; first = last + 1) {
    const Row row = row_for (table, op, first);

    for (last = stretch_end (table, op, first); last < INT64_MAX;
         last = stretch_end (table, op, last + 1)) {
      const Row next = row_for (table, op, last + 1);
      if (memcmp (&row, &next, sizeof row) != 0)
        break;
    }
    g_string_append_printf (
        table->text, "%s,%" G_GUINT64_FORMAT ",%" G_GUINT64_FORMAT ",%s,%s,%d,%d,%d\n",
        tutti_operator_names[op], first, last, patterns[row.choice.pattern],
        protocols[row.choice.protocol], row.channels, table->machine.nodes, table->shape.size);
  }
}

static void
note_loss (const TuttiPlanEntry *entry, gboolean is_hidden, GPtrArray *notes)
{
  gboolean is_tunable = FALSE;
  TuttiChoice forced;

  for (size_t i = 0; i < G_N_ELEMENTS (collectives); i++)
    is_tunable |= entry->op == collectives[i];
  if (!is_tunable)
    tutti_export_note (notes, entry, "left out: NCCL's tuner has no say in this operator");
  else if (is_hidden)
    tutti_export_note (notes, entry,
                       "left out: NCCL tells groups apart only by their nodes and ranks, and an "
                       "earlier one has the same");
  else if (!translate (entry, &forced))
    tutti_export_note (
        notes, entry,
        "NCCL has no %s, so it keeps its own choice; `tutti tune --for nccl` searches what it has",
        entry->choice.algo != NULL ? entry->choice.algo : "auto");
  else if (!g_str_equal (entry->choice.algo, "vendor"))
    tutti_export_note (notes, entry, "NCCL's form of %s picks its own loops and rings",
                       entry->choice.algo);
}

char *
tutti_export_nccl_tuner (const TuttiPlan *plan, GPtrArray *notes, GError **error)
{
  g_autoptr (GHashTable) printed = g_hash_table_new (NULL, NULL);
  gboolean is_hidden = FALSE;

  if (plan->cluster->library != TUTTI_LIBRARY_NCCL && plan->cluster->library != TUTTI_LIBRARY_RCCL)
    g_ptr_array_add (notes, g_strdup ("the plan's cluster does not name nccl or rccl as its "
                                      "library, so the channel counts are guesses"));
  if (plan->entries->len == 0) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "the plan has no entries");
    return NULL;
  }

  Table table = {
    plan, .text = g_string_new (
              "# collective,min bytes,max bytes,algorithm,protocol,channels,nodes,ranks\n")
  };
  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    if (!tutti_plan_entry_serves (entry, table.shape, entry->op)) {
      g_autoptr (TuttiTeam) team = tutti_team_of_shape (plan->cluster, entry->shape, 0);
      const TuttiPaths paths = tutti_paths_of (team);

      table.shape = entry->shape;
      table.machine = tutti_nccl_machine (plan->cluster, &paths);
      is_hidden = !g_hash_table_add (
          printed, GSIZE_TO_POINTER ((gsize) table.machine.nodes << 32 | entry->shape.size));
      for (size_t k = 0; k < G_N_ELEMENTS (collectives) && !is_hidden; k++)
        print_rows (&table, collectives[k]);
    }
    note_loss (entry, is_hidden, notes);
  }
  return g_string_free (table.text, FALSE);
}
