/* The table of NCCL's example tuner plug-in. That plug-in takes the first row that matches a call
 * and that NCCL can use for it, and with no such row it runs the call on a single channel. So the
 * table has these sections, each for all sizes:
 *
 *   1. the plan's groups, with what NCCL would choose by itself where the plan has nothing to say;
 *   2. NCCL's own choice for the other groups that divide the cluster evenly;
 *   3. its choice for one node and for the whole cluster, for groups of any size;
 *   4. rings with the Simple protocol, which NCCL can always use.
 *
 * A row of NVLS or PAT, which not every type and reduction can use, is followed by a ring or tree.
 */
#include "algos/export/export.h"
#include "algos/export/nccl-tuning.h"
#include "base/core/error.h"
#include "topologies/network/tiers.h"

#include <string.h>

/* NCCL's own choice is looked up once for each doubling between these. */
#define FIRST_BOUNDARY ((uint64_t) 1 << 10)
#define LAST_BOUNDARY ((uint64_t) 1 << 36)

enum { ANY = -1 };

/* The plug-in searches from the top, so the most frequent come first. */
static const TuttiOperator collectives[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER,
                                             TUTTI_BROADCAST, TUTTI_REDUCE };

static const TuttiVersion first_with_pat = { 2, 23, 0, TUTTI_ALPHA, 0 };

typedef struct {
  const TuttiPlan *plan;
  gboolean has_pat;
  GHashTable *printed; /* the counts of nodes and ranks that have their rows */
  GString *text;
} Table;

/* The rows for one kind of communicator. */
typedef struct {
  Table *table;
  TuttiShape shape; /* whose entries they follow; of size 0 for none */
  TuttiNcclMachine machine;
  int nodes, ranks; /* that they match */
  gboolean is_last_resort;
} Section;

typedef struct {
  TuttiNcclChoice choice;
  int channels;
} Row;

/* The second is the same as the first if that serves every type and reduction. */
typedef struct {
  Row first, second;
} Rows;

/* Returns: whether @entry names one of NCCL's algorithms, with its settings in @forced. */
static gboolean
translate (const TuttiPlanEntry *entry, TuttiChoice *forced)
{
  const char *algo = entry->choice.algo != NULL ? entry->choice.algo : "";
  const gboolean is_rooted = tutti_operator_has_root (entry->op);

  *forced = tutti_choice_open ();
  if (entry->choice.engine == TUTTI_ENGINE_ROUNDS)
    return FALSE; /* it won as rounds, which says nothing of NCCL's form of it */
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

/* Returns: the better of NCCL's best ring and its best tree. */
static TuttiNcclChoice
choose_general (const TuttiNcclMachine *machine, TuttiOperator op, uint64_t bytes)
{
  TuttiChoice forced = tutti_choice_open ();
  TuttiNcclChoice ring, tree;

  tutti_choice_set (&forced, "pattern", TUTTI_NCCL_RING);
  tutti_nccl_choose (machine, op, bytes, &forced, &ring);
  tutti_choice_set (&forced, "pattern", TUTTI_NCCL_TREE);
  return tutti_nccl_choose (machine, op, bytes, &forced, &tree) &&
                 tutti_nccl_time (machine, op, tree, bytes) <=
                     tutti_nccl_time (machine, op, ring, bytes)
             ? tree
             : ring;
}

/* Rows for any count of ranks must not starve a small group of channels. */
static Row
row_of (const Section *section, TuttiNcclChoice choice, uint64_t bytes)
{
  TuttiNcclMachine machine = section->machine;

  if (section->ranks == ANY)
    machine.nodes = 1;
  return (Row){ choice, tutti_nccl_channels (&machine, choice, bytes) };
}

static Rows
rows_for (const Section *section, TuttiOperator op, uint64_t bytes)
{
  const TuttiPlanEntry *entry = tutti_plan_find (section->table->plan, section->shape, op, bytes);
  const TuttiNcclChoice general = section->is_last_resort
                                      ? (TuttiNcclChoice){ TUTTI_NCCL_RING, TUTTI_NCCL_SIMPLE }
                                      : choose_general (&section->machine, op, bytes);
  TuttiChoice forced = tutti_choice_open ();
  TuttiNcclChoice best;

  if (entry != NULL)
    translate (entry, &forced);
  if (!tutti_nccl_choose (&section->machine, op, bytes, &forced, &best))
    tutti_nccl_choose (&section->machine, op, bytes, &(TuttiChoice){ 0 }, &best);
  if (section->ranks == ANY || (best.pattern == TUTTI_NCCL_PAT && !section->table->has_pat))
    best = general;
  return (Rows){ row_of (section, best, bytes),
                 row_of (section, best.pattern > TUTTI_NCCL_RING ? general : best, bytes) };
}

/* Returns: the last size of the stretch from @first in which nothing can change. */
static uint64_t
stretch_end (const Section *section, TuttiOperator op, uint64_t first)
{
  const TuttiPlan *plan = section->table->plan;
  uint64_t last = first >= LAST_BOUNDARY
                      ? INT64_MAX
                      : MAX (FIRST_BOUNDARY, (uint64_t) 1 << g_bit_storage (first)) - 1;

  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    if (tutti_plan_entry_serves (entry, section->shape, op) && entry->max_bytes >= first)
      last = MIN (last, entry->min_bytes > first ? entry->min_bytes - 1 : entry->max_bytes);
  }
  return last;
}

