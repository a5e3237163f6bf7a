/* Gives the program's chunks places, as a compiler gives registers to variables. A chunk is read
 * from the call's input until it is first written. A result is then written to its home in the
 * output if that is free, and everything else to a slot of the scratch.
 *
 * A place is not free until the round after the last message from it is received. So no operation
 * waits for a send that the file takes to be buffered, and nothing is copied for that either,
 * except results that end away from home. */
#include "algos/msccl/program.h"

#include "base/core/error.h"

typedef struct {
  int sent_until;    /* the round in which the last message from it is received */
  int input_until;   /* the last turn that reads the input that it holds at first */
  int read_turn;     /* the latest turn that reads it... */
  int read_position; /* ...and as which of that step's chunks; MSCCL_NONE for several */
} Cell;

typedef struct {
  MscclPlace *chunks; /* the file's; the cell is MSCCL_NONE until there is a value */
  GArray *cells;
  GQueue free_slots;
} Rank;

typedef struct {
  const MscclProgram *program;
  MscclLayout *layout;
  gboolean call_in_place, file_in_place;
  int first_slot;
  Rank *ranks;
  int *messages; /* for each step that sends, the first place of its message */

  int turn; /* from 1 */
  const MscclStep *step;
  Rank *rank;
} Placer;

int
tutti_msccl_chunk (const MscclProgram *program, int rank, gboolean in_place, MscclOperand operand)
{
  const TuttiCall call = { .op = program->op,
                           .rank = rank,
                           .n_ranks = program->n_ranks,
                           .in_place = in_place,
                           .count = program->block_chunks };
  const TuttiAlias alias = tutti_call_alias (&call);

  if (operand.buffer == alias.inner)
    operand = (MscclOperand){ alias.outer, operand.offset + (int) alias.offset };
  for (TuttiBuffer buffer = 0; buffer < operand.buffer; buffer++)
    operand.offset += program->n_chunks[buffer];
  return operand.offset;
}

static int
file_chunk (const Placer *placer, int rank, MscclOperand operand)
{
  return tutti_msccl_chunk (placer->program, rank, placer->file_in_place, operand);
}

static MscclPlace
staging (const Placer *placer, int rank, TuttiBuffer buffer, int offset)
{
  return (MscclPlace){ tutti_msccl_chunk (placer->program, rank, placer->call_in_place,
                                          (MscclOperand){ buffer, offset }),
                       offset % placer->program->block_chunks };
}

static Cell *
cell_at (const Rank *rank, int cell)
{
  return &g_array_index (rank->cells, Cell, cell);
}

static MscclPlace *
place_at (const Placer *placer, int index)
{
  return &g_array_index (placer->layout->places, MscclPlace, index);
}

static void
init_rank (Placer *placer, int rank)
{
  const MscclProgram *program = placer->program;
  Rank *state = &placer->ranks[rank];

  placer->layout->actions[rank] = g_array_new (FALSE, FALSE, sizeof (MscclAction));
  state->chunks = g_new (MscclPlace, tutti_msccl_n_chunks (program));
  state->cells = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (Cell)), placer->first_slot);
  for (int i = 0; i < tutti_msccl_n_chunks (program); i++)
    state->chunks[i].cell = MSCCL_NONE;
  for (int i = 0; i < program->n_chunks[TUTTI_INPUT]; i++)
    state->chunks[file_chunk (placer, rank, (MscclOperand){ TUTTI_INPUT, i })] =
        staging (placer, rank, TUTTI_INPUT, i);
}

/* A file for separate buffers may still read an input after it has written the output over it. */
static void
note_input_reads (Placer *placer, const MscclStep *step, MscclOperand operand, int turn)
{
  for (int i = 0; operand.buffer == TUTTI_INPUT && i < step->count; i++)
    cell_at (&placer->ranks[step->rank],
             staging (placer, step->rank, TUTTI_INPUT, operand.offset + i).cell)
        ->input_until = turn;
}

static gboolean
read_operand (Placer *placer, MscclOperand operand, MscclAction *action, GError **error)
{
  const MscclStep *step = placer->step;
  const MscclPlace *chunks = &placer->rank->chunks[file_chunk (placer, step->rank, operand)];

  for (int i = 0; i < step->count; i++) {
    if (chunks[i].cell == MSCCL_NONE)
      return tutti_msccl_blame (placer->program, step, error,
                                "reads chunk %d of the %s, which nothing has written",
                                operand.offset + i, tutti_buffer_names[operand.buffer]);
    Cell *cell = cell_at (placer->rank, chunks[i].cell);
    cell->read_position =
        cell->read_turn != placer->turn || cell->read_position == i ? i : MSCCL_NONE;
    cell->read_turn = placer->turn;
  }
  action->sources[action->n_sources++] = (int) placer->layout->places->len;
  g_array_append_vals (placer->layout->places, chunks, step->count);
  return TRUE;
}

