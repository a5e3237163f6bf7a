/* A call as the libraries log it, with the hash that `tutti sim` prints. */
#pragma once

#include "algos/recipe/recipe.h"

/* @recipe follows from @choice, which came from @source. Returns: (transfer full): the text. */
char *tutti_describe_call (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *choice,
                           TuttiLimits limits, const TuttiRecipe *recipe, const char *source);
