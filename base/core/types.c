#include "base/core/types.h"

const char *const tutti_dtype_names[] = { "fp32",   "fp16",   "bf16",  "fp64",  "int8",
                                          "int16",  "int32",  "int64", "uint8", "uint16",
                                          "uint32", "uint64", NULL };

const char *const tutti_redop_names[] = { "sum", "prod", "min", "max", "avg", NULL };

size_t
tutti_dtype_size (TuttiDtype dtype)
{
  static const size_t sizes[TUTTI_N_DTYPES] = {
    [TUTTI_FP32] = 4,  [TUTTI_FP16] = 2,   [TUTTI_BF16] = 2,   [TUTTI_FP64] = 8,
    [TUTTI_INT8] = 1,  [TUTTI_INT16] = 2,  [TUTTI_INT32] = 4,  [TUTTI_INT64] = 8,
    [TUTTI_UINT8] = 1, [TUTTI_UINT16] = 2, [TUTTI_UINT32] = 4, [TUTTI_UINT64] = 8,
  };
  return sizes[dtype];
}
