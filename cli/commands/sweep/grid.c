/* Turns options with lists into axes, and a point's number into its command line. */
#include "algos/recipe/algorithm.h"
#include "algos/select/resolve.h"
#include "base/core/error.h"
#include "base/text/exact.h"
#include "base/text/names.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/options/files.h"

#include <string.h>

static void
free_axis (void *data)
{
  TuttiAxis *axis = data;

  g_clear_pointer (&axis->ignored_by, g_hash_table_unref);
  g_ptr_array_unref (axis->values);
  g_free (axis->column);
  g_free (axis->key);
  g_free (axis->option);
  g_free (axis);
}

TuttiGrid *
tutti_grid_new (const TuttiCommand *command)
{
  TuttiGrid *grid = g_new (TuttiGrid, 1);

  *grid = (TuttiGrid){ command,
                       { .n_points = 1 },
                       g_ptr_array_new_with_free_func (free_axis),
                       g_ptr_array_new_with_free_func (g_free),
                       1 };
  return grid;
}

void
tutti_grid_free (TuttiGrid *grid)
{
  g_strfreev (grid->trials.imperfections);
  g_ptr_array_unref (grid->arguments);
  g_ptr_array_unref (grid->axes);
  g_free (grid);
}

static TuttiAxis *
find_axis (const TuttiGrid *grid, const char *option, const char *key)
{
  for (guint i = 0; i < grid->axes->len; i++) {
    TuttiAxis *axis = grid->axes->pdata[i];
    if (g_str_equal (axis->option, option) && (key == NULL || tutti_names_equal (axis->key, key)))
      return axis;
  }
  return NULL;
}

static TuttiAxis *
axis_for (TuttiGrid *grid, const char *option, const char *key)
{
  TuttiAxis *axis = find_axis (grid, option, key);

  if (axis != NULL)
    return axis;
  axis = g_new (TuttiAxis, 1);
  *axis =
      (TuttiAxis){ .option = g_strdup (option),
                   .key = g_strdup (key),
                   .column = g_strdelimit (g_utf8_make_valid (key ? key : option, -1), "-", '_'),
                   .values = g_ptr_array_new_with_free_func (g_free) };
  g_ptr_array_add (grid->axes, axis);
  return axis;
}

static gboolean
add_flag (TuttiAxis *axis, const char *item, GError **error)
{
  static const char *const names[] = { "false", "true", "no", "yes", NULL };
  const int index = tutti_names_find (names, item, "value", error);

  axis->is_flag = TRUE;
  if (index >= 0)
    g_ptr_array_add (axis->values, g_strdup (names[index % 2]));
  return index >= 0;
}

static gboolean
add_value (TuttiAxis *axis, const char *item, GError **error)
{
  if (*item == '\0')
    return tutti_refuse (error, "a value is missing; write lists with one comma between values");
  /* In "1,000,000" the items would be read as values of their own. */
  if (axis->values->len > 0 && g_regex_match_simple ("^0\\d\\d$", item, 0, 0))
    return tutti_refuse (error, "write numbers with no thousands separators");
  return tutti_sweep_expand (item, axis->values, error);
}

/* In "a=1,2,b=3" a value belongs to the last key before it. A parameter's name alone leaves its
 * axis empty, for the values that it declares. */
static gboolean
add_keyed (TuttiGrid *grid, const char *option, char **items, GError **error)
{
  TuttiAxis *axis = NULL;

  for (char **item = items; *item != NULL; item++) {
    char *value = *item + strcspn (*item, "={[\"");
    if (*value == '=') {
      *value++ = '\0';
      axis = axis_for (grid, option, g_strchomp (*item));
    } else if (g_str_equal (option, "param") && g_ascii_isalpha (**item)) {
      axis_for (grid, option, *item);
      axis = NULL;
      continue;
    } else {
      value = *item;
    }
    if (axis == NULL)
      return tutti_refuse (error, "write \"%.64s\" as KEY=VALUE,VALUE", *item);
    if (!add_value (axis, g_strchug (value), error))
      return FALSE;
  }
  return TRUE;
}

gboolean
tutti_grid_add (TuttiGrid *grid, const TuttiOption *option, const char *text, GError **error)
{
  const char *name = option->name;
  g_auto (GStrv) items = tutti_sweep_split (text != NULL ? text : "true");
  gboolean added = TRUE;

  if (g_str_equal (name, "set") || g_str_equal (name, "param"))
    added = add_keyed (grid, name, items, error);
  else
    for (char **item = items; added && *item != NULL; item++)
      added = (option->placeholder == NULL ? add_flag : add_value) (axis_for (grid, name, NULL),
                                                                    *item, error);
  if (tutti_option_reads (name, option->placeholder))
    axis_for (grid, name, NULL)->names_files = TRUE;
  return added || tutti_fail_at (error, "--%s: ", name);
}

/* Returns: (transfer container): the parameters that @algo has for any operator. */
static GPtrArray *
list_parameters (const char *algo)
{
  GPtrArray *parameters = g_ptr_array_new ();

  for (TuttiOperator op = 0; op < TUTTI_N_OPERATORS; op++) {
    TuttiChoice choice = { .algo = g_intern_string (algo) };
    TuttiAlgorithmSpec spec;
    if (tutti_algorithm_resolve (&choice, op, &spec, NULL))
      for (int i = 0; i < spec.algorithm->n_parameters; i++)
        g_ptr_array_add (parameters, (void *) &spec.algorithm->parameters[i]);
  }
  return parameters;
}

