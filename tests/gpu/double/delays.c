/* Times that a test can work out. DOUBLE_DELAYS is four numbers of milliseconds, for which a group
 * stands still: with a collective, with one that the tuner plug-in has forced, with a send or a
 * receive, and for each KiB of that. The longest of a group counts. */
#include "tests/gpu/double/nccl.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { N_ALGORITHMS = 7, N_PROTOCOLS = 3 };

typedef struct {
  const char *name;
  int (*init) (size_t n_ranks, size_t n_nodes, void *logger, void **context);
  int (*choose) (void *context, int function, size_t bytes, int n_grouped, float **table,
                 int n_algorithms, int n_protocols, int is_registered, int *channels);
  int (*destroy) (void *context);
} Tuner;

static const Tuner *tuner;

/* As in NCCL, a plug-in that does not load is passed over. */
int
start_tuner (Comm *comm)
{
  const char *path = getenv ("NCCL_TUNER_PLUGIN");
  void *handle = tuner == NULL && path != NULL ? dlopen (path, RTLD_NOW | RTLD_LOCAL) : NULL;

  if (handle != NULL)
    tuner = dlsym (handle, "ncclTunerPlugin_v4");
  return tuner != NULL ? tuner->init (comm->n_ranks, 1, NULL, &comm->tuner) : SUCCESS;
}

void
end_tuner (Comm *comm)
{
  if (comm->tuner != NULL)
    tuner->destroy (g_steal_pointer (&comm->tuner));
}

static gboolean
is_forced (const Request *request, size_t bytes)
{
  static const int functions[] = {
    [BROADCAST] = 0, [REDUCE] = 1, [ALL_GATHER] = 2, [REDUCE_SCATTER] = 3, [ALL_REDUCE] = 4
  };
  const gboolean has_blocks = request->kind == ALL_GATHER || request->kind == REDUCE_SCATTER;
  float costs[N_ALGORITHMS * N_PROTOCOLS];
  int channels = 0;

  if (request->comm->tuner == NULL)
    return FALSE;
  for (size_t i = 0; i < G_N_ELEMENTS (costs); i++)
    costs[i] = 1;
  tuner->choose (request->comm->tuner, functions[request->kind],
                 bytes * (has_blocks ? request->comm->n_ranks : 1), 1, (float **) costs,
                 N_ALGORITHMS, N_PROTOCOLS, FALSE, &channels);
  for (size_t i = 0; i < G_N_ELEMENTS (costs); i++)
    if (costs[i] == 0)
      return TRUE;
  return FALSE;
}

gint64
delay_of (const Request *request)
{
  enum { COLLECTIVE, FORCED, MESSAGE, KIB, N_DELAYS };
  const size_t bytes = request->count * type_size (request->type);
  char *text = getenv ("DOUBLE_DELAYS");
  double delays[N_DELAYS];

  if (text == NULL)
    return 0;
  for (int i = 0; i < N_DELAYS; i++)
    delays[i] = 1000 * g_ascii_strtod (text, &text);
  return (gint64) (request->kind <= RECV ? delays[MESSAGE] + delays[KIB] * (double) bytes / 1024
                   : is_forced (request, bytes) ? delays[FORCED]
                                                : delays[COLLECTIVE]);
}
