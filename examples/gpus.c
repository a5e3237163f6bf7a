/* One thread sums a vector over up to four GPUs, following the plan that it is given, or else that
 * of TUTTI_PLAN.
 *
 *   nvcc examples/gpus.c -o gpus -ltutti-gpu
 *   ./gpus plan.json */
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti/gpu.h>

enum { MAX_GPUS = 4, COUNT = 4096 };

#define CHECK(call)                                                                                \
  do {                                                                                             \
    if ((call) != 0) {                                                                             \
      fprintf (stderr, "%s failed. %s\n", #call, tutti_gpu_last_error ());                         \
      exit (EXIT_FAILURE);                                                                         \
    }                                                                                              \
  } while (0)

int
main (int argc, char **argv)
{
  static const int devices[MAX_GPUS] = { 0, 1, 2, 3 };
  static float numbers[COUNT];
  cudaStream_t streams[MAX_GPUS];
  void *vectors[MAX_GPUS];
  TuttiGpuComms *comms;
  int n_gpus;

  CHECK (cudaGetDeviceCount (&n_gpus));
  if (n_gpus > MAX_GPUS)
    n_gpus = MAX_GPUS;
  CHECK (tutti_gpu_use_plan (argc > 1 ? argv[1] : NULL));
  CHECK (tutti_gpu_comms_init (devices, n_gpus, 60, &comms));
  for (int rank = 0; rank < n_gpus; rank++) {
    for (int i = 0; i < COUNT; i++)
      numbers[i] = (float) rank + 1;
    CHECK (cudaSetDevice (devices[rank]));
    CHECK (cudaStreamCreate (&streams[rank]));
    CHECK (cudaMalloc (&vectors[rank], sizeof numbers));
    CHECK (cudaMemcpy (vectors[rank], numbers, sizeof numbers, cudaMemcpyHostToDevice));
  }

  /* Outside a group, the first rank would wait for the others. */
  CHECK (tutti_gpu_group_start ());
  for (int rank = 0; rank < n_gpus; rank++)
    CHECK (tutti_gpu_all_reduce ((TuttiGpuRank){ comms, rank, streams[rank] }, vectors[rank],
                                 vectors[rank], COUNT, TUTTI_GPU_FP32, TUTTI_GPU_SUM));
  CHECK (tutti_gpu_group_end ());

  for (int rank = 0; rank < n_gpus; rank++) {
    CHECK (cudaSetDevice (devices[rank]));
    CHECK (cudaStreamSynchronize (streams[rank]));
    CHECK (cudaMemcpy (numbers, vectors[rank], sizeof numbers, cudaMemcpyDeviceToHost));
    printf ("GPU %d has %g\n", rank, numbers[COUNT - 1]);
    CHECK (cudaFree (vectors[rank]));
    CHECK (cudaStreamDestroy (streams[rank]));
  }
  return tutti_gpu_comms_destroy (comms, 0);
}
