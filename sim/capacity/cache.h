/* What a served sequence leaves in a layer: keys and values, or a recurrent state. */
#pragma once

#include "sim/capacity/kernel-list.h"

/* Returns: the bytes on one device, for one sequence of @length tokens. */
double tutti_cache_bytes (const TuttiTraining *training, const TuttiMixer *mixer, double length);

/* Adds the kernels that take one new token of each sequence past the cache. */
void tutti_list_cache (TuttiKernelList *list, const TuttiMixer *mixer);
