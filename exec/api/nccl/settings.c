#include "base/core/settings.h"
#include "base/core/log.h"
#include "exec/api/nccl/comm.h"
#include "exec/os/lock.h"

#include <inttypes.h>

enum { DEFAULT_TIMEOUT = 120, MAX_TIMEOUT = 86400 };

static atomic_bool holds_groups;

gboolean
tutti_shim_holds_groups (void)
{
  return holds_groups;
}

/* A file is read once, so that replacing it does not fail a running job's next communicator. */
const TuttiPlan *
tutti_shim_load_plan (const char *path, GError **error)
{
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static GData *plans;
  TUTTI_HOLD (&lock);
  TuttiPlan *plan = g_datalist_get_data (&plans, path);

  if (plan != NULL || (plan = tutti_plan_load (path, error)) == NULL)
    return plan;
  g_datalist_set_data (&plans, path, plan);
  for (guint i = 0; i < plan->entries->len; i++)
    if (!tutti_choice_is_vendor (&tutti_plan_entry (plan, i)->choice))
      holds_groups = TRUE;
  return plan;
}

static const char *
describe_terms (const TuttiPlan *plan)
{
  const char *plugins = tutti_setting ("TUTTI_PLUGINS");
  g_autoptr (GString) terms = g_string_new ("tutti version " TUTTI_VERSION);

  if (plan == NULL)
    g_string_append (terms, ", no plan");
  else
    g_string_append_printf (terms, ", plan %016" PRIx64, tutti_plan_digest (plan));
  if (plan != NULL && plugins != NULL)
    g_string_append_printf (terms, ", TUTTI_PLUGINS %08x", g_str_hash (plugins));
  return g_intern_string (terms->str);
}

TuttiShimSettings
tutti_shim_settings (const char *path)
{
  g_autoptr (GError) error = NULL;
  TuttiShimSettings settings = { .record_folder = g_intern_string (tutti_setting ("TUTTI_RECORD")),
                                 .host_id = g_intern_string (tutti_setting ("NCCL_HOSTID")),
                                 .timeout = DEFAULT_TIMEOUT,
                                 .logs = tutti_log_is_on () };

  if (path == NULL)
    path = tutti_setting ("TUTTI_PLAN");
  if (tutti_setting_int ("TUTTI_NCCL_TIMEOUT", 1, MAX_TIMEOUT, &settings.timeout, &error) &&
      path != NULL && (settings.plan = tutti_shim_load_plan (path, &error)) == NULL)
    g_prefix_error (&error, "TUTTI_PLAN: ");
  settings.failure = error != NULL ? g_intern_string (error->message) : NULL;
  settings.terms = describe_terms (settings.plan);
  if (settings.record_folder != NULL || settings.logs)
    holds_groups = TRUE;
  return settings;
}
