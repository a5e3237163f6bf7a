/* Calls a tuner plug-in as NCCL does, and prints what it changed.
 * Usage: tuner-host LIBRARY VERSION RANKS NODES FUNCTION BYTES [ALGORITHM PROTOCOL COST] */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_ALGORITHMS = 7, N_PROTOCOLS = 3, COST = 100, NVLS = 4 };

typedef void (*Logger) (int, unsigned long, const char *, int, const char *, ...);

typedef struct {
  const char *name;
  union {
    int (*v2) (size_t, size_t, Logger, void **);
    int (*v5) (void **, uint64_t, size_t, size_t, Logger, void *, void *);
  } init;
  union {
    int (*v2) (void *, int, size_t, int, int, int, int *, int *, int *);
    int (*v3) (void *, int, size_t, int, float **, int, int, int *);
    int (*v4) (void *, int, size_t, int, float **, int, int, int, int *);
  } choose;
  int (*finalize) (void *);
} Interface;

static void
logger (int level, unsigned long subsystems, const char *file, int line, const char *format, ...)
{
  va_list arguments;

  fprintf (stderr, "level %d, subsystems %lx, %s:%d: ", level, subsystems, file, line);
  va_start (arguments, format);
  vfprintf (stderr, format, arguments);
  va_end (arguments);
  fputc ('\n', stderr);
}

int
main (int argc, char **argv)
{
  long numbers[10] = { 0 };
  float table[N_ALGORITHMS][N_PROTOCOLS];
  int algorithm = -1, protocol = -1, channels = 0;
  void *context = NULL;
  char symbol[64];

  for (int i = 2; i < argc && i < 10; i++)
    numbers[i] = strtol (argv[i], NULL, 10);
  for (int i = 0; i < N_ALGORITHMS * N_PROTOCOLS; i++)
    table[i / N_PROTOCOLS][i % N_PROTOCOLS] = COST;
  if (argc == 10)
    table[numbers[7]][numbers[8]] = (float) numbers[9];

  const int version = (int) numbers[2], function = (int) numbers[5];
  snprintf (symbol, sizeof symbol, "ncclTunerPlugin_v%d", version);
  const Interface *tuner = dlsym (dlopen (argv[1], RTLD_NOW | RTLD_LOCAL), symbol);
  int result = version >= 5
                   ? tuner->init.v5 (&context, 1, numbers[3], numbers[4], logger, NULL, NULL)
                   : tuner->init.v2 (numbers[3], numbers[4], logger, &context);
  if (result != 0)
    return result;
  if (version == 2)
    result = tuner->choose.v2 (context, function, numbers[6], 0, table[NVLS][2] >= 0, 1, &algorithm,
                               &protocol, &channels);
  else if (version == 3)
    result = tuner->choose.v3 (context, function, numbers[6], 1, (float **) table, N_ALGORITHMS,
                               N_PROTOCOLS, &channels);
  else
    result = tuner->choose.v4 (context, function, numbers[6], 1, (float **) table, N_ALGORITHMS,
                               N_PROTOCOLS, 0, &channels);
  if (argc == 10 && table[numbers[7]][numbers[8]] == (float) numbers[9])
    table[numbers[7]][numbers[8]] = COST;
  for (int i = 0; i < N_ALGORITHMS * N_PROTOCOLS; i++)
    if (table[i / N_PROTOCOLS][i % N_PROTOCOLS] != COST)
      printf ("%d %d ", i / N_PROTOCOLS, i % N_PROTOCOLS);
  if (algorithm >= 0 || protocol >= 0)
    printf ("%d %d ", algorithm, protocol);
  printf ("%d\n", channels);
  return result + tuner->finalize (context);
}