static const TuttiParameter *
find_parameter (const char *algo, const char *name)
{
  g_autoptr (GPtrArray) parameters = list_parameters (algo);

  for (guint i = 0; i < parameters->len; i++)
    if (tutti_names_equal (((const TuttiParameter *) parameters->pdata[i])->name, name))
      return parameters->pdata[i];
  return NULL;
}

static void
add_declared (TuttiAxis *axis, const TuttiParameter *parameter)
{
  for (int i = 0; i < MAX (parameter->n_searched, 1); i++) {
    g_autofree char *value = tutti_exact_format (
        parameter->n_searched > 0 ? parameter->searched[i] : parameter->default_value);
    if (!g_ptr_array_find_with_equal_func (axis->values, value, g_str_equal, NULL))
      g_ptr_array_add (axis->values, g_steal_pointer (&value));
  }
}

/* Among several algorithms, those without the parameter ignore it, as they do a split. */
static gboolean
settle_parameter (TuttiAxis *axis, const TuttiAxis *algos, GError **error)
{
  const gboolean is_open = axis->values->len == 0;
  gboolean is_known = FALSE;

  axis->ignored_by = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; algos != NULL && i < algos->values->len; i++) {
    const TuttiParameter *parameter = find_parameter (algos->values->pdata[i], axis->key);
    is_known |= parameter != NULL;
    if (parameter == NULL)
      g_hash_table_add (axis->ignored_by, algos->values->pdata[i]);
    else if (is_open)
      add_declared (axis, parameter);
  }
  if (!is_known)
    g_clear_pointer (&axis->ignored_by, g_hash_table_unref);
  return axis->values->len > 0 ||
         tutti_refuse (error,
                       "--param: no algorithm in --algo has the parameter \"%.64s\"; `tutti algos` "
                       "lists them",
                       axis->key);
}

static void
expand_all_parameters (TuttiGrid *grid, const TuttiAxis *algos)
{
  TuttiAxis *all = find_axis (grid, "param", "all");

  if (all == NULL || all->values->len > 0 || algos == NULL)
    return;
  g_ptr_array_remove (grid->axes, all);
  for (guint i = 0; i < algos->values->len; i++) {
    g_autoptr (GPtrArray) parameters = list_parameters (algos->values->pdata[i]);
    for (guint k = 0; k < parameters->len; k++)
      axis_for (grid, "param", ((const TuttiParameter *) parameters->pdata[k])->name);
  }
}

/* As with --nodes 2,4 --set nodes=8,16, or a parameter that is called "split". */
static void
tell_columns_apart (const TuttiGrid *grid, TuttiAxis *axis)
{
  for (guint i = 0; axis->key != NULL && i < grid->axes->len; i++) {
    const TuttiAxis *other = grid->axes->pdata[i];
    if (other != axis && g_str_equal (other->column, axis->column)) {
      g_autofree char *plain = axis->column;
      axis->column = g_strconcat (axis->option, ".", plain, NULL);
    }
  }
}

gboolean
tutti_grid_finish (TuttiGrid *grid, GError **error)
{
  const TuttiAxis *algos = find_axis (grid, "algo", NULL);

  expand_all_parameters (grid, algos);
  for (guint i = grid->axes->len; i-- > 0;) {
    TuttiAxis *axis = grid->axes->pdata[i];
    if (g_str_equal (axis->option, "param") && !settle_parameter (axis, algos, error))
      return FALSE;
    if ((uint64_t) grid->n_points * axis->values->len > TUTTI_MAX_POINTS)
      return tutti_refuse (error, "the grid has more than the limit of %d points",
                           TUTTI_MAX_POINTS);
    tell_columns_apart (grid, axis);
    axis->stride = grid->n_points;
    grid->n_points *= axis->values->len;
  }
  return TRUE;
}

static const char *
value_at (const TuttiAxis *axis, guint point)
{
  return axis->values->pdata[tutti_axis_place (axis, point)];
}

char **
tutti_grid_words (const TuttiGrid *grid, guint point)
{
  const TuttiAxis *algos = find_axis (grid, "algo", NULL);
  GPtrArray *words = g_ptr_array_new ();

  g_ptr_array_add (words, g_strdup (grid->command->name));
  for (guint i = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    const char *value = value_at (axis, point);
    if (axis->is_flag ? g_str_equal (value, "false")
                      : axis->ignored_by != NULL &&
                            g_hash_table_contains (axis->ignored_by, value_at (algos, point)))
      continue;
    g_ptr_array_add (words, axis->is_flag ? g_strconcat ("--", axis->option, NULL)
                            : axis->key == NULL
                                ? g_strdup_printf ("--%s=%s", axis->option, value)
                                : g_strdup_printf ("--%s=%s=%s", axis->option, axis->key, value));
  }
  tutti_trials_append (&grid->trials, point, words);
  for (guint i = 0; i < grid->arguments->len; i++)
    g_ptr_array_add (words, g_strdup (grid->arguments->pdata[i]));
  g_ptr_array_add (words, NULL);
  return (char **) g_ptr_array_free (words, FALSE);
}
