/* A scenario is what each rank of a job does, whether ranks are processes or threads. */
#pragma once

#include <hccl/hccl.h>
#include <hccl/hccl_sym_win.h>

typedef struct {
  uint32_t rank, size;
  int32_t device;
  HcclComm comm;
  aclrtStream stream;
} Rank;

typedef struct {
  const char *name;
  void (*run) (const Rank *rank);
} Scenario;

/* Each ends with a NULL name. */
extern const Scenario operator_scenarios[], stream_scenarios[], group_scenarios[],
    management_scenarios[], memory_scenarios[], failure_scenarios[], lifetime_scenarios[];

void expect_at (long long got, long long wanted, const char *text, const char *file, int line);

#define EXPECT(got, wanted)                                                                        \
  expect_at ((long long) (got), (long long) (wanted), #got, __FILE__, __LINE__)
#define OK(call) EXPECT (call, 0)
#define LENGTH(array) (sizeof (array) / sizeof *(array))
#define I32 HCCL_DATA_TYPE_INT32
#define POISON (-7)

/* The thread's last error must hold @text. */
void expect_message (const char *text);

/* Returns: device memory with @count elements @first, @first + @step and so on, and one of POISON.
 */
int32_t *series (uint64_t count, int32_t first, int32_t step);
void expect_series (const int32_t *values, uint64_t count, int32_t first, int32_t step);

void finish (const Rank *rank);
void meet (const Rank *rank);
void nap (int milliseconds);

/* Returns: rank @self in the parent's ranks @first, @first + @stride and so on. */
Rank cut (const Rank *self, uint32_t first, uint32_t stride, uint32_t size, HcclCommConfig *config);

/* Sums rank + 1 over the ranks, and checks the result. */
void check_sum (const Rank *rank);

/* Sums on both @comms in one group, where odd and even ranks begin with different ones. */
void check_crossed_sums (const Rank *rank, const HcclComm comms[2]);

/* Returns: a root info of rank 0's. */
HcclRootInfo share_root_info (const Rank *rank);
