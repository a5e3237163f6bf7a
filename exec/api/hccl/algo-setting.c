/* HCCL_ALGO, in its documented form ("allreduce=level0:NA;level1:NHR/...") and in the one that
 * names an executor ("allreduce:parallel{level0=mesh,level1=nhr};..."). */
#include "algos/recipe/algorithm.h"
#include "algos/select/resolve.h"
#include "base/core/error.h"
#include "exec/api/hccl/private.h"

#define BIT TUTTI_OPERATOR_BIT
#define EVERY_OPERATOR (BIT (TUTTI_N_OPERATORS) - 1)

/* Pairs of HCCL's word and tutti's, which is "" where the word asks for nothing. */
typedef const char *const Dictionary[][2];

static Dictionary level_words = {
  { "NA", "" },     { "null", "" },         { "ring", "ring" },         { "H-D_R", "rhd" },
  { "NHR", "nhr" }, { "NHR_V1", "nhr" },    { "NB", "bruck" },          { "fullmesh", "mesh" },
  { "AHC", "nhr" }, { "AHC_BROKE", "nhr" }, { "pipeline", "pipeline" }, { "pairwise", "pairwise" },
  { NULL, NULL },
};

/* Other words are taken as tutti's own. */
static Dictionary executor_words = {
  { "concur", "concurrent" }, { "strictordered", "ordered" }, { "meshoneshot", "mesh-oneshot" },
  { "meshtwoshot", "mesh" },  { "meshchunk", "mesh" },        { "meshchunktwoshot", "mesh" },
  { "meshconcur", "mesh" },   { "nhrmultilink", "nhr" },      { NULL, NULL },
};

static const char *
translate (Dictionary dictionary, const char *word, const char *fallback)
{
  for (; (*dictionary)[0] != NULL; dictionary++)
    if (g_str_equal ((*dictionary)[0], word))
      return (*dictionary)[1];
  return fallback;
}

/* In the documented form an operator's name covers its V forms too. */
static gboolean
read_operators (const char *name, gboolean covers_variants, unsigned *operators, GError **error)
{
  static const char *const unsteered[] = { "send", "receive", "gather", NULL };

  *operators = 0;
  for (int op = 0; op < TUTTI_N_OPERATORS; op++) {
    const char *own = tutti_operator_names[op];
    if (g_str_equal (own, name) || (covers_variants && *name != '\0' &&
                                    g_str_has_prefix (own, name) && own[strlen (name)] == 'v'))
      *operators |= BIT (op);
  }
  return *operators != 0 || g_strv_contains (unsteered, name) ||
         tutti_refuse (error, "\"%.64s\" is no operator", name);
}

static void
assign (TuttiAlgoSetting *algos, unsigned operators, TuttiAlgoSetting setting)
{
  for (int op = 0; op < TUTTI_N_OPERATORS; op++)
    if (operators & BIT (op))
      algos[op] = setting;
}

/* Returns: K of a @text that starts with "levelK" and @separator, or -1. */
static int
level_of (const char *text, char separator)
{
  const gboolean fits =
      g_str_has_prefix (text, "level") && text[5] >= '0' && text[5] <= '3' && text[6] == separator;

  return fits ? text[5] - '0' : -1;
}

static gboolean
read_levels (const char *text, TuttiAlgoSetting *setting, GError **error)
{
  g_auto (GStrv) items = g_strsplit (text, ";", 0);
  unsigned seen = 0;

  for (char **item = items; *item != NULL; item++) {
    const int level = level_of (*item, ':');
    const char *name = level >= 0 ? translate (level_words, *item + 7, NULL) : NULL;

    if (**item == '\0')
      continue;
    if (name == NULL)
      return tutti_refuse (error, "\"%.64s\" is no known level and algorithm, such as level1:NHR",
                           *item);
    if (seen & BIT (level))
      return tutti_refuse (error, "level%d is given twice", level);
    seen |= BIT (level);
    if (level < 2 && *name != '\0')
      setting->levels[level] = name;
  }
  return seen != 0 || tutti_refuse (error, "a setting is empty");
}

