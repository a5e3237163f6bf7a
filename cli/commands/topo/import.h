#pragma once

#include "cli/options/options.h"
#include "topologies/cluster/cluster.h"

/* Returns: whether the arguments of `tutti topo` are other tools' files, or "import" and those. */
gboolean tutti_is_import (const TuttiOptions *options);

/* Reads them over any --cluster, and says what was found, left out and assumed. */
TuttiCluster *tutti_options_import (const TuttiOptions *options, GError **error);
