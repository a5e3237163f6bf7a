#include "algos/recipe/algorithm.h"
#include "algos/registry/registry.h"
#include "algos/templates/template.h"
#include "algos/vendor/vendor.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/options.h"

#include <stdio.h>

/* Returns: (transfer container): the templates' names, ending with NULL. */
static const char **
template_names (void)
{
  GPtrArray *names = g_ptr_array_new ();

  for (const TuttiTemplate *const *each = tutti_templates; *each != NULL; each++)
    g_ptr_array_add (names, (char *) (*each)->name);
  g_ptr_array_add (names, NULL);
  return (const char **) g_ptr_array_free (names, FALSE);
}

static void
add_operators (TuttiTable *table, unsigned operators)
{
  const char *names[TUTTI_N_OPERATORS + 1] = { NULL };

  for (int op = 0, n = 0; op < TUTTI_N_OPERATORS; op++)
    if (operators & TUTTI_OPERATOR_BIT (op))
      names[n++] = tutti_operator_names[op];
  tutti_table_names (table, "operators", "operators", names);
}

static void
add_parameters (TuttiTable *table, const TuttiAlgorithm *algorithm)
{
  cJSON *list = cJSON_CreateArray ();
  g_autoptr (GString) text = g_string_new (NULL);

  for (int i = 0; i < algorithm->n_parameters; i++) {
    const TuttiParameter *parameter = &algorithm->parameters[i];
    cJSON *json = cJSON_CreateObject ();
    cJSON_AddStringToObject (json, "name", parameter->name);
    cJSON_AddStringToObject (json, "summary", parameter->summary);
    cJSON_AddNumberToObject (json, "default", parameter->default_value);
    cJSON_AddNumberToObject (json, "min", parameter->least);
    cJSON_AddNumberToObject (json, "max", parameter->most);
    cJSON_AddBoolToObject (json, "integer", parameter->integer);
    cJSON_AddItemToArray (list, json);
    g_string_append_printf (text, "%s%s=%g..%g", i > 0 ? "," : "", parameter->name,
                            parameter->least, parameter->most);
  }
  tutti_table_json (table, "parameters", "parameters", list, text->str);
}

/* Algorithms of one name share a row. Returns: their operators, or 0 unless @algorithm is the
 * first. */
static unsigned
operators_of_name (const TuttiAlgorithm *algorithm)
{
  unsigned operators = 0;

  for (const TuttiAlgorithm *const *each = tutti_algorithms (); *each != NULL; each++) {
    if (*each == algorithm && operators != 0)
      return 0;
    if (g_str_equal ((*each)->name, algorithm->name))
      operators |= (*each)->operators;
  }
  return operators;
}

static void
add_algorithm (TuttiTable *table, const TuttiAlgorithm *algorithm, unsigned operators)
{
  g_autofree const char **templates = template_names ();

  if (operators == 0)
    return;
  tutti_table_add_row (table);
  tutti_table_text (table, "name", "algo", algorithm->name);
  tutti_table_integer (table, "min_templates", NULL, algorithm->min_templates);
  tutti_table_integer (table, "max_templates", TUTTI_IF_WIDE ("templates"),
                       algorithm->max_templates);
  tutti_table_names (table, "templates", NULL,
                     algorithm->max_templates > 0 ? templates : (const char *[]){ NULL });
  tutti_table_flag (table, "split", "split", algorithm->has_split);
  tutti_table_flag (table, "deterministic", TUTTI_IF_WIDE ("deterministic"),
                    algorithm->in_rank_order);
  add_parameters (table, algorithm);
  add_operators (table, operators);
  tutti_table_text (table, "summary", NULL, algorithm->summary);
}

static void
print_legend (void)
{
  g_autofree const char **names = template_names ();
  g_autofree char *templates = g_strjoinv (", ", (char **) names);

  putchar ('\n');
  for (const TuttiAlgorithm *const *each = tutti_algorithms (); *each != NULL; each++)
    tutti_print_wrapped (14, "%-13s %s", (*each)->name, (*each)->summary);
  tutti_print_wrapped (14, "%-13s %s", tutti_vendor.name, tutti_vendor.summary);
  printf ("\nAn executor takes a template for each level, as in --algo 'parallel{nhr,nhr}':\n%s\n",
          templates);
}

static gboolean
run_algos (TuttiOptions *options, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("algorithms");

  for (const TuttiAlgorithm *const *each = tutti_algorithms (); *each != NULL; each++)
    add_algorithm (table, *each, operators_of_name (*each));
  add_algorithm (table, &tutti_vendor, tutti_vendor.operators);
  if (!tutti_table_print (table, options->format, error))
    return FALSE;
  if (options->format == TUTTI_FORMAT_TABLE)
    print_legend ();
  return TRUE;
}

const TuttiCommand tutti_algos_command = {
  .name = "algos",
  .brief = "list the algorithms and their operators",
  .summary = "List the algorithms, with their operators and parameters.",
  .groups = TUTTI_OPTIONS_FORMAT,
  .run = run_algos,
};
