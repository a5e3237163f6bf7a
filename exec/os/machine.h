/* What this machine, and the control groups of this process, allow. */
#pragma once

#include <sched.h>
#include <stdint.h>

#define TUTTI_CPU_FOLDER "/sys/devices/system/cpu"

/* The NUMA node of a NIC or a rank that has no single one. */
#define TUTTI_ANY_NODE (-1)

/* Returns: the bytes that can still be taken without swapping or being killed for it. */
uint64_t tutti_machine_free_memory (void);

/* Returns: how many processors' worth of time may be used; infinity if there is no limit. */
double tutti_machine_cpu_quota (void);

/* Returns: the bytes that this process may yet pin; infinity if there is no limit. */
double tutti_machine_lockable_memory (void);

/* Returns: the NUMA node that all of @cpus are on, by the @folder that lists them. */
int tutti_machine_node_of (const cpu_set_t *cpus, const char *folder);
