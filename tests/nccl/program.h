/* A program that knows NCCL and CUDA, and nothing of tutti. It checks all its results. */
#pragma once

#include <nccl.h>
#include <stdbool.h>

/* Counts of elements. The tests' plans cover calls of the first, and not of the second. */
enum { LARGE = 1000, SMALL = 3, MAX_RANKS = 8, CAPACITY = MAX_RANKS * LARGE };

typedef struct {
  ncclComm_t comm;
  int rank, n_ranks; /* in @comm */
  int job_rank, device;
  cudaStream_t stream;
  int *input, *output; /* on the device */
} Rank;

/* The ranks that one thread drives. */
typedef struct {
  Rank *ranks;
  int n;
} Driver;

#define EACH(rank, driver)                                                                         \
  for (Rank *rank = (driver).ranks; rank < (driver).ranks + (driver).n; rank++) /* NOLINT */

/* Exits with @result unless that is success, or says that a call is in progress. */
void check (int result, const char *what);
#define CHECK(call) check (call, #call)

bool has_option (const char *name);

/* The calls of several ranks need a group. The end polls until they are no longer in progress. */
void begin_calls (Driver driver);
void end_calls (Driver driver);
void await (ncclComm_t comm);

void run_operators (Driver driver);
void run_mixed_group (Driver driver);
void run_two_communicators (Driver world, Driver part);
void run_changing_sizes (Driver driver);
void run_graph (Driver driver);
void run_unplannable (Driver driver);
void run_large_average (Driver driver);
