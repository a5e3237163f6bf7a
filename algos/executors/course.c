#include "algos/executors/course.h"

#include "base/arith.h"

TuttiCourse
tutti_course_new (TuttiOperator op, TuttiSurvey *survey, const TuttiTemplate *const *templates)
{
  TuttiCourse course = {
    .op = op, .survey = survey, .order = { 0, 1, 2 }, .rings = 1, .runt = TUTTI_NOBODY
  };

  for (int level = 0; level < survey->layout->n_levels; level++)
    course.templates[level] = templates[level];
  return course;
}

void
tutti_course_swap_levels (TuttiCourse *course)
{
  course->order[0] = 1;
  course->order[1] = 0;
}

static const TuttiTemplate *
template_at (const TuttiCourse *course, int depth)
{
  return course->templates[course->order[depth]];
}

static const TuttiLevel *
level_at (const TuttiCourse *course, int depth)
{
  return &course->survey->layout->levels[course->order[depth]];
}

static void
add_stage (TuttiCourse *course, TuttiPhase phase, int depth)
{
  course->stages[course->n_stages++] = (TuttiStage){ phase, depth };
}

/* Slices the data down to the last level, does @whole there, and joins the slices again. */
static void
add_round_trip (TuttiCourse *course, TuttiPhase whole)
{
  const int last = course->survey->layout->n_levels - 1;
  TuttiPhase sliced[2], at_last[2];

  tutti_phase_sliced (whole, sliced);
  const int n_at_last = course->as_hccl
                            ? tutti_phase_sliced (whole, at_last)
                            : tutti_template_phases (template_at (course, last), whole, at_last);
  for (int depth = 0; depth < last; depth++)
    add_stage (course, sliced[0], depth);
  for (int i = 0; i < n_at_last; i++)
    add_stage (course, at_last[i], last);
  for (int depth = last - 1; depth >= 0; depth--)
    add_stage (course, sliced[1], depth);
}

/* A member of the last level has links in proportion to its ranks. In a mesh all-reduce it sends
 * 2 (p - 1) / p of the data, or the data just once if the others own all slices. */
static void
find_runt (TuttiCourse *course)
{
  const TuttiLayout *layout = course->survey->layout;
  const int last = layout->n_levels - 1, p = layout->levels[last].widest;
  int smallest = G_MAXINT, second = G_MAXINT, runt = TUTTI_NOBODY;

  if (layout->is_grid || p < 3 || template_at (course, last) != &tutti_mesh)
    return;
  for (int member = 0; member < p; member++) {
    const int size = tutti_layout_ranks_under (layout, last, member);
    second = MIN (second, MAX (size, smallest));
    if (size < smallest) {
      smallest = size;
      runt = member;
    }
  }
  const double even = 2.0 * (p - 1) / p / smallest;
  const double spared = MAX (1.0 / smallest, (2.0 * p - 3) / (p - 1) / second);
  if (spared < even) {
    course->runt = runt;
    course->runt_saves = 1 - spared / even;
  }
}

void
tutti_course_plot (TuttiCourse *course)
{
  const int n_levels = course->survey->layout->n_levels;

  course->n_stages = 0;
  switch (course->op) {
  case TUTTI_ALLREDUCE:
    find_runt (course);
    add_round_trip (course, TUTTI_PHASE_ALL_REDUCE);
    break;
  case TUTTI_REDUCE:
    add_round_trip (course, course->as_hccl ? TUTTI_PHASE_ALL_REDUCE : TUTTI_PHASE_REDUCE);
    break;
  case TUTTI_BROADCAST:
    add_round_trip (course, TUTTI_PHASE_BROADCAST);
    break;
  case TUTTI_ALLGATHER:
  case TUTTI_ALLGATHERV:
    for (int depth = n_levels - 1; depth >= 0; depth--)
      add_stage (course, TUTTI_PHASE_ALL_GATHER, depth);
    break;
  case TUTTI_BARRIER:
    add_stage (course, TUTTI_PHASE_BARRIER, 0);
    break;
  default:
    for (int depth = 0; depth < n_levels; depth++)
      add_stage (course,
                 course->op == TUTTI_SCATTER ? TUTTI_PHASE_SCATTER : TUTTI_PHASE_REDUCE_SCATTER,
                 depth);
  }
}

