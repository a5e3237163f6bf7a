/* A recipe is a choice made concrete for one team and call: checked, with nothing left open, and
 * the same on every rank. It gives each rank its schedule. */
#pragma once

#include "algos/recipe/choice.h"
#include "algos/schedule/reduced.h"
#include "algos/schedule/schedule.h"

typedef struct TuttiAlgorithm TuttiAlgorithm;
typedef struct TuttiTemplate TuttiTemplate;

#define TUTTI_MAX_RANK_DIGITS 12

typedef struct {
  int radix;
  TuttiSymmetryKind symmetry_kind;
} TuttiDigit;

typedef struct TuttiSymmetry {
  int n_digits; /* of a rank's number, least significant first; 0 if ranks have no pattern */
  TuttiDigit digits[TUTTI_MAX_RANK_DIGITS];
  gboolean is_of_graph;  /* the cluster is a graph, whose links these shifts keep too */
  int tree_root;         /* its value of the thinnable digit */
  gboolean can_even;     /* it has a reduced schedule with mean slices, even with no digits */
  gboolean inexact;      /* ranks are alike only in a reduced schedule with mean slices */
  gboolean loops_repeat; /* all but the last are alike */
  int filling_loops;     /* but this many first ones, which fill a pipeline, may do less */
  /* The loops follow each other along fixed routes, so closely that those between two of them can
   * be one flow. */
  gboolean loops_stream;
  double loop_ops; /* the work of a loop that repeats, if the first is not typical; else 0 */
  gboolean ports_are_alike; /* a reduced schedule can sample the ports of a switch */
} TuttiSymmetry;

/* What will execute the calls: tutti's own engine, or a vendor's library. */
typedef enum { TUTTI_FOR_TUTTI, TUTTI_FOR_NCCL, TUTTI_FOR_RCCL, TUTTI_FOR_HCCL } TuttiTarget;

extern const char *const tutti_target_names[];

/* Returns: the cluster's library, or tutti if it names none. */
TuttiTarget tutti_target_of (const TuttiCluster *cluster);

static inline gboolean
tutti_target_is_gpu (TuttiTarget target)
{
  return target == TUTTI_FOR_NCCL || target == TUTTI_FOR_RCCL;
}

/* What bounds the choice of an algorithm, beside the call. */
typedef struct {
  uint64_t buffer_bytes;  /* scratch a rank */
  gboolean deterministic; /* reduce in rank order only */
  TuttiTarget target;
} TuttiLimits;

typedef struct TuttiRecipe {
  /* Given to tutti_recipe_new() again, it makes the same recipe. Its split is NAN if the algorithm
   * has none, and its loop stays 0 if the scratch alone bounds it. */
  TuttiChoice choice;
  const char
      *name; /* for results: the algorithm, with its templates unless they are its defaults */
  uint64_t loop_bytes; /* for results: the most in one loop, counted as tutti_call_bytes() counts */
  uint64_t n_loops;
  uint64_t scratch_bytes; /* what the schedules use; at most the limit, if they can be run */
  int window;
  TuttiCosts costs;          /* of the devices: the engine's, or those of the vendor's library */
  const char *vendor_choice; /* for results: what that library chose, or NULL */

  /* For algorithms. */
  const TuttiAlgorithm *algorithm;
  const TuttiTeam *team; /* borrowed */
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS];
  int n_templates;
  TuttiLimits limits;
  uint64_t length;      /* what the loops cut: elements of the vector, or of the largest block */
  uint64_t loop_length; /* the most of it in one loop */
  void *state;          /* the algorithm's own, freed with g_free() */
  struct TuttiRecipe *inner; /* the one that writes the schedules for it, or NULL */
} TuttiRecipe;

void tutti_recipe_free (TuttiRecipe *recipe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiRecipe, tutti_recipe_free)

/* The schedule of @call's rank. It borrows @recipe. */
TuttiSchedule *tutti_recipe_schedule (const TuttiRecipe *recipe, const TuttiCall *call);

/* The quick estimate of a repeated call, with its launch; infinite if the algorithm has none. */
double tutti_recipe_estimate (const TuttiRecipe *recipe, const TuttiCall *call);

TuttiSymmetry tutti_recipe_symmetry (const TuttiRecipe *recipe, const TuttiCall *call);

/* Borrows @recipe and @reduced. */
TuttiSchedule *tutti_recipe_reduced_schedule (const TuttiRecipe *recipe, const TuttiCall *call,
                                              const TuttiReducedForm *reduced);
