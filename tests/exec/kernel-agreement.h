/* Needs neither glib nor cmocka, so that it also cross-compiles. */
#pragma once

#include "exec/kernels/sets.h"

/* Compares @set with the portable kernels, bit for bit, and prints each case that differs.
 * Returns: the number of those. */
int count_disagreements (const TuttiKernelSet *set);
