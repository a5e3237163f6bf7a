#include "exec/gpu/rounds/launches.h"

static void
add_kernel (const TuttiKernelWord *words, int n_words, uint64_t n_tiles, void *data)
{
  TuttiLaunchList *list = data;
  const TuttiGpuLaunch launch = { TUTTI_KERNEL_LAUNCH, list->words->len, n_words,
                                  .n_blocks = MIN (n_tiles, TUTTI_KERNEL_BLOCKS) };

  g_array_append_val (list->launches, launch);
  g_array_append_vals (list->words, words, n_words);
}

static void
add_group (TuttiLaunchList *list, const TuttiOp *fence, size_t size)
{
  TuttiGpuLaunch launch = { TUTTI_GROUP_LAUNCH, list->transfers->len, .group = fence->tag };

  for (const TuttiOp *op = fence + 1; op <= fence + fence->n_launched; op++) {
    if (!tutti_op_is_transfer (op))
      continue;
    /* The library may skip an empty transfer, so a barrier's carry a byte that nobody reads. */
    TuttiGpuTransfer transfer = { op->kind == TUTTI_OP_SEND, op->peer, TUTTI_SPILL_BUFFER,
                                  launch.count++ % TUTTI_SPILL_BYTES, 1 };
    if (op->count > 0) {
      const TuttiRun *run = transfer.sends ? op->sources[0].runs : op->target.runs;
      transfer.buffer = run->buffer;
      transfer.offset = run->offset * size;
      transfer.bytes = op->count * size;
    }
    g_array_append_val (list->transfers, transfer);
  }
  if (launch.count > 0)
    g_array_append_val (list->launches, launch);
}

TuttiLaunchList *
tutti_launch_list_new (TuttiSchedule *lowered, GError **error)
{
  const size_t size = tutti_dtype_size (tutti_schedule_call (lowered)->dtype);
  g_autoptr (TuttiLaunchList) list = g_new (TuttiLaunchList, 1);

  *list = (TuttiLaunchList){ tutti_demands_of (lowered),
                             g_array_new (FALSE, FALSE, sizeof (TuttiGpuLaunch)),
                             g_array_new (FALSE, FALSE, sizeof (TuttiGpuTransfer)),
                             g_array_new (FALSE, TRUE, sizeof (TuttiKernelWord)) };
  for (uint64_t index = 0; index < tutti_schedule_writer (lowered)->n_loops; index++) {
    const TuttiLoop *loop = tutti_schedule_loop (lowered, index, error);
    if (loop == NULL)
      return NULL;
    for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++)
      if (op->launch == TUTTI_KERNEL_LAUNCH)
        tutti_chains_write (op + 1, op->n_launched, size, add_kernel, list);
      else if (op->launch == TUTTI_GROUP_LAUNCH)
        add_group (list, op, size);
  }
  g_array_set_size (list->words, list->words->len + TUTTI_KERNEL_WORDS);
  return g_steal_pointer (&list);
}

void
tutti_launch_list_free (TuttiLaunchList *list)
{
  if (list == NULL)
    return;
  g_array_unref (list->launches);
  g_array_unref (list->transfers);
  g_array_unref (list->words);
  g_free (list);
}

size_t
tutti_launch_list_bytes (const TuttiLaunchList *list)
{
  return list->launches->len * sizeof (TuttiGpuLaunch) +
         list->transfers->len * sizeof (TuttiGpuTransfer) +
         list->words->len * sizeof (TuttiKernelWord);
}
