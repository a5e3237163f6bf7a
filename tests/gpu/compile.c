/* Usage: gpu_compile ARCHITECTURE
 *
 * Compiles the kernels as tutti does, which needs NVRTC but no GPU, and prints the code. */
#include "exec/gpu/compiler.h"

#include <stdio.h>

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) code =
      tutti_kernel_compile_for_cuda (argc == 2 ? (int) strtol (argv[1], NULL, 10) : 0, 13, &error);

  if (code == NULL) {
    fprintf (stderr, "%s\n", error->message);
    return 1;
  }
  return fwrite (g_bytes_get_data (code, NULL), g_bytes_get_size (code), 1, stdout) != 1;
}
