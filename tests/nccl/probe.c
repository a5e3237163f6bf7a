/* Says which library has each of some functions, and what the functions give without a GPU. */
#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>

static void
print_owner (const char *name)
{
  Dl_info owner = { .dli_fname = "none" };

  dladdr (dlsym (RTLD_DEFAULT, name), &owner);
  printf ("%s %s\n", name, owner.dli_fname);
}

int
main (void)
{
  int version = 0, result = ncclGetVersion (&version);

  printf ("version %d %d\n", result, version);
  printf ("text %s\n", ncclGetErrorString (ncclInvalidArgument));
  printf ("group %d", ncclGroupStart ());
  printf (" %d", ncclGroupEnd ());
  printf (" %d\n", ncclGroupEnd ());
  printf ("last %s\n", ncclGetLastError (NULL));
  printf ("refused %d\n", ncclBcast (NULL, 1, ncclInt32, 0, NULL, NULL));
  print_owner ("ncclAllReduce");
  print_owner ("ncclCommCount");
  return 0;
}