static void
print_row (const Section *section, TuttiOperator op, uint64_t first, uint64_t last, Row row)
{
  g_string_append_printf (
      section->table->text, "%s,%" G_GUINT64_FORMAT ",%" G_GUINT64_FORMAT ",%s,%s,%d,%d,%d\n",
      tutti_operator_names[op], first, last, tutti_nccl_pattern_names[row.choice.pattern],
      tutti_nccl_protocol_names[row.choice.protocol], row.channels, section->nodes, section->ranks);
}

static void
print_operator (const Section *section, TuttiOperator op)
{
  for (uint64_t first = 0, last = 0; last < INT64_MAX; first = last + 1) {
    const Rows rows = rows_for (section, op, first);

    for (last = stretch_end (section, op, first); last < INT64_MAX;
         last = stretch_end (section, op, last + 1)) {
      const Rows next = rows_for (section, op, last + 1);
      if (memcmp (&rows, &next, sizeof rows) != 0)
        break;
    }
    print_row (section, op, first, last, rows.first);
    if (memcmp (&rows.first, &rows.second, sizeof (Row)) != 0)
      print_row (section, op, first, last, rows.second);
  }
}

static void
print_section (const Section *section)
{
  for (size_t i = 0; i < G_N_ELEMENTS (collectives); i++)
    print_operator (section, collectives[i]);
}

static Section
section_for (Table *table, TuttiShape shape)
{
  const TuttiNcclGroup group = tutti_nccl_group (table->plan->cluster, shape);

  return (Section){ table, shape, group.machine, group.nodes, shape.size, FALSE };
}

/* Returns: FALSE if an earlier group has the same counts of nodes and ranks. */
static gboolean
print_group (Table *table, TuttiShape shape)
{
  const Section section = section_for (table, shape);
  const gboolean is_new = g_hash_table_add (
      table->printed, GSIZE_TO_POINTER ((gsize) section.nodes << 32 | section.ranks));

  if (is_new)
    print_section (&section);
  return is_new;
}

static void
print_other_groups (Table *table)
{
  const int nodes = table->plan->cluster->nodes, per_node = table->plan->cluster->devices_per_node;

  for (int n = 1; n <= nodes; n++)
    for (int width = per_node; nodes % n == 0 && width > 0; width--)
      if (per_node % width == 0 && n * width > 1)
        print_group (table, (TuttiShape){ n * width, n > 1 ? per_node / width : 1 });
}

