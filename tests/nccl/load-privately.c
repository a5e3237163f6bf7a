/* Usage: load-privately MODULE ARGUMENT...
 * Runs the main() of a module that is loaded as Python loads PyTorch, and with it its NCCL. */
#include <dlfcn.h>
#include <stdio.h>

int
main (int argc, char **argv)
{
  void *module = dlopen (argv[1], RTLD_NOW | RTLD_LOCAL);
  int (*run) (int, char **) = NULL;

  if (module == NULL) {
    fprintf (stderr, "%s\n", dlerror ());
    return 1;
  }
  *(void **) &run = dlsym (module, "main");
  return run (argc - 1, argv + 1);
}
