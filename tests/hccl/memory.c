#include "scenario.h"

#define ON rank->comm, rank->stream

typedef struct {
  int32_t *start;
  size_t bytes;
  aclrtDrvMemHandle handle;
} Block;

static Block
map_block (const Rank *rank)
{
  aclrtPhysicalMemProp properties = { .memAttr = ACL_HBM_MEM_HUGE,
                                      .location = { rank->device, ACL_MEM_LOCATION_TYPE_DEVICE } };
  Block block;

  OK (aclrtMemGetAllocationGranularity (&properties, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
                                        &block.bytes));
  OK (aclrtReserveMemAddress ((void **) &block.start, 2 * block.bytes, 0, NULL, 1));
  OK (aclrtMallocPhysical (&block.handle, block.bytes, &properties, 0));
  OK (aclrtMapMem (block.start, block.bytes, 0, block.handle, 0));
  return block;
}

static void
free_block (const Block *block)
{
  EXPECT (aclrtReleaseMemAddress (block->start) != ACL_SUCCESS, 1);
  OK (aclrtUnmapMem (block->start));
  OK (aclrtFreePhysical (block->handle));
  OK (aclrtReleaseMemAddress (block->start));
}

static void
allocations (const Rank *rank)
{
  const Block block = map_block (rank);
  int32_t *host, *device, *alias = block.start + block.bytes / sizeof *alias;

  OK (aclrtMallocHost ((void **) &host, 64));
  OK (aclrtMalloc ((void **) &device, 64, ACL_MEM_MALLOC_NORMAL_ONLY));
  expect_series (device, 16, 0, 0);
  OK (aclrtMemset (device, 64, 1, 8));
  OK (aclrtMemcpy (host, 64, device, 64, ACL_MEMCPY_DEVICE_TO_HOST));
  expect_series (host + 1, 2, 0x01010101, -0x01010101);
  EXPECT (aclrtMemcpy (host, 8, device, 64, ACL_MEMCPY_DEFAULT), ACL_ERROR_INVALID_PARAM);
  EXPECT (aclrtFree (host), ACL_ERROR_RT_PARAM_INVALID);
  OK (aclrtFree (device));
  OK (aclrtFreeHost (host));
  EXPECT (aclrtMalloc ((void **) &device, 0, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_INVALID_PARAM);
  EXPECT (aclrtMalloc ((void **) &device, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST),
          ACL_ERROR_RT_MEMORY_ALLOCATION);

  /* One block at two addresses. */
  EXPECT (aclrtMapMem (block.start, block.bytes, 0, block.handle, 0), ACL_ERROR_INVALID_PARAM);
  OK (aclrtMapMem (alias, block.bytes, 0, block.handle, 0));
  block.start[3] = 42;
  EXPECT (((volatile int32_t *) alias)[3], 42);
  OK (aclrtUnmapMem (alias));
  free_block (&block);
}

static void
zero_copy (const Rank *rank)
{
  const Block block = map_block (rank);
  const uint64_t count = block.bytes / sizeof *block.start / 2;

  EXPECT (HcclCommActivateCommMemory (rank->comm, block.start, block.bytes, 0, block.handle, 0),
          HCCL_E_PARA);
  OK (HcclCommSetMemoryRange (rank->comm, block.start, 2 * block.bytes, 0, 0));
  EXPECT (HcclCommSetMemoryRange (rank->comm, block.start + 1024, 4096, 0, 0), HCCL_E_PARA);
  OK (HcclCommActivateCommMemory (rank->comm, block.start, block.bytes, 0, block.handle, 0));
  EXPECT (HcclCommActivateCommMemory (rank->comm, block.start, 4096, 0, block.handle, 0),
          HCCL_E_PARA);
  for (uint64_t i = 0; i < count; i++)
    block.start[i] = (int32_t) i;
  OK (HcclAllReduce (block.start, block.start + count, count, I32, HCCL_REDUCE_SUM, ON));
  finish (rank);
  expect_series (block.start + count, count, 0, (int32_t) rank->size);
  EXPECT (HcclCommUnsetMemoryRange (rank->comm, block.start), HCCL_E_PARA);
  OK (HcclCommDeactivateCommMemory (rank->comm, block.start));
  OK (HcclCommUnsetMemoryRange (rank->comm, block.start));
  free_block (&block);
}

/* Each rank writes its slot in every window, and then reads a slot of each. */
static void
use_window (const Rank *rank, int32_t *start, size_t bytes)
{
  HcclCommSymWindow window, found;
  int32_t *slots;
  size_t offset;

  OK (HcclCommSymWinRegister (rank->comm, start, bytes, &window, 1));
  OK (HcclCommSymWinGet (rank->comm, start + 2, 8, &found, &offset));
  EXPECT (found == window && offset == 8, 1);
  EXPECT (HcclCommSymWinGet (rank->comm, start + 2, bytes, &found, &offset), HCCL_E_NOT_FOUND);
  EXPECT (HcclSymWinGetPeerPointer (window, 0, rank->size, (void **) &slots), HCCL_E_PARA);
  for (uint32_t peer = 0; peer < rank->size; peer++) {
    OK (HcclSymWinGetPeerPointer (window, 8, peer, (void **) &slots));
    slots[rank->rank] = (int32_t) (100 * peer + rank->rank);
  }
  meet (rank);
  expect_series (start + 2, rank->size, 100 * (int32_t) rank->rank, 1);
  for (uint32_t peer = 0; peer < rank->size; peer++) {
    OK (HcclSymWinGetPeerPointer (window, 8, peer, (void **) &slots));
    EXPECT (slots[peer], 101 * peer);
  }
  OK (HcclCommSymWinDeregister (window));
  EXPECT (HcclCommSymWinDeregister (window), HCCL_E_PARA);
}

static void
windows (const Rank *rank)
{
  const Block block = map_block (rank);
  int32_t *plain = series (5000, 0, 0), on_stack[4];
  HcclCommSymWindow window;

  EXPECT (HcclCommSymWinRegister (rank->comm, plain, 64, &window, 0), HCCL_E_PARA);
  EXPECT (HcclCommSymWinRegister (rank->comm, rank->rank == 0 ? on_stack : plain, 16, &window, 1),
          HCCL_E_PARA);
  if (rank->size > 1) {
    EXPECT (HcclCommSymWinRegister (rank->comm, plain, 16 + rank->rank, &window, 1), HCCL_E_PARA);
    expect_message ("disagree on the size");
  }
  use_window (rank, block.start, block.bytes);
  use_window (rank, plain + 1021 + rank->rank, 6000);
  OK (aclrtFree (plain));
  free_block (&block);
}

const Scenario memory_scenarios[] = {
  { "allocations", allocations },
  { "zero_copy", zero_copy },
  { "windows", windows },
  { NULL, NULL },
};
