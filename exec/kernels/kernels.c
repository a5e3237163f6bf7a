/* Chooses the kernels for this processor, and gives them the whole cache lines of each call. */
#include "exec/kernels/kernels.h"

#include "exec/kernels/sets.h"

#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Below this, stores that straddle lines cost less than doing the first line's rest one by one. */
enum { ALIGNED_FROM_BYTES = 4096 };

/* From about here memcpy() uses the string instruction. On AMD's processors that takes up to three
 * times as long as a loop, at some distances between its source and its target. */
enum { STRING_COPY_FROM_BYTES = 2048 };
static bool has_uneven_string_copy;

static const TuttiKernelSet *sets[4] = { &tutti_portable_kernels };
static const TuttiKernelSet *current = &tutti_portable_kernels;
static size_t streaming_from_bytes = (size_t) 16 << 20;

static __attribute__ ((constructor)) void
inspect_processor (void)
{
  int n_sets = 1;

#if defined(__x86_64__)
  unsigned features, unused;
  __builtin_cpu_init ();
  has_uneven_string_copy = __builtin_cpu_is ("amd");
  __cpuid (1, unused, unused, features, unused);
  if (__builtin_cpu_supports ("avx2") && features & bit_F16C)
    sets[n_sets++] = &tutti_avx2_kernels;
  if (__builtin_cpu_supports ("avx512bw") && __builtin_cpu_supports ("avx512dq"))
    sets[n_sets++] = &tutti_avx512_kernels;
#elif defined(__aarch64__)
  sets[n_sets++] = &tutti_neon_kernels;
#endif
  current = sets[n_sets - 1];

#ifdef _SC_LEVEL3_CACHE_SIZE
  /* The sources pass through the cache too. A larger cache is shared by many ranks. */
  const long cache_bytes = sysconf (_SC_LEVEL3_CACHE_SIZE);
  if (cache_bytes > 0 && (size_t) cache_bytes / 2 < streaming_from_bytes)
    streaming_from_bytes = cache_bytes / 2;
#endif
}

const TuttiKernelSet *const *
tutti_kernel_sets (void)
{
  return sets;
}

void
tutti_kernels_use (const TuttiKernelSet *set)
{
  current = set;
}

bool
tutti_fits_cache (size_t bytes)
{
  return bytes < streaming_from_bytes;
}

static size_t
whole_lines (size_t bytes)
{
  return bytes - bytes % TUTTI_LINE_BYTES;
}

static size_t
bytes_to_next_line (const void *pointer)
{
  return -(uintptr_t) pointer % TUTTI_LINE_BYTES;
}

static void
copy_lines (TuttiCopyKernel kernel, char *target, const char *source, size_t bytes)
{
  if (kernel == NULL || bytes < TUTTI_LINE_BYTES) {
    memcpy (target, source, bytes);
    return;
  }

  const size_t start = bytes_to_next_line (target), end = start + whole_lines (bytes - start);
  memcpy (target, source, start);
  kernel (target + start, source + start, end - start);
  memcpy (target + end, source + end, bytes - end);
}

void
tutti_copy (void *target, const void *source, size_t bytes)
{
  if (bytes >= STRING_COPY_FROM_BYTES && has_uneven_string_copy)
    copy_lines (current->copy, target, source, bytes);
  else
    memcpy (target, source, bytes);
}

void
tutti_copy_past_cache (void *target, const void *source, size_t bytes)
{
  copy_lines (current->stream, target, source, bytes);
}

void
tutti_copy_part (void *target, const void *source, size_t bytes, size_t whole_bytes)
{
  if (bytes == 0 || target == source)
    return;
  if (!tutti_fits_cache (whole_bytes) && bytes >= ALIGNED_FROM_BYTES)
    tutti_copy_past_cache (target, source, bytes);
  else
    tutti_copy (target, source, bytes);
}

/* Such a target is in the cache anyway. */
static bool
reads_target (const TuttiReduction *job)
{
  for (int i = 0; i < job->n_sources; i++)
    if (job->sources[i] == job->target)
      return true;
  return false;
}

void
tutti_reduce_part (TuttiDtype dtype, TuttiRedop redop, void *target, const void *const *sources,
                   int n_sources, size_t count, size_t whole_bytes)
{
  const size_t size = tutti_dtype_size (dtype), bytes = count * size;
  TuttiReduction job = { redop, target, sources, n_sources, false };
  size_t start = 0;

  if (n_sources == 1) {
    tutti_copy_part (target, sources[0], bytes, whole_bytes);
    return;
  }
  if (bytes >= ALIGNED_FROM_BYTES && ((uintptr_t) target & (size - 1)) == 0) {
    start = bytes_to_next_line (target);
    tutti_portable_kernels.reduce[dtype](&job, 0, start);
    job.streaming = !tutti_fits_cache (whole_bytes) && !reads_target (&job);
  }

  const size_t end = start + whole_lines (bytes - start);
  if (start < end)
    current->reduce[dtype](&job, start, end);
  if (end < bytes)
    tutti_portable_kernels.reduce[dtype](&job, end, bytes);
}

void
tutti_divide (TuttiDtype dtype, void *target, const void *source, size_t count, int divisor)
{
  const size_t bytes = count * tutti_dtype_size (dtype);
  const size_t end = current->divide[dtype] != NULL ? whole_lines (bytes) : 0;

  if (end > 0)
    current->divide[dtype](target, source, end, divisor);
  if (end < bytes)
    tutti_portable_kernels.divide[dtype]((char *) target + end, (const char *) source + end,
                                         bytes - end, divisor);
}
