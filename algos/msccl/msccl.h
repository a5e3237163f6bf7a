/* An MSCCL XML file as an algorithm. */
#pragma once

#include "algos/recipe/algorithm.h"

/* A TuttiUserLoader. A file that cannot be read as a program is a TUTTI_ERROR_INPUT; a program that
 * cannot work, a TUTTI_ERROR_FAULTY. Whether its results are right is for the checker to say. */
TuttiAlgorithm *tutti_msccl_load (const char *path, const char *contents, size_t length,
                                  GError **error);
void tutti_msccl_free (TuttiAlgorithm *algorithm);
