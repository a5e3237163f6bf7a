/* libnccl-tuner-tutti.so: forces NCCL's algorithm, protocol and channels where a plan's `vendor`
 * entry does, and changes nothing else. docs/reference/nccl.md says how the layouts were confirmed.
 */
#include "algos/export/nccl-tuning.h"
#include "base/core/log.h"
#include "base/core/settings.h"

#include <inttypes.h>

enum { SUCCESS = 0, INVALID_USAGE = 5 };
enum { LOG_WARN = 2, LOG_INFO = 3, SUBSYSTEM_INIT = 0x1, SUBSYSTEM_TUNING = 0x40 };

/* NCCL's numbers for the functions and the algorithms. Its protocols are numbered as ours. */
static const TuttiOperator operators[] = { TUTTI_BROADCAST, TUTTI_REDUCE, TUTTI_ALLGATHER,
                                           TUTTI_REDUCESCATTER, TUTTI_ALLREDUCE };
static const int algorithms[TUTTI_NCCL_N_PATTERNS] = {
  [TUTTI_NCCL_TREE] = 0,      [TUTTI_NCCL_RING] = 1, [TUTTI_NCCL_NVLS] = 4,
  [TUTTI_NCCL_NVLS_TREE] = 5, [TUTTI_NCCL_PAT] = 6,
};

/* A long ring loses precision in 8-bit floats. NCCL tells a tuner no types, but makes such a ring
 * seem 1024 times as slow. */
enum { MAX_EXACT_RING = 8, LOSSY_COST_RATIO = 256 };

typedef void (*Logger) (int level, unsigned long subsystems, const char *file, int line,
                        const char *format, ...);

typedef struct {
  TuttiPlan *plan; /* or NULL */
  GArray *groups;  /* of TuttiNcclGroup: those of the plan that this communicator could be */
  size_t n_ranks;
  Logger logger;
} Tuner;

typedef struct {
  TuttiNcclChoice choice;
  int channels; /* 0 leaves them to NCCL */
} Forced;

#define LOG(logger, level, subsystems, ...)                                                        \
  ((logger) != NULL ? (logger) (level, subsystems, "tutti", __LINE__, "TUNER/tutti: " __VA_ARGS__) \
                    : (void) 0)

static void
find_groups (Tuner *tuner, size_t n_nodes)
{
  TuttiShape shape = { 0, 0 };

  for (guint i = 0; i < tuner->plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (tuner->plan, i);
    if ((size_t) entry->shape.size != tuner->n_ranks ||
        tutti_plan_entry_serves (entry, shape, entry->op))
      continue;
    shape = entry->shape;

    const TuttiNcclGroup group = tutti_nccl_group (tuner->plan->cluster, shape);
    if ((size_t) group.nodes == n_nodes)
      g_array_append_val (tuner->groups, group);
  }
}

/* A rank that went on without its plan would choose otherwise than the others, and all would hang.
 * So that fails the communicator. */
static int
init (size_t n_ranks, size_t n_nodes, Logger logger, void **context)
{
  const char *path = tutti_setting ("TUTTI_PLAN");
  g_autoptr (GError) error = NULL;
  TuttiPlan *plan = path != NULL ? tutti_plan_load (path, &error) : NULL;

  *context = NULL;
  if (error != NULL) {
    LOG (logger, LOG_WARN, ~0UL, "TUTTI_PLAN: %s", error->message);
    tutti_say ("TUTTI_PLAN: %s", error->message); /* NCCL prints nothing without NCCL_DEBUG */
    return INVALID_USAGE;
  }

  Tuner *tuner = *context = g_new (Tuner, 1);
  *tuner = (Tuner){ plan, g_array_new (FALSE, FALSE, sizeof (TuttiNcclGroup)), n_ranks, logger };
  if (plan == NULL) {
    LOG (logger, LOG_WARN, ~0UL, "TUTTI_PLAN is not set, so NCCL keeps its own choices");
    return SUCCESS;
  }
  find_groups (tuner, n_nodes);
  LOG (logger, LOG_INFO, SUBSYSTEM_INIT | SUBSYSTEM_TUNING,
       "plan %016" PRIx64 " has %u group(s) of %zu ranks on %zu node(s)", tutti_plan_digest (plan),
       tuner->groups->len, n_ranks, n_nodes);
  return SUCCESS;
}

static int
init_v5 (void **context, uint64_t comm_id G_GNUC_UNUSED, size_t n_ranks, size_t n_nodes,
         Logger logger, void *domains G_GNUC_UNUSED, void *constants G_GNUC_UNUSED)
{
  return init (n_ranks, n_nodes, logger, context);
}

static int
finalize (void *context)
{
  Tuner *tuner = context;

  if (tuner != NULL) {
    g_clear_pointer (&tuner->plan, tutti_plan_free);
    g_array_unref (tuner->groups);
    g_free (tuner);
  }
  return SUCCESS;
}

static gboolean
uses_switch (TuttiNcclChoice choice)
{
  return choice.pattern == TUTTI_NCCL_NVLS || choice.pattern == TUTTI_NCCL_NVLS_TREE;
}

