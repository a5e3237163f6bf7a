#include "sim/fold/folding.h"

#include "algos/rounds/lower.h"

char *
tutti_approximations_describe (unsigned approximations)
{
  static const char *const names[] = { "mean slices",    "repeated loops", "merged steps",
                                       "thin tree",      "mean fabric",    "late rates",
                                       "sampled switch", "streamed loops" };
  GString *text = g_string_new (NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (names); i++)
    if (approximations & 1U << i)
      g_string_append_printf (text, "%s%s", text->len > 0 ? ", " : "", names[i]);
  return g_string_free (text, approximations == 0);
}

TuttiFolding
tutti_folding_none (const TuttiJob *job)
{
  const TuttiShape all = { tutti_cluster_size (job->cluster), 1 };
  return (TuttiFolding){ .map = tutti_fold_map (job->cluster, all, &(TuttiSymmetry){ 0 },
                                                &(TuttiReducedForm){ 0 }, FALSE) };
}

static TuttiRoundMember
member_of (const TuttiFolding *folding, const TuttiJob *job, int device)
{
  int sibling, rank;

  tutti_shape_locate (job->request.shape, device, &sibling, &rank);
  TuttiRoundMember member = { job->recipes[sibling], tutti_calls_get (job->calls, rank),
                              job->teams[sibling]->devices, .is_wanted = TRUE };
  /* Where ranks are alike it matters only that some simulated one is the root. */
  if (folding->is_reduced && folding->reduced.evens)
    member.call.root = 0;
  return member;
}

static const TuttiReducedForm *
reduced_form (const TuttiFolding *folding)
{
  return folding->is_reduced ? &folding->reduced : NULL;
}

TuttiSchedule *
tutti_folding_schedule (const TuttiFolding *folding, const TuttiJob *job, int device)
{
  const TuttiRoundMember member = member_of (folding, job, device);

  return tutti_recipe_reduced_schedule (member.recipe, &member.call, reduced_form (folding));
}

static void
pair_stand_ins (const void *map, int *from, int *to)
{
  tutti_fold_pair (map, from, to);
}

gboolean
tutti_folding_lower (const TuttiFolding *folding, const TuttiFoldMap *map, const TuttiJob *job,
                     TuttiSchedule **schedules, GError **error)
{
  const TuttiRoundFold fold = { reduced_form (folding), pair_stand_ins, map };
  g_autoptr (GArray) members = tutti_round_members_new ();

  if (!tutti_recipe_is_lowered (job->recipes[0]))
    return TRUE;
  for (int i = 0; i < tutti_fold_count (map); i++) {
    const TuttiRoundMember member = member_of (folding, job, tutti_fold_device (map, i));
    g_array_append_val (members, member);
    g_clear_pointer (&schedules[i], tutti_schedule_free);
  }
  if (!tutti_rounds_agree (members, &fold, error))
    return FALSE;
  for (guint i = 0; i < members->len; i++)
    schedules[i] = tutti_lower_member (&g_array_index (members, TuttiRoundMember, i), fold.reduced);
  return TRUE;
}
