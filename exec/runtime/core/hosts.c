#include "exec/runtime/core/hosts.h"

int
tutti_ranks_per_host (const TuttiEngine *engine)
{
  const int n_ranks = tutti_engine_size (engine);
  int per_host = 1;

  while (per_host < n_ranks &&
         tutti_engine_card (engine, per_host)->host == tutti_engine_card (engine, 0)->host)
    per_host++;
  for (int rank = 0; rank < n_ranks; rank++)
    if (n_ranks % per_host != 0 || tutti_engine_card (engine, rank)->host !=
                                       tutti_engine_card (engine, rank - rank % per_host)->host)
      return 1;
  return per_host;
}
