/* How many channels NCCL gives to one send. A channel is one of the GPU's cores, which moves far
 * less than a link can. */
#pragma once

#include "topologies/groups/team.h"

/* Sets the channels of both kinds of transfer in @costs. */
void tutti_nccl_share_channels (const TuttiTeam *team, TuttiCosts *costs);