static void
print_closing_rows (Table *table)
{
  const TuttiCluster *cluster = table->plan->cluster;
  Section node = section_for (table, (TuttiShape){ tutti_domain_size (cluster), 1 });
  Section whole = section_for (table, (TuttiShape){ tutti_cluster_size (cluster), 1 });

  node.shape = whole.shape = (TuttiShape){ 0, 0 };
  node.ranks = whole.ranks = whole.nodes = ANY;
  if (tutti_has_several_domains (cluster) && tutti_domain_size (cluster) > 1)
    print_section (&node);
  print_section (&whole);
  whole.is_last_resort = TRUE;
  whole.machine.channels = MAX (whole.machine.channels, node.machine.channels);
  print_section (&whole);
}

static void
note_loss (const Table *table, const TuttiPlanEntry *entry, gboolean is_hidden, GPtrArray *notes)
{
  gboolean is_tunable = FALSE;
  TuttiChoice forced;

  for (size_t i = 0; i < G_N_ELEMENTS (collectives); i++)
    is_tunable |= entry->op == collectives[i];
  if (tutti_choice_is_vendor (&entry->choice) && !tutti_nccl_entry_forces (entry))
    return;
  if (entry->choice.engine == TUTTI_ENGINE_ROUNDS)
    tutti_export_note (notes, entry,
                       "NCCL keeps its own choice; to run tutti's schedule, start the job with "
                       "LD_PRELOAD=libtutti-nccl.so and TUTTI_PLAN");
  else if (!is_tunable)
    tutti_export_note (notes, entry, "left out: NCCL's tuner has no say in this operator");
  else if (is_hidden)
    tutti_export_note (notes, entry,
                       "left out: NCCL tells groups apart only by their nodes and ranks, and an "
                       "earlier one has the same");
  else if (!translate (entry, &forced))
    tutti_export_note (notes, entry,
                       "NCCL has no %s, so it keeps its own choice; tuning for the target nccl "
                       "searches what it has",
                       entry->choice.algo != NULL ? entry->choice.algo : "auto");
  else if (tutti_choice_get (&forced, "pattern") == TUTTI_NCCL_PAT && !table->has_pat)
    tutti_export_note (notes, entry, "NCCL has PAT only from 2.23, so it gets a ring");
  else if (!g_str_equal (entry->choice.algo, "vendor"))
    tutti_export_note (notes, entry, "NCCL's form of %s picks its own loops and rings",
                       entry->choice.algo);
}

char *
tutti_export_nccl_tuner (const TuttiPlan *plan, const TuttiExportOptions *options, GPtrArray *notes,
                         GError **error)
{
  g_autoptr (GHashTable) printed = g_hash_table_new (NULL, NULL);
  TuttiShape shape = { 0, 0 };
  gboolean is_hidden = FALSE;

  if (plan->cluster->library != TUTTI_LIBRARY_NCCL && plan->cluster->library != TUTTI_LIBRARY_RCCL)
    tutti_export_note (notes, NULL,
                       "the plan's cluster does not name nccl or rccl as its "
                       "library, so the channel counts are guesses");
  if (tutti_nodes_differ_in_size (plan->cluster)) {
    g_set_error (
        error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
        "the plan's nodes differ in size, so the counts of nodes and ranks in a tuner's table "
        "cannot name its groups; "
        "start the job with NCCL_TUNER_PLUGIN=libnccl-tuner-tutti.so and TUTTI_PLAN instead");
    return NULL;
  }
  if (plan->entries->len == 0) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "the plan has no entries");
    return NULL;
  }

  Table table = {
    plan,
    options->version.major == 0 || !tutti_version_is_before (options->version, first_with_pat),
    printed,
    g_string_new (
        "# For the plug-in in NCCL_TUNER_PLUGIN; name this file in NCCL_TUNER_CONFIG_FILE\n"
        "# collective,min bytes,max bytes,algorithm,protocol,channels,nodes,ranks\n")
  };
  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    if (!tutti_plan_entry_serves (entry, shape, entry->op)) {
      shape = entry->shape;
      is_hidden = !print_group (&table, shape);
    }
    note_loss (&table, entry, is_hidden, notes);
  }
  print_other_groups (&table);
  print_closing_rows (&table);
  return g_string_free (table.text, FALSE);
}
