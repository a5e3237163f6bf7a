#include "algos/algorithm.h"
#include "algos/template.h"
#include "cli/commands.h"
#include "cli/options.h"

static void
add_operators (TuttiTable *table, const TuttiAlgorithm *algorithm)
{
  const char *names[TUTTI_N_OPERATORS + 1] = { NULL };

  for (int op = 0, n = 0; op < TUTTI_N_OPERATORS; op++)
    if (algorithm->operators & TUTTI_OPERATOR_BIT (op))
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
    cJSON_AddNumberToObject (json, "default", parameter->usual);
    cJSON_AddNumberToObject (json, "min", parameter->least);
    cJSON_AddNumberToObject (json, "max", parameter->most);
    cJSON_AddBoolToObject (json, "integer", parameter->integer);
    cJSON_AddItemToArray (list, json);
    g_string_append_printf (text, "%s%s=%g..%g", i > 0 ? "," : "", parameter->name,
                            parameter->least, parameter->most);
  }
  tutti_table_json (table, "parameters", "parameters", list, text->str);
}

static void
add_algorithm (TuttiTable *table, const TuttiAlgorithm *algorithm)
{
  tutti_table_add_row (table);
  tutti_table_text (table, "name", "algo", algorithm->name);
  tutti_table_integer (table, "min_templates", NULL, algorithm->min_templates);
  tutti_table_integer (table, "max_templates", "templates", algorithm->max_templates);
  tutti_table_flag (table, "split", "split", algorithm->has_split);
  tutti_table_flag (table, "deterministic", "deterministic", algorithm->in_rank_order);
  add_parameters (table, algorithm);
  add_operators (table, algorithm);
  tutti_table_text (table, "summary", NULL, algorithm->summary);
}

gboolean
tutti_command_algos (char **argv, GError **error)
{
  const TuttiUsage usage = { .summary = "List the algorithms, with their operators and parameters.",
                             .groups = TUTTI_OPTIONS_FORMAT };
  g_auto (TuttiOptions) options = { 0 };
  g_autoptr (TuttiTable) table = tutti_table_new ("algorithms");

  if (!tutti_options_parse (&options, &usage, argv, error))
    return FALSE;
  for (const TuttiAlgorithm *const *each = tutti_algorithms; *each != NULL; each++)
    add_algorithm (table, *each);
  return tutti_table_print (table, options.format, error);
}
