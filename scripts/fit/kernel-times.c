/* Usage: fit_kernel_times CLUSTER [KEY=VALUE]...
 * Prints the microseconds of each lone kernel on standard input, so that kernels.py fits the very
 * model that ships. A line is `bf16|fp8 M N K 0 0`, or `attention|decode BATCH LENGTH HEADS
 * KV_HEADS HEAD_SIZE`. */
#include "sim/kernels/kernels.h"
#include "topologies/description/load.h"

#include <stdio.h>

enum { N_SIZES = 5 };

static double
seconds_of (const TuttiKernelModel *model, const char *line, const double *sizes)
{
  const double head = sizes[4];

  if (g_str_has_prefix (line, "attention")) {
    const TuttiAttentionShape shape = {
      sizes[0], sizes[2], sizes[1], sizes[1], head, head, { .is_causal = TRUE }
    };
    return tutti_fused_attention_seconds (model, shape).forwards;
  }
  if (g_str_has_prefix (line, "decode"))
    return tutti_decode_attention_seconds (
        model, (TuttiDecodeShape){ sizes[0], sizes[2], sizes[1], head, head, 4 * sizes[3] * head });

  const TuttiProductKind kind =
      g_str_has_prefix (line, "fp8") ? TUTTI_PRODUCT_ROW_SCALED : TUTTI_PRODUCT_16_BIT;
  return tutti_product_seconds (model,
                                (TuttiProduct){ 1, sizes[0], sizes[1], sizes[2], kind, FALSE });
}

int
main (int argc, char **argv)
{
  if (argc < 2)
    return 2;

  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiCluster) cluster =
      tutti_cluster_load (argv[1], &(TuttiClusterOverrides){ .settings = argv + 2 }, &error);
  if (cluster == NULL) {
    g_printerr ("%s\n", error->message);
    return 2;
  }

  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_BURST);
  char line[256];
  while (fgets (line, sizeof line, stdin) != NULL) {
    char *rest = line + strcspn (line, " ");
    double sizes[N_SIZES];

    for (int i = 0; i < N_SIZES; i++)
      sizes[i] = g_ascii_strtod (rest, &rest);
    printf ("%.9g\n", 1e6 * seconds_of (&model, line, sizes));
  }
  return 0;
}
