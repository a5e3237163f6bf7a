/* Element types and reductions. Each list of names follows its enum and ends with NULL. */
#pragma once

#include <stddef.h>

typedef enum {
  TUTTI_FP32,
  TUTTI_FP16,
  TUTTI_BF16,
  TUTTI_FP64,
  TUTTI_INT8,
  TUTTI_INT16,
  TUTTI_INT32,
  TUTTI_INT64,
  TUTTI_UINT8,
  TUTTI_UINT16,
  TUTTI_UINT32,
  TUTTI_UINT64,
  TUTTI_N_DTYPES
} TuttiDtype;

/* An average is a sum that the schedule divides by the rank count at the end. */
typedef enum { TUTTI_SUM, TUTTI_PROD, TUTTI_MIN, TUTTI_MAX, TUTTI_AVG, TUTTI_N_REDOPS } TuttiRedop;

extern const char *const tutti_dtype_names[];
extern const char *const tutti_redop_names[];

size_t tutti_dtype_size (TuttiDtype dtype);
