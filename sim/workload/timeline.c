#include "sim/workload/timeline.h"

#include "base/core/arith.h"
#include "sim/explain/trace.h"

static int
compare_starts (const void *left, const void *right)
{
  return TUTTI_COMPARE (((const TuttiSlice *) left)->start, ((const TuttiSlice *) right)->start);
}

static const char *
name_of (const TuttiWorkload *workload, const TuttiAction *action)
{
  if (!tutti_action_communicates (action))
    return action->name != NULL ? action->name : "computation";

  const TuttiRequest *request = &workload->calls.items[action->call].request;
  g_autofree char *size = g_format_size_full (request->bytes, G_FORMAT_SIZE_IEC_UNITS);
  g_autofree char *name =
      action->kind == TUTTI_ACTION_CALL
          ? g_strdup_printf ("%s of %s in group %s", tutti_operator_names[request->op], size,
                             tutti_workload_communicator_of (workload, action->call)->name)
          : g_strdup_printf ("%s %s rank %d", size,
                             action->kind == TUTTI_ACTION_SEND ? "to" : "from",
                             action->peer * workload->stride);
  return g_intern_string (name);
}

static void
add_program (TuttiTrace *trace, const TuttiWorkload *workload, int index,
             const TuttiActionSpan *spans)
{
  const TuttiProgram *program = &workload->programs[index];
  const int device = index * workload->stride;
  g_autoptr (GArray) slices = g_array_new (FALSE, FALSE, sizeof (TuttiSlice));

  for (size_t i = 0; i < program->actions.length; i++) {
    const TuttiAction *action = &program->actions.items[i];
    if (action->kind != TUTTI_ACTION_DEVICE && !tutti_action_communicates (action))
      continue;

    const TuttiSlice slice = { device,
                               action->kind == TUTTI_ACTION_DEVICE ? TUTTI_TRACK_LOCAL
                                                                   : TUTTI_TRACK_CALL,
                               name_of (workload, action), spans[i].start, .end = spans[i].end };
    g_array_append_val (slices, slice);
  }
  for (size_t i = 1; i < program->marks.length; i++) {
    const TuttiActionId *marks = &program->marks.items[i - 1];
    const TuttiSlice slice = { device, TUTTI_TRACK_STEP, "step", spans[marks[0] - 1].end,
                               .end = spans[marks[1] - 1].end };
    g_array_append_val (slices, slice);
  }
  /* In this order, slices share as few tracks as they can. */
  g_array_sort (slices, compare_starts);
  for (guint i = 0; i < slices->len; i++)
    tutti_trace_add (trace, &g_array_index (slices, TuttiSlice, i));
}

gboolean
tutti_replay_save_timeline (const TuttiReplay *replay, const TuttiWorkload *workload,
                            const TuttiCluster *cluster, const char *path, GError **error)
{
  g_autoptr (TuttiTrace) trace = tutti_trace_new (cluster, error);

  for (int i = 0; trace != NULL && i < workload->n_programs; i++)
    add_program (trace, workload, i, replay->spans->pdata[i]);
  return trace != NULL && tutti_trace_save (trace, path, error);
}
