#include "sim/workload/readers/chakra-kernels.h"

#include "base/core/error.h"

/* The last of a kernel's sizes is the bits of its numbers. */
enum { COUNT, M, N, K, N_PRODUCT_SIZES = K + 2 };
enum { HEADS, QUERIES, LENGTH, KEY, VALUE, CAUSAL, BACKWARD, N_ATTENTION_SIZES = BACKWARD + 2 };
enum { TF32_BITS = 19 };

G_STATIC_ASSERT (N_ATTENTION_SIZES <= TUTTI_CHAKRA_MAX_SIZES);

/* A cluster gives no rates for wider numbers. These ratios are those of the A100, and about those
 * of the H100. */
static TuttiKernelModel
model_for (TuttiKernelModel model, int64_t bits, TuttiWorkload *workload)
{
  const double slower = bits == TF32_BITS ? 2 : 16;

  if (bits <= 16)
    return model;
  tutti_workload_assume (
      workload, bits == TF32_BITS
                    ? "products in TF32 run at half the rate of those in 16 bits"
                    : "products in fp32 or fp64 run at 1/16 of the rate of those in 16 bits");
  model.flops /= slower;
  model.attention_flops /= slower;
  model.bandwidth /= bits > 32 ? 4 : 2;
  return model;
}

static double
product_seconds (const TuttiKernelModel *model, const double *sizes, int64_t bits)
{
  return tutti_product_seconds (
      model, (TuttiProduct){ sizes[COUNT], sizes[M], sizes[N], sizes[K],
                             .kind = bits <= 8 ? TUTTI_PRODUCT_FP8 : TUTTI_PRODUCT_16_BIT });
}

static double
attention_seconds (const TuttiKernelModel *model, const double *sizes)
{
  const TuttiAttentionShape shape = { 1,
                                      sizes[HEADS],
                                      sizes[QUERIES],
                                      sizes[LENGTH],
                                      sizes[KEY],
                                      sizes[VALUE],
                                      { .is_causal = sizes[CAUSAL] > 0 } };
  const TuttiAttentionSeconds seconds = tutti_fused_attention_seconds (model, shape);

  return (sizes[BACKWARD] > 0 ? seconds.backwards : seconds.forwards) /
         model->costs->native.attention;
}

gboolean
tutti_chakra_kernel_seconds (const TuttiKernelModel *model, const TuttiChakraFile *file,
                             const TuttiChakraNode *node, TuttiWorkload *workload, double *seconds,
                             GError **error)
{
  *seconds =
      tutti_elementwise_seconds (model, (double) MAX (node->numbers[TUTTI_CHAKRA_TENSOR_SIZE], 0));
  if (node->kernel == 0)
    return TRUE;

  const TuttiChakraKernel *kernel = &file->kernels.items[node->kernel - 1];
  const size_t n_sizes = kernel->is_attention ? N_ATTENTION_SIZES : N_PRODUCT_SIZES;
  double sizes[TUTTI_CHAKRA_MAX_SIZES] = { 0 };
  gboolean is_empty = FALSE;

  for (size_t i = 0; i < n_sizes; i++) {
    if (kernel->n_sizes != n_sizes || kernel->sizes[i] < 0)
      return tutti_refuse (error, "tutti_%s: expected %zu whole numbers from 0",
                           kernel->is_attention ? "attention" : "product", n_sizes);
    sizes[i] = (double) kernel->sizes[i];
    is_empty |= i <= (kernel->is_attention ? (size_t) VALUE : (size_t) K) && sizes[i] == 0;
  }
  if (model->flops == 0)
    return tutti_refuse (error,
                         "it has a shape and no duration, so the cluster needs device.flops");

  const int64_t bits = kernel->sizes[n_sizes - 1];
  const TuttiKernelModel own = model_for (*model, bits, workload);
  if (!is_empty)
    *seconds = kernel->is_attention ? attention_seconds (&own, sizes)
                                    : product_seconds (&own, sizes, bits);
  return TRUE;
}
