#include "algos/checker/checker.h"

#include "algos/checker/machine.h"
#include "algos/checker/results.h"
#include "base/core/error.h"

static gboolean
calls_agree (const TuttiCall *a, const TuttiCall *b)
{
  if (a->op != b->op || a->dtype != b->dtype || a->n_ranks != b->n_ranks ||
      (tutti_operator_reduces (a->op) && a->redop != b->redop) ||
      (tutti_operator_has_root (a->op) && a->root != b->root))
    return FALSE;
  for (int i = 0; a->op == TUTTI_REDUCESCATTERV && i < a->n_ranks; i++)
    if (a->sends[i].count != b->sends[i].count)
      return FALSE;
  return tutti_operator_lists_blocks (a->op) || a->op == TUTTI_BARRIER || a->count == b->count;
}

static gboolean
check_calls (TuttiSchedule *const *schedules, int n_ranks, GError **error)
{
  for (int rank = 0; rank < n_ranks; rank++) {
    const TuttiCall *call = tutti_schedule_call (schedules[rank]);
    if (call->rank != rank || call->n_ranks != n_ranks ||
        !calls_agree (call, tutti_schedule_call (schedules[0])))
      return tutti_refuse (error, "the call of rank %d does not belong with the other ranks'",
                           rank);
    if (tutti_schedule_writer (schedules[rank])->window < 1)
      return tutti_fail (error, TUTTI_ERROR_FAULTY, "rank %d has a window of no loops", rank);
  }
  return TRUE;
}

/* A second run finds the writer, so that the first need not remember one for every element. */
static void
name_last_writer (TuttiSchedule *const *schedules, int n_ranks, TuttiOpSite place, GError *fault)
{
  g_autoptr (TuttiMachine) machine = tutti_machine_new (schedules, n_ranks);
  g_autofree char *message = fault->message;

  machine->watched = place;
  tutti_machine_run (machine, NULL);
  fault->message = machine->last_writer != NULL
                       ? g_strconcat (message, "; last written by ", machine->last_writer, NULL)
                       : g_strconcat (message, "; no operation writes it", NULL);
}

gboolean
tutti_prove (TuttiSchedule *const *schedules, int n_ranks, unsigned required, TuttiProof *proof,
             GError **error)
{
  TuttiVerdict verdict;
  GError *fault = NULL;

  if (!check_calls (schedules, n_ranks, error))
    return FALSE;

  g_autoptr (TuttiMachine) machine = tutti_machine_new (schedules, n_ranks);
  if (!tutti_machine_run (machine, error) || !tutti_check_finished (machine, error))
    return FALSE;
  if (!tutti_check_results (machine->values, schedules, n_ranks, required, &verdict, &fault)) {
    g_clear_pointer (&machine, tutti_machine_free);
    if (fault->code == TUTTI_ERROR_FAULTY)
      name_last_writer (schedules, n_ranks, verdict.wrong, fault);
    return tutti_propagate (error, fault);
  }
  *proof = (TuttiProof){ .guarantees = verdict.guarantees };
  for (int rank = 0; rank < n_ranks; rank++)
    proof->hash += machine->ranks[rank].hash;
  return TRUE;
}
