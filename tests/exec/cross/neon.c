/* Built and run by scripts/test-neon.sh. */
#include "tests/exec/kernel-agreement.h"

#include <stdio.h>

int
main (void)
{
  const TuttiKernelSet *chosen = tutti_kernel_sets ()[1];

  if (chosen == NULL) {
    puts ("no vector kernels were chosen");
    return 1;
  }

  const int n_wrong = count_disagreements (chosen);
  printf ("%s: %d cases differ from the portable kernels\n", chosen->name, n_wrong);
  return n_wrong > 0;
}
