/* Predicting, proving and tuning collectives from C. Link with -ltutti. Names and sizes mean what
 * they do on the command line; examples/predict.c is an example.
 *
 * A function that fails returns NULL or -1, and tutti_last_error() says why. A model belongs to one
 * thread at a time. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A cluster, and a plan for it that starts empty and grows by tuning. */
typedef struct TuttiModel TuttiModel;

/* A collective. Start from TUTTI_QUERY_INIT; text left NULL takes its option's default. */
typedef struct {
  size_t size; /* of this structure, so that it can grow */
  const char *op, *dtype, *redop, *group;
  const char
      *algo; /* or a user's .xml or .so file; NULL is the plan's choice, or else the default */
  uint64_t bytes;
  uint64_t loop_bytes; /* 0 is open */
  double split;        /* negative is open */
  int root, in_place;
  const char
      *target; /* as --for: "tutti", "nccl", "rccl" or "hccl"; NULL is the cluster's library */
} TuttiQuery;

#define TUTTI_QUERY_INIT                                                                           \
  {                                                                                                \
    sizeof (TuttiQuery), NULL, NULL, NULL, NULL, NULL, 0, 0, -1, 0, 0, NULL                        \
  }

/* The library owns it, and later versions add fields at its end. */
typedef struct {
  const char *algo;
  double split; /* negative if the algorithm has none */
  uint64_t bytes, loop_bytes, loops;
  double time_us, bound_us;
  uint64_t schedule_hash;           /* may be 0 above 256 ranks */
  double time_low_us, time_high_us; /* the 80 % interval for a real cluster's time */
} TuttiAnswer;

const char *tutti_version (void);

/* Why this thread's last call failed. */
const char *tutti_last_error (void);

/* @cluster is a preset or a file. @settings, such as "nic.bandwidth=400Gb/s", ends with NULL or is
 * NULL. @buffer_bytes 0 is the default scratch. */
TuttiModel *tutti_model_open (const char *cluster, const char *const *settings,
                              uint64_t buffer_bytes);
TuttiModel *tutti_model_open_plan (const char *path);
void tutti_model_close (TuttiModel *model);

int tutti_model_ranks (const TuttiModel *model);

/* An answer lasts until the model's next call. */
const TuttiAnswer *tutti_model_simulate (TuttiModel *model, const TuttiQuery *query);

/* Searches what @query leaves open, in this process, and puts the result into the model's plan. */
const TuttiAnswer *tutti_model_tune (TuttiModel *model, const TuttiQuery *query);

/* Returns: 0 if the schedules are proved right. */
int tutti_model_verify (TuttiModel *model, const TuttiQuery *query);

int tutti_model_save_plan (const TuttiModel *model, const char *path);

typedef enum {
  TUTTI_COMMAND_DONE,
  TUTTI_COMMAND_FAILED,
  TUTTI_COMMAND_REFUSED,     /* as bad input */
  TUTTI_COMMAND_PARTLY_DONE, /* a sweep that has results, although some of its points have failed */
} TuttiCommandStatus;

typedef struct {
  TuttiCommandStatus status;
  char *output; /* what the command would print */
  char *notes;  /* the lines that it would write to standard error, but for the error */
  char *error;  /* empty if it is done */
} TuttiCommandResult;

/* Does what `tutti topo`, `sim`, `tune`, `verify`, `capacity`, `replay`, `share` or `sweep` would.
 * @words starts with that name, goes on with the options, and ends with NULL. All but a small
 * simulation is done in forks of the caller, so that it can use all cores and a plug-in cannot
 * crash the caller. Never returns NULL. */
TuttiCommandResult *tutti_command (const char *const *words);
void tutti_command_result_free (TuttiCommandResult *result);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
