#include "exec/runtime/session/config.h"

#include "base/core/log.h"
#include "base/core/settings.h"
#include "exec/transport/core/path.h"

#include <math.h>

void
tutti_comm_config_init (TuttiCommConfig *config)
{
  *config = (TuttiCommConfig){
    .plan = g_intern_string (tutti_setting ("TUTTI_PLAN")),
    .cluster = g_intern_string (tutti_setting ("TUTTI_CLUSTER")),
    .record_folder = g_intern_string (tutti_setting ("TUTTI_RECORD")),
    .deterministic = TUTTI_NO_LEVEL,
    .split_ratio = NAN,
    .connect_timeout = 120,
    .exec_timeout = 1836,
    .traffic_class = TUTTI_UNCHANGED,
    .service_level = TUTTI_UNCHANGED,
    .logs = tutti_log_is_on (),
    .names = { "the config's algorithm", "the config", "the config's split", "the config" },
  };
}
