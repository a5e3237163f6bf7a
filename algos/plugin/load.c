#include "algos/plugin/plugin.h"

#include "algos/executors/staged.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/pattern.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

G_STATIC_ASSERT (TUTTI_PLUGIN_MAX_LEVELS == TUTTI_MAX_LEVELS);
G_STATIC_ASSERT (TUTTI_PLUGIN_MAX_PARAMETERS <= TUTTI_MAX_PARAMETERS);
G_STATIC_ASSERT (TUTTI_PLUGIN_MAX_VALUES <= TUTTI_MAX_SEARCHED_VALUES);

typedef struct {
  TuttiAlgorithm algorithm;
  TuttiParameter parameters[TUTTI_PLUGIN_MAX_PARAMETERS];
} Loaded;

/* Loads the very bytes whose digest was taken. The descriptor stays open, because the loader knows
 * the object by its number. */
static void *
open_library (const char *contents, size_t length, GError **error)
{
  const int fd = memfd_create ("tutti-plugin", MFD_CLOEXEC);
  g_autofree char *name = g_strdup_printf ("/proc/self/fd/%d", fd);
  void *library = NULL;

  if (fd < 0 || write (fd, contents, length) != (ssize_t) length) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "cannot hold it in memory: %s",
                 g_strerror (errno));
  } else if ((library = dlopen (name, RTLD_NOW | RTLD_LOCAL)) == NULL) {
    const char *why = dlerror ();
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "cannot be loaded (%s); build it with cc -shared -fPIC",
                 g_str_has_prefix (why, name) ? why + strlen (name) + strlen (": ") : why);
  }
  if (library == NULL && fd >= 0)
    close (fd);
  return library;
}

static gboolean
read_operators (const TuttiPlugin *plugin, unsigned *operators, GError **error)
{
  g_auto (GStrv) names =
      tutti_text_words (plugin->operators != NULL ? plugin->operators : "", " ,");

  for (char **name = names; *name != NULL; name++) {
    const int op = tutti_names_find (tutti_operator_names, *name, "operator", error);
    if (op < 0)
      return FALSE;
    if (!(TUTTI_STAGED_OPERATORS & TUTTI_OPERATOR_BIT (op)))
      return tutti_refuse (error, "a plug-in cannot do %s; all-to-all algorithms come as MSCCL XML",
                           *name);
    *operators |= TUTTI_OPERATOR_BIT (op);
  }
  return *operators != 0 || tutti_refuse (error, "tutti_plugin.operators names no operator");
}

static gboolean
read_parameter (const TuttiPluginParameter *declared, TuttiParameter *parameter, GError **error)
{
  if (declared->n_values < 1 || declared->n_values > TUTTI_PLUGIN_MAX_VALUES)
    return tutti_refuse (error, "the parameter %s must list 1 to %d values", declared->name,
                         TUTTI_PLUGIN_MAX_VALUES);
  *parameter = (TuttiParameter){ declared->name,
                                 declared->summary != NULL ? declared->summary : "",
                                 declared->values[0],
                                 INFINITY,
                                 -INFINITY,
                                 .integer = TRUE,
                                 .n_searched = declared->n_values };
  for (int i = 0; i < declared->n_values; i++) {
    const double value = parameter->searched[i] = declared->values[i];
    if (!isfinite (value))
      return tutti_refuse (error, "the parameter %s lists a value that is no number",
                           declared->name);
    parameter->least = MIN (parameter->least, value);
    parameter->most = MAX (parameter->most, value);
    parameter->integer &= value == floor (value);
  }
  return TRUE;
}

static gboolean
check_range (const char *field, int value, int most, GError **error)
{
  return (value >= 0 && value <= most) ||
         tutti_refuse (error, "tutti_plugin.%s is %d; the most is %d", field, value, most);
}

static gboolean
read_plugin (const TuttiPlugin *plugin, Loaded *loaded, GError **error)
{
  TuttiAlgorithm *algorithm = &loaded->algorithm;

  if (plugin == NULL)
    return tutti_refuse (error, "it defines no `const TuttiPlugin tutti_plugin`");
  if (plugin->version != TUTTI_PLUGIN_VERSION)
    return tutti_refuse (error,
                         "tutti_plugin.version is %d, and this tutti knows %d; set it to "
                         "TUTTI_PLUGIN_VERSION and rebuild",
                         plugin->version, TUTTI_PLUGIN_VERSION);
  if (plugin->write_loop == NULL)
    return tutti_refuse (error, "tutti_plugin.write_loop is not set");
  *algorithm = (TuttiAlgorithm){ .summary = plugin->summary != NULL ? plugin->summary : "",
                                 .has_split = plugin->has_split != 0,
                                 .parameters = loaded->parameters,
                                 .prepare = tutti_plugin_prepare,
                                 .start = tutti_plugin_start,
                                 .data = plugin };
  for (int i = 0; i < TUTTI_PLUGIN_MAX_PARAMETERS && plugin->parameters[i].name != NULL; i++)
    if (!read_parameter (&plugin->parameters[i], &loaded->parameters[algorithm->n_parameters++],
                         error))
      return FALSE;
  return read_operators (plugin, &algorithm->operators, error) &&
         check_range ("levels", plugin->levels, TUTTI_MAX_LEVELS, error) &&
         check_range ("loops_in_flight", plugin->loops_in_flight, TUTTI_PLUGIN_MAX_LOOPS_IN_FLIGHT,
                      error) &&
         check_range ("landing", plugin->landing, TUTTI_PLUGIN_MAX_RECV_BUFFER, error);
}

TuttiAlgorithm *
tutti_plugin_algorithm (const char *path, const TuttiPlugin *plugin, GError **error)
{
  g_autofree Loaded *loaded = g_new0 (Loaded, 1);

  if (!read_plugin (plugin, loaded, error))
    return tutti_fail_at_null (error, "%s: ", path);
  loaded->algorithm.name = g_intern_string (path);
  return &((Loaded *) g_steal_pointer (&loaded))->algorithm;
}

TuttiAlgorithm *
tutti_plugin_load (const char *path, const char *contents, size_t length, GError **error)
{
  void *library = open_library (contents, length, error);

  if (library == NULL)
    return tutti_fail_at_null (error, "%s: ", path);
  return tutti_plugin_algorithm (path, dlsym (library, "tutti_plugin"), error);
}
