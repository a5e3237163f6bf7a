#include "algos/recipe/choice.h"

#include "base/text/names.h"

gboolean
tutti_choice_is_auto (const TuttiChoice *choice)
{
  return choice->algo == NULL || tutti_names_equal (choice->algo, "auto");
}

TuttiChoice
tutti_choice_vendor (TuttiEngineKind engine)
{
  TuttiChoice choice = tutti_choice_open ();

  choice.algo = g_intern_static_string ("vendor");
  choice.engine = engine;
  return choice;
}

gboolean
tutti_choice_is_vendor (const TuttiChoice *choice)
{
  return choice->algo != NULL && tutti_names_equal (choice->algo, "vendor");
}

static int
find_setting (const TuttiChoice *choice, const char *name)
{
  int index = 0;

  while (index < choice->n_settings && !tutti_names_equal (choice->settings[index].name, name))
    index++;
  return index;
}

gboolean
tutti_choice_set (TuttiChoice *choice, const char *name, double value)
{
  const int index = find_setting (choice, name);

  if (index == TUTTI_MAX_PARAMETERS)
    return FALSE;
  choice->settings[index] = (TuttiSetting){ g_intern_string (name), value };
  choice->n_settings = MAX (choice->n_settings, index + 1);
  return TRUE;
}

double
tutti_choice_get (const TuttiChoice *choice, const char *name)
{
  const int index = find_setting (choice, name);
  return index < choice->n_settings ? choice->settings[index].value : NAN;
}

TuttiChoice
tutti_choice_override (const TuttiChoice *base, const TuttiChoice *overrides)
{
  TuttiChoice choice = *base;

  if (overrides->algo != NULL && g_strcmp0 (overrides->algo, base->algo) != 0) {
    choice = *overrides;
    choice.matcher = base->matcher;
    choice.engine = base->engine;
  }
  if (overrides->matcher != TUTTI_MATCHER_DEFAULT)
    choice.matcher = overrides->matcher;
  if (overrides->engine != TUTTI_ENGINE_DEFAULT)
    choice.engine = overrides->engine;
  if (!isnan (overrides->split))
    choice.split = overrides->split;
  if (overrides->loop_bytes != 0)
    choice.loop_bytes = overrides->loop_bytes;
  for (int i = 0; i < overrides->n_settings; i++)
    tutti_choice_set (&choice, overrides->settings[i].name, overrides->settings[i].value);
  return choice;
}

gboolean
tutti_choice_equal (const TuttiChoice *a, const TuttiChoice *b)
{
  const gboolean same_split = a->split == b->split || (isnan (a->split) && isnan (b->split));

  if (g_strcmp0 (a->algo, b->algo) != 0 || g_strcmp0 (a->digest, b->digest) != 0 ||
      a->matcher != b->matcher || a->engine != b->engine || !same_split ||
      a->loop_bytes != b->loop_bytes || a->n_settings != b->n_settings || a->forest != b->forest)
    return FALSE;
  for (int i = 0; i < a->n_settings; i++)
    if (tutti_choice_get (b, a->settings[i].name) != a->settings[i].value)
      return FALSE;
  return TRUE;
}
