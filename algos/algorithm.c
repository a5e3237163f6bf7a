#include "algos/executors/executors.h"
#include "algos/template.h"
#include "algos/user/user.h"
#include "algos/vendor/vendor.h"
#include "base/error.h"
#include "base/names.h"

#include <string.h>

/* Among equally fast algorithms, `auto` takes the earlier. */
const TuttiAlgorithm *const tutti_algorithms[] = {
  &tutti_single_ring,
  &tutti_single_nhr,
  &tutti_single_mesh,
  &tutti_exchange_mesh,
  &tutti_single_mesh_oneshot,
  &tutti_single_ordered,
  &tutti_single_rhd,
  &tutti_single_doubling,
  &tutti_single_bruck,
  &tutti_exchange_bruck,
  &tutti_single_pairwise,
  &tutti_exchange_pairwise,
  &tutti_single_tree,
  &tutti_single_double_tree,
  &tutti_single_chain,
  &tutti_exchange_hierarchical,
  &tutti_sequence,
  &tutti_parallel,
  &tutti_concurrent,
  &tutti_pipeline,
  NULL,
};

char *
tutti_operators_describe (unsigned operators)
{
  GString *text = g_string_new (NULL);

  for (int op = 0; op < TUTTI_N_OPERATORS; op++)
    if (operators & TUTTI_OPERATOR_BIT (op))
      g_string_append_printf (text, "%s%s", text->len > 0 ? ", " : "", tutti_operator_names[op]);
  return g_string_free (text, FALSE);
}

static gboolean
refuse_operator (const char *name, unsigned operators, TuttiOperator op, GError **error)
{
  g_autofree char *served = tutti_operators_describe (operators);
  return tutti_refuse (error,
                       "%s does not do %s, only %s; `tutti algos` lists the algorithms that do",
                       name, tutti_operator_names[op], served);
}

static gboolean
refuse_name (const char *name, GError **error)
{
  const char *names[G_N_ELEMENTS (tutti_algorithms) + 2] = { "auto", tutti_vendor.name };

  for (int i = 0, n = 2; tutti_algorithms[i] != NULL; i++)
    if (!g_strv_contains (names, tutti_algorithms[i]->name))
      names[n++] = tutti_algorithms[i]->name;
  tutti_names_find (names, name, "algorithm", error);
  return FALSE;
}

static gboolean
find_built_in (TuttiRecipe *recipe, const char *name, TuttiOperator op, GError **error)
{
  unsigned served = 0;

  if (tutti_names_equal (name, tutti_vendor.name)) {
    recipe->algorithm = &tutti_vendor;
    return TRUE;
  }
  name = tutti_template_usual_name (name);
  for (const TuttiAlgorithm *const *algorithm = tutti_algorithms; *algorithm != NULL; algorithm++) {
    if (!tutti_names_equal ((*algorithm)->name, name))
      continue;
    recipe->algorithm = *algorithm;
    served |= (*algorithm)->operators;
    if (served & TUTTI_OPERATOR_BIT (op))
      return TRUE;
  }
  return served != 0 ? refuse_operator (recipe->algorithm->name, served, op, error)
                     : refuse_name (name, error);
}

/* @list is what follows the opening brace. */
static gboolean
find_templates (TuttiRecipe *recipe, char *list, GError **error)
{
  const TuttiAlgorithm *algorithm = recipe->algorithm;

  if (!g_str_has_suffix (g_strchomp (list), "}"))
    return tutti_refuse (error, "\"%.64s\" must end with '}', as in 'parallel{mesh,nhr}'",
                         recipe->choice.algo);
  list[strlen (list) - 1] = '\0';

  g_auto (GStrv) names = g_strsplit (list, ",", TUTTI_MAX_LEVELS + 1);
  const int n_names = (int) g_strv_length (names);
  if (algorithm->max_templates == 0)
    return tutti_refuse (error, "%s takes no templates", algorithm->name);
  if (n_names < algorithm->min_templates || n_names > algorithm->max_templates)
    return tutti_refuse (error, "%s takes %s templates, as in '%s{mesh,nhr}'", algorithm->name,
                         algorithm->max_templates == 2 ? "two" : "two or three", algorithm->name);
  for (int i = 0; i < n_names; i++)
    if ((recipe->templates[recipe->n_templates++] =
             tutti_template_find (g_strstrip (names[i]), error)) == NULL)
      return FALSE;
  return TRUE;
}

gboolean
tutti_algorithm_resolve (TuttiRecipe *recipe, TuttiOperator op, GError **error)
{
  if (tutti_user_names_file (recipe->choice.algo)) {
    recipe->algorithm = tutti_user_load (&recipe->choice, error);
    if (recipe->algorithm == NULL)
      return FALSE;
    return (recipe->algorithm->operators & TUTTI_OPERATOR_BIT (op)) != 0 ||
           refuse_operator (recipe->choice.algo, recipe->algorithm->operators, op, error);
  }

  g_autofree char *name = g_strdup (recipe->choice.algo);
  char *brace = strchr (name, '{');
  if (brace != NULL)
    *brace = '\0';
  return find_built_in (recipe, g_strstrip (name), op, error) &&
         (brace == NULL || find_templates (recipe, brace + 1, error));
}

const char *
tutti_algorithm_spell (const TuttiAlgorithm *algorithm, const TuttiTemplate *const *templates,
                       int n_templates)
{
  if (algorithm->max_templates == 0)
    return g_intern_string (algorithm->name);

  g_autoptr (GString) text = g_string_new (algorithm->name);
  for (int i = 0; i < n_templates; i++)
    g_string_append (g_string_append_c (text, i == 0 ? '{' : ','), templates[i]->name);
  return g_intern_string (g_string_append_c (text, '}')->str);
}