/* Whether the step may write its chunk number @position there. */
static gboolean
is_free (const Placer *placer, int number, int position)
{
  const Cell *cell = cell_at (placer->rank, number);

  return cell->sent_until < placer->step->round && cell->input_until <= placer->turn &&
         (cell->read_turn != placer->turn || cell->read_position == position);
}

static int
take_slot (Placer *placer, int position)
{
  Rank *rank = placer->rank;

  if (rank->free_slots.length > 0 &&
      is_free (placer, GPOINTER_TO_INT (g_queue_peek_head (&rank->free_slots)), position))
    return GPOINTER_TO_INT (g_queue_pop_head (&rank->free_slots));
  g_array_set_size (rank->cells, rank->cells->len + 1);
  placer->layout->n_slots =
      MAX (placer->layout->n_slots, (int) rank->cells->len - placer->first_slot);
  return (int) rank->cells->len - 1;
}

static void
release (Placer *placer, int cell)
{
  if (cell >= placer->first_slot)
    g_queue_push_tail (&placer->rank->free_slots, GINT_TO_POINTER (cell));
}

/* Returns: the cell for the step's target chunk number @position, which gets @value. */
static int
store (Placer *placer, int position, MscclPlace value, gboolean copying)
{
  const int rank = placer->step->rank;
  const int number = file_chunk (placer, rank, placer->step->target) + position;
  const int result = number - file_chunk (placer, rank, (MscclOperand){ TUTTI_OUTPUT, 0 });
  MscclPlace *chunk = &placer->rank->chunks[number];
  int cell = MSCCL_NONE;

  if (result >= 0 && result < placer->program->n_chunks[TUTTI_OUTPUT]) {
    const MscclPlace own = staging (placer, rank, TUTTI_OUTPUT, result);
    if (own.part == value.part &&
        (is_free (placer, own.cell, position) || (copying && own.cell == value.cell)))
      cell = own.cell;
  }
  if (cell == MSCCL_NONE)
    cell = chunk->cell >= placer->first_slot && is_free (placer, chunk->cell, position)
               ? chunk->cell
               : take_slot (placer, position);
  if (cell != chunk->cell)
    release (placer, chunk->cell);
  *chunk = (MscclPlace){ cell, value.part };
  return cell;
}

/* Leaves out the chunks that a copy finds in place already. */
static void
add_action (Placer *placer, int rank, MscclAction action)
{
  if (action.kind == TUTTI_OP_COPY) {
    MscclPlace *targets = place_at (placer, action.target);
    MscclPlace *sources = place_at (placer, action.sources[0]);
    const int count = action.count;

    action.count = 0;
    for (int i = 0; i < count; i++)
      if (targets[i].cell != sources[i].cell) {
        targets[action.count] = targets[i];
        sources[action.count++] = sources[i];
      }
  }
  g_array_append_val (placer->layout->actions[rank], action);
}

/* @action has its sources. */
static gboolean
compute (Placer *placer, MscclAction *action, GError **error)
{
  const MscclStep *step = placer->step;
  const gboolean receives = (step->effects & MSCCL_RECEIVES) != 0;
  const int last =
      receives ? placer->messages[step->sender] : action->sources[action->n_sources - 1];
  const int first = action->n_sources > 0 ? action->sources[0] : last;

  if (receives)
    action->kind = action->n_sources > 0 ? TUTTI_OP_RECV_REDUCE : TUTTI_OP_RECV;
  else
    action->kind = action->n_sources > 1 ? TUTTI_OP_REDUCE : TUTTI_OP_COPY;
  action->target = (int) placer->layout->places->len;
  for (int i = 0; i < step->count; i++) {
    MscclPlace value = *place_at (placer, first + i);
    if (value.part != place_at (placer, last + i)->part)
      return tutti_msccl_blame (placer->program, step, error,
                                "reduces chunk %d with chunk %d, which do not belong together",
                                value.part, place_at (placer, last + i)->part);
    value.cell = step->effects & MSCCL_WRITES
                     ? store (placer, i, value, action->kind == TUTTI_OP_COPY)
                     : take_slot (placer, i);
    g_array_append_val (placer->layout->places, value);
  }
  add_action (placer, step->rank, *action);
  return TRUE;
}