int
tutti_course_depth (const TuttiCourse *course)
{
  int hops = 0;

  for (const TuttiStage *stage = course->stages; stage < course->stages + course->n_stages;
       stage++) {
    const TuttiTemplate *template = template_at (course, stage->depth);
    const int size = level_at (course, stage->depth)->widest;
    if (size > 1)
      hops += template->depth != NULL ? template->depth (size) : 1;
  }
  return hops;
}

gboolean
tutti_course_streams (const TuttiCourse *course, int stage)
{
  return tutti_template_streams (template_at (course, course->stages[stage].depth),
                                 course->stages[stage].phase);
}

static gboolean
spares_root_at (const TuttiCourse *course, int depth)
{
  return course->spares_root && course->survey->layout->is_grid &&
         level_at (course, depth)->widest > 1;
}

/* A first level that writes only its own slice leaves the rest in the input for good. */
static gboolean
houses_own_slice_only (const TuttiCourse *course)
{
  return course->op != TUTTI_REDUCE && course->survey->layout->is_grid &&
         template_at (course, 0)->writes_own_slice_only;
}

uint64_t
tutti_course_homes (const TuttiCourse *course, uint64_t count)
{
  const TuttiLayout *layout = course->survey->layout;
  const uint64_t length = tutti_vector_length (course->op, layout, count);

  if (!tutti_vector_needs_homes (course->op) || (layout->n_ranks == 1 && !course->as_hccl))
    return 0;
  if (houses_own_slice_only (course))
    return level_at (course, 0)->widest == layout->n_ranks ? 0
                                                           : length / level_at (course, 0)->widest;
  return length;
}

uint64_t
tutti_course_landing (const TuttiCourse *course, int stage, uint64_t count)
{
  const TuttiLayout *layout = course->survey->layout;
  const int depth = course->stages[stage].depth, size = level_at (course, depth)->widest;
  const TuttiTemplate *template = template_at (course, depth);
  uint64_t span = tutti_vector_length (course->op, layout, count);

  if (template->landing == NULL)
    return 0;
  /* Off the grid a rank may hold all seats of a level. */
  for (int above = 0; above < depth && layout->is_grid; above++)
    span = tutti_ceil_div (span, level_at (course, above)->widest - spares_root_at (course, above));
  return template->landing (course->stages[stage].phase, size, span,
                            tutti_ceil_div (span, size - spares_root_at (course, depth)));
}

/* Rings take different links only through nodes that all hold the same ranks. */
static int
rings_apart (const TuttiCourse *course)
{
  const TuttiTeam *team = course->survey->team;

  if (course->rings == 1 || (course->per_node == team->size && tutti_team_spans_nodes (team)))
    return 1;
  return MIN (course->rings, course->per_node);
}

TuttiCost
tutti_course_cost (const TuttiCourse *course, int stage, double bytes, const TuttiCosts *device)
{
  const TuttiPhase phase = course->stages[stage].phase;
  const int depth = course->stages[stage].depth, size = level_at (course, depth)->widest;
  TuttiCost cost = { course->survey, course->order[depth], course->lane, rings_apart (course),
                     .device = device };

  for (int above = 0; above < depth; above++)
    bytes /= level_at (course, above)->widest - spares_root_at (course, above);
  if (phase < TUTTI_PHASE_ALL_REDUCE && spares_root_at (course, depth))
    bytes *= (double) size / (size - 1);
  if (depth == course->survey->layout->n_levels - 1)
    bytes *= 1 - course->runt_saves;
  if (size > 1)
    template_at (course, depth)->cost (&cost, phase, size, bytes);
  if (tutti_course_streams (course, stage))
    cost.turn = 0;
  return cost;
}

