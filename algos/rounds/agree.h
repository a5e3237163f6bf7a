/* Which round each transfer belongs to. A group of the vendor's sends and receives ends only when
 * all of them have, so both ends of a transfer must put it in rounds that cannot wait for each
 * other. They give it the same number: its depth in the graph of all ranks' schedules. */
#pragma once

#include "algos/recipe/recipe.h"

/* One end of a transfer. */
typedef struct {
  uint64_t tag;
  int peer;
  gboolean sends;
  uint64_t round;
  uint32_t n_parts; /* a round that could overflow a staging buffer is repeated for each part */
} TuttiRoundEntry;

/* Orders entries by the transfer that they name. */
int tutti_round_entry_compare (const void *a, const void *b);

/* A rank that takes part in the agreement. */
typedef struct {
  const TuttiRecipe *recipe;
  TuttiCall call;
  const int *devices; /* of its team's ranks */
  gboolean is_wanted;
  GArray *entries; /* the result, if it is wanted: its TuttiRoundEntry, in that order */
} TuttiRoundMember;

/* Returns: (transfer full): an empty array of TuttiRoundMember, which frees their entries. */
GArray *tutti_round_members_new (void);

/* In a folded simulation: moves both ends of a message so that its sender is a member. */
typedef struct {
  const TuttiReducedForm *reduced;
  void (*pair) (const void *data, int *from, int *to);
  const void *data;
} TuttiRoundFold;

/* @members are all ranks of some teams, or with @fold their stand-ins. The result does not depend
 * on which ranks work in place, since none knows that of the others. */
gboolean tutti_rounds_agree (GArray *members, const TuttiRoundFold *fold, GError **error);

/* Refuses a call whose agreement would take a rank more than about 15 s or 3 GB. */
gboolean tutti_rounds_check_size (const TuttiRecipe *recipe, const TuttiCall *call, GError **error);

/* Messages start on multiples of this many bytes where they can. */
#define TUTTI_STAGING_ALIGNMENT 16

/* The bytes of each of the two staging buffers, for sends and for receives. */
static inline uint64_t
tutti_staging_bytes (TuttiLimits limits)
{
  return MAX (limits.buffer_bytes / 2, 64 << 10) / TUTTI_STAGING_ALIGNMENT *
         TUTTI_STAGING_ALIGNMENT;
}
