/* Predicts how tenants slow each other. */
#pragma once

#include "sim/tenants/tenancy.h"

/* Fills @times for each tenant, and adds to @shortcuts. */
gboolean tutti_tenancy_predict (const TuttiTenancy *tenancy, TuttiTenantTimes *times,
                                unsigned *shortcuts, GError **error);