static gboolean
read_documented (const char *text, TuttiAlgoSetting *algos, GError **error)
{
  g_auto (GStrv) entries = g_strsplit (text, "/", 0);

  for (char **entry = entries; *entry != NULL; entry++) {
    g_auto (GStrv) sides = g_strsplit (*entry, "=", 2);
    unsigned operators = EVERY_OPERATOR;
    TuttiAlgoSetting setting = { 0 };

    if (sides[0] == NULL)
      continue;
    if (sides[1] == NULL && entries[1] != NULL)
      return tutti_refuse (error, "a setting for all operators must stand alone");
    if ((sides[1] != NULL && !read_operators (sides[0], TRUE, &operators, error)) ||
        !read_levels (sides[sides[1] != NULL], &setting, error))
      return FALSE;
    assign (algos, operators, setting);
  }
  return TRUE;
}

/* Turns "executor{item,...}" into tutti's spelling. */
static char *
spell (const char *text)
{
  g_auto (GStrv) words = g_strsplit_set (text, "{,}", 0);
  const char *executor = translate (executor_words, words[0], words[0]);
  const char *templates[5] = { NULL };

  for (int i = 1; words[i] != NULL && *words[i] != '\0' && i <= 4; i++) {
    const int level = level_of (words[i], '=');
    const char *name = words[i] + (level >= 0 ? 7 : 0);
    templates[level >= 0 ? level : i - 1] = translate (executor_words, name, name);
  }

  g_autofree char *list = g_strjoinv (",", (char **) templates);
  if (g_str_equal (executor, "sole"))
    return g_steal_pointer (&list);
  if (words[1] == NULL || g_str_equal (executor, "ordered"))
    return g_strdup (executor);
  return g_strdup_printf ("%s{%s}", executor, list);
}

/* An entry for all operators holds for those that its algorithm serves. */
static gboolean
assign_algorithm (TuttiAlgoSetting *algos, unsigned operators, const char *algo, GError **error)
{
  g_autoptr (GError) refusal = NULL;
  unsigned served = 0;

  for (int op = 0; op < TUTTI_N_OPERATORS; op++) {
    TuttiChoice choice = { .algo = algo };
    TuttiAlgorithmSpec spec;
    if ((operators & BIT (op)) &&
        tutti_algorithm_resolve (&choice, op, &spec, refusal == NULL ? &refusal : NULL))
      served |= BIT (op);
  }
  assign (algos, served, (TuttiAlgoSetting){ .algo = algo });
  return served != 0 || refusal == NULL || tutti_refuse (error, "%s", refusal->message);
}

static gboolean
read_executors (const char *text, TuttiAlgoSetting *algos, GError **error)
{
  g_auto (GStrv) entries = g_strsplit (text, ";", 0);

  if (strstr (text, "not(") != NULL)
    return tutti_refuse (error, "not(...) is not supported; name the algorithm to use");
  for (char **entry = entries; *entry != NULL; entry++) {
    g_auto (GStrv) sides = g_strsplit (*entry, ":", 2);
    unsigned operators = EVERY_OPERATOR;

    if (sides[0] == NULL)
      continue;
    if (sides[1] != NULL && !read_operators (sides[0], FALSE, &operators, error))
      return FALSE;
    if (*sides[sides[1] != NULL] == '\0')
      return tutti_refuse (error, "a setting is empty");

    g_autofree char *algo = spell (sides[sides[1] != NULL]);
    if (!assign_algorithm (algos, operators, g_intern_string (algo), error))
      return FALSE;
  }
  return TRUE;
}

gboolean
tutti_algo_setting_parse (const char *text, TuttiAlgoSetting *algos, GError **error)
{
  g_auto (GStrv) words = g_strsplit_set (text, " \t", 0);
  g_autofree char *tight = g_strjoinv ("", words);

  assign (algos, EVERY_OPERATOR, (TuttiAlgoSetting){ 0 });
  if (strchr (tight, '{') == NULL &&
      (strstr (tight, "level") != NULL || strchr (tight, '=') != NULL))
    return read_documented (tight, algos, error);
  return read_executors (tight, algos, error);
}
