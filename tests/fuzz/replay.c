/* Stands in for libFuzzer: runs a target once on each named file. */
#include "tests/fuzz/fuzz.h"

int
main (int argc, char **argv)
{
  g_assert (argc > 1);
  for (int i = 1; i < argc; i++) {
    g_autoptr (GError) error = NULL;
    g_autofree char *data = NULL;
    gsize size = 0;

    g_print ("%s\n", argv[i]);
    g_file_get_contents (argv[i], &data, &size, &error);
    g_assert_no_error (error);
    LLVMFuzzerTestOneInput ((const uint8_t *) data, size);
  }
  return 0;
}
