/* Folding for two jobs that run at once. */
#pragma once

#include "sim/fold/map.h"

/* Returns: a map with only such moves as both maps allow. It thins no tree. */
TuttiFoldMap tutti_fold_common (const TuttiFoldMap *a, const TuttiFoldMap *b);
