#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL_SET tutti_avx512_kernels
#define NAME "avx512"
#define WIDTH 64
#define TARGET __attribute__ ((target ("avx512f,avx512bw,avx512dq")))
#define WIDEN_FP16(v, i) _mm512_cvtph_ps (_mm512_extracti64x4_epi64 ((__m512i) (v), i))
#define NARROW_ONE(v) _mm512_cvtps_ph ((__m512) (v), _MM_FROUND_TO_NEAREST_INT)
#define NARROW_FP16(a, b)                                                                          \
  _mm512_inserti64x4 (_mm512_castsi256_si512 (NARROW_ONE (a)), NARROW_ONE (b), 1)
#define STREAM(p, v) _mm512_stream_si512 (p, (__m512i) (v))
#define END_STREAM _mm_sfence

#include "exec/kernels/vector.h"
#endif
