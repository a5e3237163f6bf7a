/* A template does collectives over one group of ranks. Each has a file in this folder, and
 * a line in list.h. Their costs are for p members, a latency alpha, and beta seconds a byte. */
#pragma once

#include "algos/cost/cost.h"
#include "algos/templates/list.h"
#include "algos/templates/step.h"

typedef enum {
  /* Every template has these four. Member i ends with, or starts from, slice i. */
  TUTTI_PHASE_REDUCE_SCATTER,
  TUTTI_PHASE_ALL_GATHER,
  TUTTI_PHASE_SCATTER,
  TUTTI_PHASE_GATHER,
  /* Where these are missing, executors put them together from those above. */
  TUTTI_PHASE_ALL_REDUCE,
  TUTTI_PHASE_REDUCE,
  TUTTI_PHASE_BROADCAST,
  TUTTI_PHASE_BARRIER,
  TUTTI_N_PHASES
} TuttiPhase;

typedef struct TuttiTemplate {
  const char *name, *summary;
  void (*phases[TUTTI_N_PHASES]) (const TuttiStep *step);
  /* Adds the cost of a phase over @p members and a span of @bytes, for `auto` and `tune`. */
  void (*cost) (TuttiCost *cost, TuttiPhase phase, int p, double bytes);
  /* The scratch that a phase borrows, given the span and its largest slice. NULL is none. */
  uint64_t (*recv_buffer) (TuttiPhase phase, int p, uint64_t count, uint64_t slice);
  /* For templates that pass data along: the hops to keep busy, a loop for each. */
  int (*depth) (int p);
  TuttiSymmetryKind symmetry_kind; /* of its members, in all but the rooted phases */
  gboolean writes_own_slice_only;  /* in reduce-scatter and scatter */
  gboolean in_rank_order;          /* so that it serves strict determinism */
  gboolean is_for_all_reduce;      /* by itself it is offered for no other operator */
} TuttiTemplate;

#define TUTTI_DECLARE_TEMPLATE(template) extern const TuttiTemplate template;
TUTTI_FOR_EACH_TEMPLATE (TUTTI_DECLARE_TEMPLATE)

/* Ends with NULL. */
extern const TuttiTemplate *const tutti_templates[];

const TuttiTemplate *tutti_template_find (const char *name, GError **error);

/* Returns: the name that @name is another spelling of, or else @name. */
const char *tutti_template_canonical_name (const char *name);

/* Gives the two sliced phases that together do @phase, or else @phase itself. Returns: how many. */
int tutti_phase_sliced (TuttiPhase phase, TuttiPhase phases[2]);

/* The same for the phases by which @template does @phase best. */
int tutti_template_phases (const TuttiTemplate *template, TuttiPhase phase, TuttiPhase phases[2]);

/* Labels the operations, and does nothing for a group of one. */
void tutti_step_run (const TuttiStep *step, TuttiPhase phase);

static inline gboolean
tutti_phase_reduces (TuttiPhase phase)
{
  return phase == TUTTI_PHASE_REDUCE_SCATTER || phase == TUTTI_PHASE_ALL_REDUCE ||
         phase == TUTTI_PHASE_REDUCE;
}

/* Whether loops pass through @phase in order by themselves, along fixed edges. Making each wait for
 * the one before would tie the two trees of a double tree together. */
static inline gboolean
tutti_template_streams (const TuttiTemplate *template, TuttiPhase phase)
{
  return template->depth != NULL && phase >= TUTTI_PHASE_ALL_REDUCE;
}

/* Scatter and gather along a tree: the binomial one, for templates that are no trees themselves. */
void tutti_tree_scatter (const TuttiStep *step);
void tutti_tree_gather (const TuttiStep *step);
