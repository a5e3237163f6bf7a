/* What this machine, and the control groups of this process, allow. */
#pragma once

#include <stdint.h>

/* Returns: the bytes that can still be taken without swapping or being killed for it. */
uint64_t tutti_machine_free_memory (void);

/* Returns: how many processors' worth of time may be used; infinity if there is no limit. */
double tutti_machine_cpu_quota (void);
