/* tutti's kernels, compiled for the host. */
#include "exec/gpu/rounds/table.h"
#include "exec/kernels/half.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define widen_fp16 tutti_fp16_to_float
#define round_to_fp16 tutti_fp16_from_float

static struct {
  unsigned x;
} threadIdx, blockIdx, gridDim;

/* A GPU's threads share the arguments too; a copy for each would be most of the work here. */
#define PARAMETER(Type) const Type &

#include "exec/gpu/rounds/kernel.cu"

typedef void (*Kernel) (const TuttiKernelArguments &, const TuttiKernelTable &);

extern "C" void *
find_kernel (const char *name)
{
#define FIND(type, ...)                                                                            \
  if (strcmp (name, "tutti_round_" #type) == 0)                                                    \
    return (void *) tutti_round_##type;
  FOR_EACH_TYPE (FIND)
  return nullptr;
}

/* Backwards, so that a thread which relied on an earlier one would be wrong. */
extern "C" void
run_kernel (void *kernel, unsigned n_blocks, const TuttiKernelArguments *arguments,
            const TuttiKernelTable *table)
{
  gridDim.x = n_blocks;
  for (blockIdx.x = n_blocks; blockIdx.x-- > 0;)
    for (threadIdx.x = TUTTI_KERNEL_THREADS; threadIdx.x-- > 0;)
      ((Kernel) kernel) (*arguments, *table);
}
