#include "sim/capacity/kernel-list.h"

/* Reads a number, and writes it in fp8 twice, since the backward pass needs the transpose. A second
 * kernel finds the scale. */
static const TuttiElementwise cast = { 4, 4, 2, 2 };

TuttiKernelList
tutti_kernel_list (const TuttiTraining *training, const TuttiCluster *cluster, TuttiPartCost *costs)
{
  const double tokens = tutti_training_tokens (training);
  const double n_devices = (double) tutti_training_stage_size (training) * training->pp;

  return (TuttiKernelList){ training, tutti_kernel_model_of_job (cluster, n_devices), costs, tokens,
                            .own_tokens =
                                tokens / (training->is_sequence_parallel ? training->tp : 1) };
}

static gboolean
is_recomputed (const TuttiKernelList *list, unsigned flags)
{
  const TuttiRecompute recompute = list->training->recompute;

  return recompute == TUTTI_RECOMPUTE_FULL ||
         (recompute == TUTTI_RECOMPUTE_SELECTIVE && flags & TUTTI_IS_SELECTED);
}

static void
add_cost (TuttiPartCost *cost, double seconds, double host, unsigned flags)
{
  cost->seconds += seconds;
  cost->projections += flags & TUTTI_IS_PROJECTION ? seconds : 0;
  cost->independent += flags & TUTTI_IS_INDEPENDENT ? seconds : 0;
  cost->host += host;
}

void
tutti_list_add (TuttiKernelList *list, TuttiPartPhase phase, double seconds, double n_kernels,
                unsigned flags)
{
  const double host = tutti_issue_seconds (&list->model, n_kernels);

  add_cost (&list->costs[phase], seconds, host, flags);
  if (phase == TUTTI_FORWARDS && is_recomputed (list, flags))
    add_cost (&list->costs[TUTTI_RECOMPUTING], seconds, host, flags);
}

static void
add_traffic (TuttiKernelList *list, TuttiPartPhase phase, double bytes, int n_kernels,
             unsigned flags)
{
  if (list->training->has_native_kernels && !(flags & TUTTI_STAYS_FUSED))
    bytes *= list->model.costs->native.traffic;
  if (n_kernels > 0 && bytes > 0)
    tutti_list_add (list, phase,
                    n_kernels * tutti_elementwise_seconds (&list->model, bytes / n_kernels),
                    n_kernels, flags);
}

void
tutti_list_elementwise (TuttiKernelList *list, TuttiElementwise operation, double numbers,
                        unsigned flags)
{
  add_traffic (list, TUTTI_FORWARDS, numbers * operation.forwards, operation.n_forwards, flags);
  add_traffic (list, TUTTI_FOR_INPUTS, numbers * operation.backwards, operation.n_backwards, flags);
}

void
tutti_list_product (TuttiKernelList *list, double count, double rows, double inputs, double outputs,
                    unsigned flags)
{
  const gboolean is_fp8 =
      list->training->precision == TUTTI_TRAIN_FP8 && !(flags & TUTTI_STAYS_16_BIT);
  const gboolean is_served = list->training->serving.is_on;
  const TuttiProductKind fp8_kind = is_served ? TUTTI_PRODUCT_ROW_SCALED : TUTTI_PRODUCT_FP8;
  const TuttiProductKind kind = is_fp8 ? fp8_kind : TUTTI_PRODUCT_16_BIT;
  const TuttiProduct products[] = {
    [TUTTI_FORWARDS] = { count, rows, outputs, inputs, kind, FALSE },
    [TUTTI_FOR_INPUTS] = { count, rows, inputs, outputs, kind, FALSE },
    [TUTTI_FOR_WEIGHTS] = { count, inputs, outputs, rows, kind, TRUE },
  };

  if (inputs * outputs == 0)
    return;
  for (TuttiPartPhase phase = 0; phase < G_N_ELEMENTS (products); phase++)
    tutti_list_add (list, phase, tutti_product_seconds (&list->model, products[phase]), 1, flags);
  /* PyTorch's selective policy keeps the output of every other product. */
  if (list->training->has_native_kernels && !is_recomputed (list, flags) &&
      is_recomputed (list, TUTTI_IS_SELECTED))
    tutti_list_add (list, TUTTI_RECOMPUTING,
                    tutti_product_seconds (&list->model, products[TUTTI_FORWARDS]) / 2, 0.5, flags);
  list->widest = MAX (list->widest, count * rows * outputs * TUTTI_NUMBER_BYTES);
  if (kind != TUTTI_PRODUCT_FP8)
    return;
  flags &= ~(unsigned) TUTTI_IS_PROJECTION;
  add_traffic (list, TUTTI_FORWARDS, count * rows * inputs * cast.forwards, cast.n_forwards, flags);
  add_traffic (list, TUTTI_FOR_INPUTS, count * rows * outputs * cast.backwards, cast.n_backwards,
               flags);
}

void
tutti_list_keep (TuttiKernelList *list, double bytes, unsigned flags)
{
  if (is_recomputed (list, flags))
    list->dropped += bytes;
  else
    list->kept += bytes;
}
