/* A cut counts a block once, however many devices behind it need the block. But a switch can
 * neither copy nor reduce, so all that each device takes in, or gives out, travels for it alone. */
#pragma once

#include "algos/job/crossing.h"

/* Gives the @elements that some devices must get from devices, or send to them if @is_out, and the
 * @bandwidth of the links that all of those must cross. It takes the devices that need longest.
 * Leaves @set empty. */
void tutti_shared_links_search (TuttiVertexSet *set, gboolean is_out, double *elements,
                                double *bandwidth);
