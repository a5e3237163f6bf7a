/* Scatter and gather along a tree: the binomial one, for templates that are no trees themselves. */
#pragma once

#include "algos/templates/template.h"

void tutti_tree_scatter (const TuttiStep *step);
void tutti_tree_gather (const TuttiStep *step);
