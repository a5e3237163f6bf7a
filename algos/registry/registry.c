#include "algos/registry/registry.h"

#include "algos/alltoall/alltoall.h"
#include "algos/executors/executors.h"
#include "algos/synth/synth.h"
#include "algos/templates/template.h"
#include "base/core/error.h"
#include "base/text/names.h"

#include <pthread.h>
#include <string.h>

/* They follow the templates. Among equally fast algorithms, `auto` takes the earlier. */
static const TuttiAlgorithm *const others[] = {
  &tutti_exchange_mesh,
  &tutti_exchange_bruck,
  &tutti_exchange_pairwise,
  &tutti_exchange_hierarchical,
  &tutti_synth,
  &tutti_sequence,
  &tutti_parallel,
  &tutti_concurrent,
  &tutti_pipeline,
};

#define INDEX(template) INDEX_##template,
enum { TUTTI_FOR_EACH_TEMPLATE (INDEX) N_TEMPLATES };

static const TuttiAlgorithm *all[N_TEMPLATES + G_N_ELEMENTS (others) + 1];

static void
list_all (void)
{
  static TuttiAlgorithm singles[N_TEMPLATES];

  for (int i = 0; i < N_TEMPLATES; i++) {
    singles[i] = tutti_single_algorithm (tutti_templates[i]);
    all[i] = &singles[i];
  }
  memcpy (&all[N_TEMPLATES], others, sizeof others);
}

const TuttiAlgorithm *const *
tutti_algorithms (void)
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once (&once, list_all);
  return all;
}

gboolean
tutti_check_operator (const char *name, unsigned operators, TuttiOperator op, GError **error)
{
  if (operators & TUTTI_OPERATOR_BIT (op))
    return TRUE;

  g_autofree char *served = tutti_operators_describe (operators);
  return tutti_refuse (error,
                       "%s does not do %s, only %s; `tutti algos` lists the algorithms that do",
                       name, tutti_operator_names[op], served);
}

static gboolean
find_algorithm (const char *name, TuttiOperator op, TuttiAlgorithmSpec *spec, GError **error)
{
  const char *names[G_N_ELEMENTS (all) + 2] = { "auto", "vendor" };
  unsigned served = 0;

  name = tutti_template_canonical_name (name);
  for (const TuttiAlgorithm *const *each = tutti_algorithms ();
       *each != NULL && !(served & TUTTI_OPERATOR_BIT (op)); each++) {
    if (tutti_names_equal ((*each)->name, name)) {
      spec->algorithm = *each;
      served |= (*each)->operators;
    }
  }
  if (served != 0)
    return tutti_check_operator (spec->algorithm->name, served, op, error);
  for (int i = 0, n = 2; all[i] != NULL; i++)
    if (!g_strv_contains (names, all[i]->name))
      names[n++] = all[i]->name;
  tutti_names_find (names, name, "algorithm", error);
  return FALSE;
}

/* @list is what follows the opening brace. */
static gboolean
find_templates (const char *text, char *list, TuttiAlgorithmSpec *spec, GError **error)
{
  const TuttiAlgorithm *algorithm = spec->algorithm;

  if (!g_str_has_suffix (g_strchomp (list), "}"))
    return tutti_refuse (error, "\"%.64s\" must end with '}', as in 'parallel{mesh,nhr}'", text);
  list[strlen (list) - 1] = '\0';

  g_auto (GStrv) names = g_strsplit (list, ",", TUTTI_MAX_LEVELS + 1);
  const int n_names = (int) g_strv_length (names);
  if (algorithm->max_templates == 0)
    return tutti_refuse (error, "%s takes no templates", algorithm->name);
  if (n_names < algorithm->min_templates || n_names > algorithm->max_templates)
    return tutti_refuse (error, "%s takes %s templates, as in '%s{mesh,nhr}'", algorithm->name,
                         algorithm->max_templates == 2 ? "two" : "two or three", algorithm->name);
  for (int i = 0; i < n_names; i++)
    if ((spec->templates[spec->n_templates++] =
             tutti_template_find (g_strstrip (names[i]), error)) == NULL)
      return FALSE;
  return TRUE;
}

gboolean
tutti_registry_find (const char *text, TuttiOperator op, const TuttiAlgorithm *other,
                     TuttiAlgorithmSpec *spec, GError **error)
{
  g_autofree char *copy = g_strdup (text);
  char *list = copy;
  const char *name = g_strstrip (strsep (&list, "{"));

  *spec = (TuttiAlgorithmSpec){ .algorithm = other };
  return ((other != NULL && tutti_names_equal (name, other->name)) ||
          find_algorithm (name, op, spec, error)) &&
         (list == NULL || find_templates (text, list, spec, error));
}
