/* tutti's own algorithms, by name. */
#pragma once

#include "algos/recipe/algorithm.h"

/* Returns: all of them, ending with NULL. Two may have one name and different operators. */
const TuttiAlgorithm *const *tutti_algorithms (void);

/* Reads "NAME" or "NAME{TEMPLATE,...}". @other is a further algorithm that it may name, or NULL. */
gboolean tutti_registry_find (const char *text, TuttiOperator op, const TuttiAlgorithm *other,
                              TuttiAlgorithmSpec *spec, GError **error);

/* Refuses @op unless it is in the mask @operators of the algorithm called @name. */
gboolean tutti_check_operator (const char *name, unsigned operators, TuttiOperator op,
                               GError **error);
