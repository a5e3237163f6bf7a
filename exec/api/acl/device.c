/* ACL's devices and contexts. */
#include "base/core/settings.h"
#include "base/text/json.h"
#include "exec/api/acl/acl.h"
#include "exec/runtime/session/bootstrap.h"

#define MAX_DEVICES 1024
#define DEFAULT_DEVICES 8
#define MAX_CONFIG_BYTES (1 << 20)

typedef struct {
  TuttiHandle handle;
  TuttiDevice *device;
  gboolean is_default;
} Context;

static TuttiHandleKind context_kind = { .size = sizeof (Context) };
static _Thread_local Context *current;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Context *default_contexts[MAX_DEVICES];
static int physical_ids[MAX_DEVICES];
static int n_devices = -1;
static enum { UNTOUCHED, INITIALISED, FINALISED } phase;

/* There are as many as a launcher has put ranks on this machine, and at least the default number.
 */
static void
find_devices (void)
{
  static const char *const sizes[] = { "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                       "MPI_LOCALNRANKS", "SLURM_NTASKS_PER_NODE" };
  const char *visible = tutti_setting ("ASCEND_RT_VISIBLE_DEVICES");
  g_auto (GStrv) ids = g_strsplit (visible != NULL ? visible : "", ",", 0);
  guint64 id;

  n_devices = 0;
  for (guint64 min = 0; ids[n_devices] != NULL && min < MAX_DEVICES &&
                        g_ascii_string_to_unsigned (g_strstrip (ids[n_devices]), 10, min,
                                                    MAX_DEVICES - 1, &id, NULL);
       min = id + 1)
    physical_ids[n_devices++] = (int) id;
  if (visible != NULL)
    return;
  n_devices = DEFAULT_DEVICES;
  for (size_t i = 0; i < G_N_ELEMENTS (sizes); i++)
    tutti_setting_int (sizes[i], n_devices, MAX_DEVICES, &n_devices, NULL);
  for (int i = 0; i < n_devices; i++)
    physical_ids[i] = i;
}

int
tutti_acl_device_count (void)
{
  TUTTI_HOLD (&lock);

  if (n_devices < 0)
    find_devices ();
  return n_devices;
}

static Context *
default_context (int id)
{
  if (id < 0 || id >= tutti_acl_device_count ())
    return NULL;

  TUTTI_HOLD (&lock);
  if (default_contexts[id] == NULL) {
    Context *context = default_contexts[id] = tutti_handle_new (&context_kind);
    context->is_default = TRUE;
    context->device = g_malloc0 (sizeof (TuttiAclDevice));
    tutti_device_init (context->device, id);
  }
  return default_contexts[id];
}

TuttiDevice *
tutti_acl_device_get (int id)
{
  const Context *context = default_context (id);

  return context != NULL ? context->device : NULL;
}

int
tutti_acl_physical_id (const TuttiDevice *device)
{
  return physical_ids[device->id];
}

TuttiDevice *
tutti_acl_device_current (void)
{
  return tutti_handle_check (current, &context_kind) != NULL ? current->device : NULL;
}

aclError
tutti_acl_check_device (const char *call)
{
  if (tutti_acl_device_current () != NULL)
    return ACL_SUCCESS;
  return tutti_reject (ACL_ERROR_RT_CONTEXT_NULL,
                       "%s: this thread has no device; call aclrtSetDevice first", call);
}

#define REQUIRE_DEVICE(id) TUTTI_FIND (TuttiDevice, find_device, id)

static aclError
find_device (const char *call, int id, TuttiDevice **device)
{
  if ((*device = tutti_acl_device_get (id)) != NULL)
    return ACL_SUCCESS;
  return tutti_reject (
      ACL_ERROR_RT_INVALID_DEVICEID,
      "%s: there is no device %d among the %d; ASCEND_RT_VISIBLE_DEVICES lists them", call, id,
      tutti_acl_device_count ());
}

aclError
aclInit (const char *configPath)
{
  TUTTI_HOLD (&lock);

  if (phase == INITIALISED)
    return tutti_reject (ACL_ERROR_REPEAT_INITIALIZE, "aclInit has been called already");
  if (configPath != NULL && *configPath != '\0') {
    g_autoptr (GError) error = NULL;
    g_autoptr (cJSON) config = tutti_json_load (configPath, MAX_CONFIG_BYTES, &error);
    if (config == NULL)
      return tutti_reject (ACL_ERROR_INVALID_PARAM, "aclInit: %s", error->message);
  }
  phase = INITIALISED;
  return ACL_SUCCESS;
}

aclError
aclFinalize (void)
{
  TUTTI_HOLD (&lock);

  if (phase == FINALISED)
    return tutti_reject (ACL_ERROR_REPEAT_FINALIZE, "aclFinalize has been called already");
  phase = FINALISED;
  tutti_servers_close_unused ();
  return ACL_SUCCESS;
}

const char *
aclGetRecentErrMsg (void)
{
  return tutti_recall ();
}

const char *
aclrtGetSocName (void)
{
  return "TuttiHost";
}

aclError
aclrtGetDeviceCount (uint32_t *count)
{
  TUTTI_REQUIRE (count, ACL_ERROR_INVALID_PARAM);
  *count = tutti_acl_device_count ();
  return ACL_SUCCESS;
}

aclError
aclrtSetDevice (int32_t deviceId)
{
  current = default_context (REQUIRE_DEVICE (deviceId)->id);
  return ACL_SUCCESS;
}

aclError
aclrtGetDevice (int32_t *deviceId)
{
  TUTTI_REQUIRE (deviceId, ACL_ERROR_INVALID_PARAM);

  /* Frameworks ask this to learn whether a device is set, so the answer no is not worth a line. */
  const TuttiDevice *device = tutti_acl_device_current ();
  if (device == NULL)
    return ACL_ERROR_RT_CONTEXT_NULL;
  *deviceId = device->id;
  return ACL_SUCCESS;
}

aclError
aclrtResetDevice (int32_t deviceId)
{
  TuttiDevice *device = REQUIRE_DEVICE (deviceId);
  if (tutti_acl_device_current () == device)
    current = NULL;
  tutti_default_stream_close (device);
  return ACL_SUCCESS;
}

aclError
aclrtDeviceTaskAbort (int32_t deviceId, uint32_t timeout G_GNUC_UNUSED)
{
  TuttiDevice *device = REQUIRE_DEVICE (deviceId);

  TUTTI_LOCK_DEVICE (device);
  tutti_streams_abort (device, "aclrtDeviceTaskAbort has dropped the work");
  return ACL_SUCCESS;
}

aclError
aclrtCreateContext (aclrtContext *context, int32_t deviceId)
{
  TUTTI_REQUIRE (context, ACL_ERROR_INVALID_PARAM);
  TuttiDevice *device = REQUIRE_DEVICE (deviceId);
  *context = current = tutti_handle_new (&context_kind);
  current->device = device;
  return ACL_SUCCESS;
}

aclError
aclrtDestroyContext (aclrtContext context)
{
  Context *made = tutti_handle_check (context, &context_kind);

  TUTTI_REJECT_IF (made == NULL || made->is_default, ACL_ERROR_INVALID_PARAM,
                   "no context from aclrtCreateContext");
  if (current == made)
    current = NULL;
  tutti_handle_free (&made->handle);
  return ACL_SUCCESS;
}

aclError
aclrtSetCurrentContext (aclrtContext context)
{
  TUTTI_REJECT_IF (tutti_handle_check (context, &context_kind) == NULL, ACL_ERROR_INVALID_PARAM,
                   "no such context");
  current = context;
  return ACL_SUCCESS;
}

aclError
aclrtGetCurrentContext (aclrtContext *context)
{
  TUTTI_REQUIRE (context, ACL_ERROR_INVALID_PARAM);
  if (tutti_acl_device_current () == NULL)
    return ACL_ERROR_RT_CONTEXT_NULL;
  *context = current;
  return ACL_SUCCESS;
}
