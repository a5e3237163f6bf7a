/* Prices the operators that `tutti record` has written, by the kernel model. */
#pragma once

#include "sim/kernels/kernels.h"
#include "sim/workload/readers/chakra-file.h"
#include "sim/workload/workload.h"

/* Tells @workload of what it has to assume. */
gboolean tutti_chakra_kernel_seconds (const TuttiKernelModel *model, const TuttiChakraFile *file,
                                      const TuttiChakraNode *node, TuttiWorkload *workload,
                                      double *seconds, GError **error);