static void
add_send (Placer *placer, int message)
{
  const MscclStep *step = placer->step;
  const int round = tutti_msccl_step (placer->program, step->receiver)->round;

  for (int i = 0; i < step->count; i++) {
    const int number = place_at (placer, message + i)->cell;
    Cell *cell = cell_at (placer->rank, number);
    cell->sent_until = MAX (cell->sent_until, round);
    if (step->effects & MSCCL_RECEIVES && !(step->effects & MSCCL_WRITES))
      release (placer, number);
  }
  placer->messages[step - tutti_msccl_step (placer->program, 0)] = message;
  add_action (placer, step->rank,
              (MscclAction){ TUTTI_OP_SEND, step, step->count, MSCCL_NONE, 1, { message } });
}

static gboolean
place_step (Placer *placer, const MscclStep *step, GError **error)
{
  const gboolean computes = (step->effects & (MSCCL_RECEIVES | MSCCL_WRITES)) != 0;
  MscclAction action = { .step = step, .count = step->count };

  placer->turn++;
  placer->step = step;
  placer->rank = &placer->ranks[step->rank];
  if ((step->effects & MSCCL_READS_TARGET &&
       !read_operand (placer, step->target, &action, error)) ||
      (step->effects & MSCCL_READS_SOURCE &&
       !read_operand (placer, step->source, &action, error)) ||
      (computes && !compute (placer, &action, error)))
    return FALSE;
  if (step->effects & MSCCL_SENDS)
    add_send (placer, computes ? action.target : action.sources[0]);
  return TRUE;
}

static gboolean
copy_results_out (Placer *placer, int rank, GError **error)
{
  const MscclProgram *program = placer->program;
  const int count = program->n_chunks[TUTTI_OUTPUT], first = (int) placer->layout->places->len;
  const MscclPlace *results =
      &placer->ranks[rank].chunks[file_chunk (placer, rank, (MscclOperand){ TUTTI_OUTPUT, 0 })];

  for (int i = 0; i < count; i++) {
    const MscclPlace own = staging (placer, rank, TUTTI_OUTPUT, i);
    if (results[i].cell == MSCCL_NONE || results[i].part != own.part)
      return tutti_fail (error, TUTTI_ERROR_FAULTY, "%s: rank %d: chunk %d of the output %s",
                         program->path, rank, i,
                         results[i].cell == MSCCL_NONE ? "is written by no step"
                                                       : "ends with the data of another chunk");
    g_array_append_val (placer->layout->places, own);
  }
  g_array_append_vals (placer->layout->places, results, count);
  add_action (placer, rank,
              (MscclAction){ TUTTI_OP_COPY, NULL, count, first, 1, { first + count } });
  return TRUE;
}

static gboolean
place_all (Placer *placer, GError **error)
{
  const MscclProgram *program = placer->program;
  const int n_steps = (int) program->order->len;

  for (int i = 0; i < n_steps && !placer->file_in_place; i++) {
    const MscclStep *step = tutti_msccl_step_at_turn (program, i);
    if (step->effects & MSCCL_READS_SOURCE)
      note_input_reads (placer, step, step->source, i + 1);
    if (step->effects & MSCCL_READS_TARGET)
      note_input_reads (placer, step, step->target, i + 1);
  }
  for (int i = 0; i < n_steps; i++)
    if (!place_step (placer, tutti_msccl_step_at_turn (program, i), error))
      return FALSE;
  for (int rank = 0; rank < program->n_ranks; rank++)
    if (!copy_results_out (placer, rank, error))
      return FALSE;
  return TRUE;
}

gboolean
tutti_msccl_place (const MscclProgram *program, gboolean in_place, MscclLayout *layout,
                   GError **error)
{
  g_autoptr (GArray) states = g_array_new (FALSE, TRUE, sizeof (Rank));
  Rank *ranks = (Rank *) g_array_set_size (states, program->n_ranks)->data;
  g_autofree int *messages = g_new (int, program->steps->len);
  Placer placer = { .program = program,
                    .layout = layout,
                    .call_in_place = in_place,
                    .file_in_place = in_place ? program->in_place : !program->out_of_place,
                    .first_slot = program->n_chunks[TUTTI_INPUT] + program->n_chunks[TUTTI_OUTPUT],
                    .ranks = ranks,
                    .messages = messages };

  *layout = (MscclLayout){ .n_ranks = program->n_ranks,
                           .actions = g_new (GArray *, program->n_ranks),
                           .places = g_array_new (FALSE, FALSE, sizeof (MscclPlace)) };
  for (int rank = 0; rank < program->n_ranks; rank++)
    init_rank (&placer, rank);

  const gboolean placed = place_all (&placer, error);
  for (int rank = 0; rank < program->n_ranks; rank++) {
    g_free (ranks[rank].chunks);
    g_array_unref (ranks[rank].cells);
    g_queue_clear (&ranks[rank].free_slots);
  }
  return placed;
}
