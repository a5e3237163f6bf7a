#include "exec/api/nccl/library.h"

#include "base/core/error.h"
#include "base/core/log.h"
#include "base/core/settings.h"
#include "exec/os/lock.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>

/* Every NCCL has this function and we do not, so whatever has it is not this library. */
#define MARK "ncclGetErrorString"

_Thread_local int tutti_shim_nesting;
_Thread_local gboolean tutti_shim_has_failed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TuttiShimLibrary library;
static atomic_bool is_found;
static char last_error[1024], library_error_then[1024];

static int
list_object (struct dl_phdr_info *object, size_t size G_GNUC_UNUSED, void *paths)
{
  g_ptr_array_add (paths, g_strdup (object->dlpi_name));
  return 0;
}

/* Python loads its modules, and so their NCCL, where RTLD_NEXT does not look. */
static void *
find_privately_loaded (void)
{
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  void *mark = NULL;

  dl_iterate_phdr (list_object, paths);
  for (guint i = 0; i < paths->len && mark == NULL; i++) {
    void *object = dlopen (paths->pdata[i], RTLD_LAZY | RTLD_NOLOAD);
    if (object != NULL) {
      mark = dlsym (object, MARK);
      dlclose (object);
    }
  }
  return mark;
}

/* It must be the program's own copy, which also gets the calls that we do not intercept. */
static void *
open_library (void)
{
  const char *named = tutti_setting ("TUTTI_NCCL_LIBRARY");
  void *handle = NULL;
  Dl_info owner;

  if (dlsym (RTLD_NEXT, MARK) != NULL)
    return RTLD_NEXT;

  void *mark = find_privately_loaded ();
  if (mark == NULL && named != NULL && (handle = dlopen (named, RTLD_NOW | RTLD_LOCAL)) != NULL)
    mark = dlsym (handle, MARK);
  return mark != NULL && dladdr (mark, &owner) != 0
             ? dlopen (owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
             : NULL;
}

void
tutti_shim_use (void *handle)
{
  TUTTI_HOLD (&lock);

  if (handle != NULL && !is_found) {
    tutti_nccl_use (handle);
#define LOOK_UP(name, parameters) *(void **) &library.name = dlsym (handle, #name);
#define LOOK_UP_TYPED(result, name, parameters) LOOK_UP (name, parameters)
    TUTTI_SHIM_FUNCTIONS (LOOK_UP)
    TUTTI_NCCL_FUNCTIONS (LOOK_UP_TYPED)
    is_found = TRUE;
  }
}

const TuttiShimLibrary *
tutti_shim_library (void)
{
  static const TuttiShimLibrary none;

  if (G_UNLIKELY (!is_found))
    tutti_shim_use (open_library ());
  return G_LIKELY (is_found) ? &library : &none;
}

TuttiNcclResult
tutti_shim_lacks (const char *function)
{
  if (is_found)
    return tutti_shim_fail (TUTTI_NCCL_INVALID_USAGE, "%s has no %s", tutti_nccl ()->path,
                            function);
  return tutti_shim_fail (TUTTI_NCCL_SYSTEM_ERROR,
                          "%s: the program has loaded neither NCCL nor RCCL; link it with one, or "
                          "name one in TUTTI_NCCL_LIBRARY",
                          function);
}

static const char *
library_error (TuttiNcclComm handle)
{
  const TuttiShimLibrary *real = tutti_shim_library ();
  const char *text = real->ncclGetLastError != NULL ? real->ncclGetLastError (handle) : NULL;

  return text != NULL ? text : "";
}

TuttiNcclResult
tutti_shim_fail (TuttiNcclResult result, const char *format, ...)
{
  const char *theirs = library_error (NULL);
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_say ("%s", text);
  tutti_gpu_fail (TUTTI_GPU_INTERNAL_ERROR, "%s", text);
  tutti_shim_has_failed = TRUE;

  TUTTI_HOLD (&lock);
  g_snprintf (last_error, sizeof last_error, "tutti: %s", text);
  g_strlcpy (library_error_then, theirs, sizeof library_error_then);
  return result;
}

TuttiNcclResult
tutti_shim_result_of (const GError *error, TuttiNcclResult for_input)
{
  switch (error->domain == TUTTI_ERROR ? error->code : TUTTI_ERROR_INPUT) {
  case TUTTI_ERROR_INPUT:
    return for_input;
  case TUTTI_ERROR_MISMATCH:
    return TUTTI_NCCL_INVALID_USAGE;
  case TUTTI_ERROR_LOST:
    return TUTTI_NCCL_REMOTE_ERROR;
  default: /* ncclTimeout is too new for most programs */
    return TUTTI_NCCL_SYSTEM_ERROR;
  }
}

/* Ours is the last error until the library's own text changes. */
TUTTI_NCCL_EXPORT const char *
ncclGetLastError (TuttiNcclComm handle)
{
  const char *theirs = library_error (handle);
  TUTTI_HOLD (&lock);

  return *last_error != '\0' &&
                 strncmp (theirs, library_error_then, sizeof library_error_then - 1) == 0
             ? last_error
             : theirs;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclGetVersion (int *version)
{
  return TUTTI_SHIM_PASS (ncclGetVersion, version);
}
