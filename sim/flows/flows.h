/* Work that passes through shared resources at its max-min fair rate: bytes through links, or a
 * reduction through a device.
 *
 * A flow can go no faster than its narrowest resource. A resource is saturated if that much from
 * each of its flows would exceed it; any other limits nobody. So a flow that meets no saturated
 * resource runs at its top rate without the solver, and the solver is told of saturated resources
 * only. With slack, levels.h takes the solver's place. */
#pragma once

#include "sim/flows/resources.h"

#define TUTTI_MAX_HOPS 1048

/* Borrows @hops, of which there is at least one. The flow can then be run any number of times. */
void tutti_flow_init (TuttiFlow *flow, TuttiFlows *flows, TuttiHop *hops, int n_hops,
                      void (*done) (TuttiFlow *flow));

/* Calls @done later, from an event, even if @work is 0. */
void tutti_flow_start (TuttiFlow *flow, double work);

/* Sets what a running flow has left to do. */
void tutti_flow_set_work (TuttiFlow *flow, double work);

/* Corrects the rates after flows have started and ended, unless that can wait until after the next
 * event. Call it before time moves on. */
gboolean tutti_flows_settle (TuttiFlows *flows, GError **error);

/* Raises the slack to at least @slack. */
void tutti_flows_add_slack (TuttiFlows *flows, double slack);

void tutti_flows_clear (TuttiFlows *flows);
