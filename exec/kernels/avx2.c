#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL_SET tutti_avx2_kernels
#define NAME "avx2"
#define WIDTH 32
#define TARGET __attribute__ ((target ("avx2,f16c")))
#define WIDEN_FP16(v, i) _mm256_cvtph_ps (_mm256_extracti128_si256 ((__m256i) (v), i))
#define NARROW_ONE(v) _mm256_cvtps_ph ((__m256) (v), _MM_FROUND_TO_NEAREST_INT)
#define NARROW_FP16(a, b) _mm256_set_m128i (NARROW_ONE (b), NARROW_ONE (a))
#define STREAM(p, v) _mm256_stream_si256 (p, (__m256i) (v))
#define END_STREAM _mm_sfence

#include "exec/kernels/vector.h"
#endif
