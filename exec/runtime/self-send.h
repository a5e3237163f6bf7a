/* A message of a rank to itself: a copy that is made once both of its streams have come to it. */
#pragma once

#include "exec/runtime/operation.h"

/* Takes the device's lock. The two orders have one count and type. */
void tutti_self_send_submit (const TuttiOrder *send, const TuttiOrder *receive, uint64_t batch);
