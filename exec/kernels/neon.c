#ifdef __aarch64__
#include <arm_neon.h>

#define KERNEL_SET tutti_neon_kernels
#define NAME "neon"
#define WIDTH 16
#define TARGET
#define WIDEN_FP16(v, i)                                                                           \
  vcvt_f32_f16 ((i) == 0 ? vget_low_f16 ((float16x8_t) (v)) : vget_high_f16 ((float16x8_t) (v)))
#define NARROW_FP16(a, b) vcvt_high_f16_f32 (vcvt_f16_f32 ((float32x4_t) (a)), (float32x4_t) (b))

#include "exec/kernels/vector.h"
#endif
