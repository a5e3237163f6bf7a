/* How the ranks of a job are spread over hosts. */
#pragma once

#include "exec/engine/engine.h"

/* Returns: how many consecutive ranks each host holds, or 1 if that varies. */
int tutti_ranks_per_host (const TuttiEngine *engine);