/* Groups that look alike to a tuner are followed only where all that cover the call agree. */
static gboolean
find_forced (const Tuner *tuner, int function, size_t bytes, Forced *forced)
{
  gboolean is_found = FALSE;

  if (tuner == NULL || (size_t) function >= G_N_ELEMENTS (operators))
    return FALSE;
  for (guint i = 0; i < tuner->groups->len; i++) {
    const TuttiNcclGroup *group = &g_array_index (tuner->groups, TuttiNcclGroup, i);
    const TuttiPlanEntry *entry =
        tutti_plan_find (tuner->plan, group->shape, operators[function], bytes);
    TuttiNcclChoice choice;

    if (entry == NULL)
      continue;
    if (!tutti_nccl_entry_forces (entry) ||
        !tutti_nccl_choose (&group->machine, entry->op, bytes, &entry->choice, &choice) ||
        (is_found && memcmp (&choice, &forced->choice, sizeof choice) != 0))
      return FALSE;

    /* The switch has a fixed number of channels of its own. */
    const int channels =
        uses_switch (choice) ? 0 : tutti_nccl_channels (&group->machine, choice, bytes);
    *forced = (Forced){ choice, is_found ? MAX (channels, forced->channels) : channels };
    is_found = TRUE;
  }
  return is_found;
}

static void
apply (const Tuner *tuner, int function, size_t bytes, Forced forced, int *channels)
{
  if (forced.channels > 0)
    *channels = forced.channels;
  LOG (tuner->logger, LOG_INFO, SUBSYSTEM_TUNING, "%s of %zu bytes: %s/%s, channels %d",
       tutti_operator_names[operators[function]], bytes,
       tutti_nccl_pattern_names[forced.choice.pattern],
       tutti_nccl_protocol_names[forced.choice.protocol], forced.channels);
}

static gboolean
is_far_dearer (float cost, const float *costs, int n_costs)
{
  for (int i = 0; i < n_costs; i++)
    if (costs[i] > 0 && cost > LOSSY_COST_RATIO * costs[i])
      return TRUE;
  return FALSE;
}

/* Despite its type, @table is one block of floats. NCCL takes the cheapest, and never a -1. */
static int
choose_v3 (void *context, int function, size_t bytes, int n_grouped G_GNUC_UNUSED, float **table,
           int n_algorithms, int n_protocols, int *channels)
{
  const Tuner *tuner = context;
  float *costs = (float *) table;
  Forced forced;

  if (!find_forced (tuner, function, bytes, &forced) ||
      algorithms[forced.choice.pattern] >= n_algorithms ||
      (int) forced.choice.protocol >= n_protocols)
    return SUCCESS;

  float *cost = &costs[algorithms[forced.choice.pattern] * n_protocols + forced.choice.protocol];
  if (*cost < 0 || (forced.choice.pattern == TUTTI_NCCL_RING && tuner->n_ranks > MAX_EXACT_RING &&
                    is_far_dearer (*cost, costs, n_algorithms * n_protocols)))
    return SUCCESS;
  *cost = 0;
  apply (tuner, function, bytes, forced, channels);
  return SUCCESS;
}

static int
choose_v4 (void *context, int function, size_t bytes, int n_grouped, float **table,
           int n_algorithms, int n_protocols, int is_registered G_GNUC_UNUSED, int *channels)
{
  return choose_v3 (context, function, bytes, n_grouped, table, n_algorithms, n_protocols,
                    channels);
}

/* This version does not tell what is usable. LL128 corrupts data on hardware that does not support
 * it, and PAT is newer, so neither is forced. */
static int
choose_v2 (void *context, int function, size_t bytes, int has_collnet G_GNUC_UNUSED, int has_nvls,
           int n_grouped G_GNUC_UNUSED, int *algorithm, int *protocol, int *channels)
{
  Forced forced;

  if (!find_forced (context, function, bytes, &forced) ||
      forced.choice.protocol == TUTTI_NCCL_LL128 || forced.choice.pattern == TUTTI_NCCL_PAT ||
      (uses_switch (forced.choice) && !has_nvls))
    return SUCCESS;
  *algorithm = algorithms[forced.choice.pattern];
  *protocol = (int) forced.choice.protocol;
  apply (context, function, bytes, forced, channels);
  return SUCCESS;
}

/* The last member exists from version 6 on, and NULL leaves the size of chunks to NCCL. */
#define INTERFACE(version, start, choose)                                                          \
  __attribute__ ((visibility ("default"))) const struct {                                          \
    const char *name;                                                                              \
    __typeof__ (start) *init;                                                                      \
    __typeof__ (choose) *get_coll_info;                                                            \
    int (*finalize) (void *context);                                                               \
    void *get_chunk_size;                                                                          \
  } ncclTunerPlugin_v##version = { "tutti", start, choose, finalize, NULL }

INTERFACE (2, init, choose_v2);
INTERFACE (3, init, choose_v3);
INTERFACE (4, init, choose_v4);
INTERFACE (5, init_v5, choose_v4);
INTERFACE (6, init_v5, choose_v4);
INTERFACE (7, init_v5, choose_v4);
