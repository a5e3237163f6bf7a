/* What SimGrid's C interface lacks: making a platform, and transfers between hosts. A process can
 * open one engine, once. Any of these may abort it. */
#pragma once

#include "sim/reference/models.h"

#include <simgrid/forward.h>

G_BEGIN_DECLS

/* Fails if the process has an engine already. */
gboolean tutti_simgrid_open (TuttiNetworkModel model);

/* These three come before the run. A host does @speed seconds of work in a second. */
sg_host_t tutti_simgrid_add_host (double speed);
sg_link_t tutti_simgrid_add_link (double bandwidth);

/* Returns: a host from which bytes leave over the links @forth. Any acknowledgements come @back. */
sg_host_t tutti_simgrid_add_way (const GPtrArray *forth, const GPtrArray *back, double latency);

void tutti_simgrid_spawn (sg_host_t host, unsigned stack_kibibytes, void (*code) (void *data),
                          void *data);

/* Ends when all actors have ended, or wait for each other. */
void tutti_simgrid_run (void);

/* The rest are for actors. */
void tutti_simgrid_stop_others (void);

/* Returns once all actors whose activities end at this instant have woken. */
void tutti_simgrid_settle (void);

/* These block their caller. Each of the @ways carries @bytes, with the share of @weight
 * transfers. That is 1 unless the model is fluid. */
void tutti_simgrid_sleep (double seconds);
void tutti_simgrid_carry (const sg_host_t *ways, int n_ways, int weight, double bytes);
void tutti_simgrid_work (sg_host_t host, double seconds);

G_END_DECLS
