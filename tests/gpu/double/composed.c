/* The collectives that are made of sends and receives. As RCCL does, they call the public names,
 * and so go through whatever library is preloaded. */
#include "tests/gpu/double/nccl.h"

#include <dlfcn.h>

int ncclGroupStart (void);
int ncclGroupEnd (void);
int ncclSend (const void *input, size_t count, int type, int peer, Comm *comm, void *stream);
int ncclRecv (void *output, size_t count, int type, int peer, Comm *comm, void *stream);

static void *
public_or (const char *name, void *own)
{
  void *found = dlsym (RTLD_DEFAULT, name);
  return found != NULL ? found : own;
}

#define PUBLIC(name) ((__typeof__ (name) *) public_or (#name, name)) /* NOLINT */

enum { ALL = -1 };

/* The ranks that send, and those that receive, are one or ALL. */
static int
exchange (const char *input, char *output, size_t count, int type, int sender, int receiver,
          Comm *comm, void *stream)
{
  const size_t bytes = count * type_size (type);
  __auto_type send = PUBLIC (ncclSend);
  __auto_type receive = PUBLIC (ncclRecv);

  PUBLIC (ncclGroupStart) ();
  for (int peer = 0; peer < comm->n_ranks; peer++) {
    if ((sender == ALL || sender == comm->rank) && (receiver == ALL || receiver == peer))
      send (input + (receiver == ALL ? peer * bytes : 0), count, type, peer, comm, stream);
    if ((receiver == ALL || receiver == comm->rank) && (sender == ALL || sender == peer))
      receive (output + (sender == ALL ? peer * bytes : 0), count, type, peer, comm, stream);
  }
  return PUBLIC (ncclGroupEnd) ();
}

EXPORT int
EITHER (ncclAlltoAll, ncclAllToAll) (const void *input, void *output, size_t count, int type,
                                     Comm *comm, void *stream)
{
  return exchange (input, output, count, type, ALL, ALL, comm, stream);
}

EXPORT int
ncclScatter (const void *input, void *output, size_t count, int type, int root, Comm *comm,
             void *stream)
{
  return exchange (input, output, count, type, root, ALL, comm, stream);
}

EXPORT int
ncclGather (const void *input, void *output, size_t count, int type, int root, Comm *comm,
            void *stream)
{
  return exchange (input, output, count, type, ALL, root, comm, stream);
}
