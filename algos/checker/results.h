/* Compares what the outputs hold with what the operator defines. */
#pragma once

#include "algos/checker/values.h"

typedef struct {
  unsigned guarantees; /* the TuttiGuarantee flags that hold */
  TuttiOpSite wrong;   /* the element that a TUTTI_ERROR_FAULTY is about */
} TuttiVerdict;

gboolean tutti_check_results (const TuttiValues *values, TuttiSchedule *const *schedules,
                              int n_ranks, unsigned required, TuttiVerdict *verdict,
                              GError **error);
