#include "algos/templates/template.h"

#include "base/text/names.h"

#define ADDRESS(template) &(template),
const TuttiTemplate *const tutti_templates[] = { TUTTI_FOR_EACH_TEMPLATE (ADDRESS) NULL };

const char *
tutti_template_canonical_name (const char *name)
{
  static const char *const spellings[][2] = {
    { "mesh-1d", "mesh" },
    { "mesh-twoshot", "mesh" },
    { "nb", "bruck" },
    { "binomial", "tree" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (spellings); i++)
    if (tutti_names_equal (spellings[i][0], name))
      return spellings[i][1];
  return name;
}

const TuttiTemplate *
tutti_template_find (const char *name, GError **error)
{
  const char *names[G_N_ELEMENTS (tutti_templates)] = { NULL };

  for (size_t i = 0; tutti_templates[i] != NULL; i++)
    names[i] = tutti_templates[i]->name;
  const int index =
      tutti_names_find (names, tutti_template_canonical_name (name), "template", error);
  return index >= 0 ? tutti_templates[index] : NULL;
}

int
tutti_phase_sliced (TuttiPhase phase, TuttiPhase phases[2])
{
  phases[0] = phase;
  if (phase != TUTTI_PHASE_ALL_REDUCE && phase != TUTTI_PHASE_REDUCE &&
      phase != TUTTI_PHASE_BROADCAST)
    return 1;
  phases[0] = phase == TUTTI_PHASE_BROADCAST ? TUTTI_PHASE_SCATTER : TUTTI_PHASE_REDUCE_SCATTER;
  phases[1] = phase == TUTTI_PHASE_REDUCE ? TUTTI_PHASE_GATHER : TUTTI_PHASE_ALL_GATHER;
  return 2;
}

int
tutti_template_phases (const TuttiTemplate *template, TuttiPhase phase, TuttiPhase phases[2])
{
  phases[0] = phase;
  if (template->phases[phase] != NULL)
    return 1;
  if (phase != TUTTI_PHASE_ALL_REDUCE || template->phases[TUTTI_PHASE_REDUCE] == NULL)
    return tutti_phase_sliced (phase, phases);
  phases[0] = TUTTI_PHASE_REDUCE;
  phases[1] = TUTTI_PHASE_BROADCAST;
  return 2;
}

void
tutti_step_run (const TuttiStep *step, TuttiPhase phase)
{
#define ON_LEVELS(name)                                                                            \
  {                                                                                                \
    name " on level 0", name " on level 1", name " on level 2"                                     \
  }
  static const char *const labels[TUTTI_N_PHASES][TUTTI_MAX_LEVELS] = {
    ON_LEVELS ("reduce-scatter"), ON_LEVELS ("all-gather"), ON_LEVELS ("scatter"),
    ON_LEVELS ("gather"),         ON_LEVELS ("all-reduce"), ON_LEVELS ("reduce"),
    ON_LEVELS ("broadcast"),      ON_LEVELS ("barrier"),
  };
#undef ON_LEVELS

  if (step->size == 1)
    return;
  tutti_builder_label (step->view->builder, labels[phase][step->group.level]);
  step->template->phases[phase](step);
}