TuttiRunner
tutti_runner_new (const TuttiCourse *course, const TuttiCall *call)
{
  const TuttiLayout *layout = course->survey->layout;
  TuttiRunner runner = { course, .place = tutti_layout_place (layout, call->rank) };

  if (tutti_operator_has_root (call->op))
    runner.root = tutti_layout_place (layout, call->root);
  return runner;
}

static TuttiCut
cut_at (const TuttiRunner *runner, int depth, TuttiSpan span)
{
  const TuttiCourse *course = runner->course;
  const int level = course->order[depth], seats = level_at (course, depth)->seats;
  int absent = depth == course->survey->layout->n_levels - 1 ? course->runt : TUTTI_NOBODY;

  if (spares_root_at (course, depth))
    absent = runner->root.coordinate[level];
  return (TuttiCut){ span, runner->place.size[level], seats - (absent != TUTTI_NOBODY), absent,
                     course->as_hccl };
}

void
tutti_runner_begin (TuttiRunner *runner, TuttiBuilder *builder, TuttiScratch *scratch,
                    TuttiSpan part, uint64_t whole)
{
  const TuttiCourse *course = runner->course;
  TuttiSpan housed = { 0, tutti_course_homes (course, part.count) };

  runner->vector = (TuttiVector){ builder,       scratch, course->survey->layout,
                                  course->order, part,    .whole = whole };
  tutti_vector_open (&runner->vector);
  if (houses_own_slice_only (course))
    housed.start = housed.count * runner->place.coordinate[course->order[0]];
  tutti_vector_house (&runner->vector, housed, course->as_hccl && course->op == TUTTI_REDUCE);
}

/* Whether this rank's group at @depth is where the root's data enters or leaves that level. */
static gboolean
meets_root (const TuttiRunner *runner, int depth)
{
  const TuttiCourse *course = runner->course;

  while (++depth < course->survey->layout->n_levels)
    if (runner->place.coordinate[course->order[depth]] !=
        runner->root.coordinate[course->order[depth]])
      return FALSE;
  return TRUE;
}

static void
run_template (TuttiRunner *runner, TuttiStage stage, TuttiCut cut, TuttiSeat seat)
{
  const TuttiCourse *course = runner->course;
  const int level = course->order[stage.depth], root = runner->root.coordinate[level];
  const gboolean rooted = meets_root (runner, stage.depth);
  const TuttiStep step = {
    .template = course->templates[level],
    .vector = &runner->vector,
    .group = { course->survey->layout, level, runner->place.group[level], seat, course->lane },
    .cut = cut,
    .size = cut.members,
    .me = runner->place.coordinate[level],
    .root = root,
    .source = course->op == TUTTI_BROADCAST && rooted ? root : TUTTI_NOBODY,
    .rings = course->rings,
    .per_node = course->per_node,
  };

  if (rooted || (stage.phase != TUTTI_PHASE_SCATTER && stage.phase != TUTTI_PHASE_GATHER))
    tutti_step_run (&step, stage.phase);
}

/* Follows each seat that this rank holds down to the depth of @stage. */
static void
descend (TuttiRunner *runner, TuttiStage stage, int depth, TuttiSpan span, TuttiSeat seat)
{
  if (depth >= TUTTI_MAX_LEVELS)
    return;

  const TuttiCut cut = cut_at (runner, depth, span);
  const int level = runner->course->order[depth], me = runner->place.coordinate[level];

  if (depth == stage.depth) {
    run_template (runner, stage, cut, seat);
    return;
  }
  for (int unit = tutti_cut_first_unit (&cut, me); unit < tutti_cut_first_unit (&cut, me + 1);
       unit++) {
    if (!runner->course->survey->layout->is_grid)
      seat.at[level] = unit;
    descend (runner, stage, depth + 1, tutti_cut_units (&cut, unit, unit + 1), seat);
  }
}

void
tutti_runner_run (TuttiRunner *runner, int stage)
{
  TuttiSeat seat;

  for (int level = 0; level < TUTTI_MAX_LEVELS; level++)
    seat.at[level] = runner->place.coordinate[level];
  descend (runner, runner->course->stages[stage], 0, (TuttiSpan){ 0, runner->vector.length }, seat);
}
