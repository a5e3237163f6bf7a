/* SimGrid wakes the actors whose activities end together in no stated order. That order can decide
 * which operation a device issues first. The
 * model's rule is that the activity that began first goes on first, so one actor at a time has
 * control. */
#pragma once

#include <glib.h>

/* Returns: the number of an activity that begins now. */
guint64 tutti_order_next (void);

/* Blocks the actor whose activity @number has just ended, until it has control. */
void tutti_order_acquire (guint64 number);

/* Call it before blocking for any simulated time. */
void tutti_order_release (void);
