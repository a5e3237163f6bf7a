#include "algos/schedule/builder-private.h"

#include "base/core/arith.h"

struct TuttiSchedule {
  TuttiCall call;
  TuttiWriter writer;
  TuttiBuilder *builder; /* only while loops remain to be written */
  GPtrArray *loops;      /* the newest ones written */
  uint64_t n_written, max_kept_ops;
  gboolean faulty; /* the newest loop is half written; the others may still be in use */
};

static void
free_loop (gpointer data)
{
  TuttiStoredLoop *stored = data;

  tutti_arena_clear (&stored->arena);
  g_free (stored->ops.items);
  g_free (stored);
}

TuttiSchedule *
tutti_schedule_new (const TuttiCall *call, const TuttiWriter *writer)
{
  TuttiSchedule *schedule = g_new (TuttiSchedule, 1);

  *schedule =
      (TuttiSchedule){ *call, *writer, .loops = g_ptr_array_new_with_free_func (free_loop) };
  schedule->call.sends = g_memdup2 (call->sends, call->n_sends * sizeof (TuttiBlock));
  schedule->call.recvs = g_memdup2 (call->recvs, call->n_recvs * sizeof (TuttiBlock));
  return schedule;
}

void
tutti_schedule_free (TuttiSchedule *schedule)
{
  if (schedule == NULL)
    return;
  g_clear_pointer (&schedule->builder, tutti_builder_free);
  if (schedule->writer.free_state != NULL)
    schedule->writer.free_state (schedule->writer.state);
  g_ptr_array_unref (schedule->loops);
  g_free ((gpointer) schedule->call.sends);
  g_free ((gpointer) schedule->call.recvs);
  g_free (schedule);
}

const TuttiCall *
tutti_schedule_call (const TuttiSchedule *schedule)
{
  return &schedule->call;
}

const TuttiWriter *
tutti_schedule_writer (const TuttiSchedule *schedule)
{
  return &schedule->writer;
}

void
tutti_schedule_keep (TuttiSchedule *schedule, uint64_t max_ops)
{
  schedule->max_kept_ops = max_ops;
}

uint64_t
tutti_schedule_hash_seed (const TuttiSchedule *schedule)
{
  const TuttiCall *call = &schedule->call;
  const uint64_t redop = tutti_operator_reduces (call->op) ? call->redop : 0;

  return tutti_mix (tutti_mix (call->rank, schedule->writer.window), redop << 8 | call->dtype);
}

static uint64_t
first_stored (const TuttiSchedule *schedule)
{
  return schedule->n_written - schedule->loops->len;
}

static TuttiStoredLoop *
stored_loop (const TuttiSchedule *schedule, uint64_t index)
{
  return schedule->loops->pdata[index - first_stored (schedule)];
}

/* Reuses the storage of a loop that has left the window, unless all loops are being kept. */
static TuttiStoredLoop *
free_storage (TuttiSchedule *schedule)
{
  GPtrArray *loops = schedule->loops;
  const guint window = schedule->writer.window;

  if (loops->len < window || tutti_builder_mark (schedule->builder) <= schedule->max_kept_ops)
    return g_new0 (TuttiStoredLoop, 1);
  g_ptr_array_remove_range (loops, 0, loops->len - window);
  return g_ptr_array_steal_index (loops, 0);
}

static gboolean
write_next (TuttiSchedule *schedule, GError **error)
{
  const uint64_t index = schedule->n_written;
  const uint64_t n_open = MIN (index, (uint64_t) schedule->writer.window - 1);

  if (schedule->builder == NULL)
    schedule->builder = tutti_builder_new (&schedule->call, &schedule->writer);

  const TuttiOpId first_open = n_open > 0 ? stored_loop (schedule, index - n_open)->first_id
                                          : tutti_builder_mark (schedule->builder);
  TuttiStoredLoop *stored = free_storage (schedule);
  g_ptr_array_add (schedule->loops, stored);
  schedule->n_written++;
  if (!tutti_builder_write (schedule->builder, index, first_open, stored, error)) {
    schedule->faulty = TRUE;
    return FALSE;
  }
  if (schedule->n_written == schedule->writer.n_loops)
    g_clear_pointer (&schedule->builder, tutti_builder_free);
  return TRUE;
}

static void
restart (TuttiSchedule *schedule)
{
  g_clear_pointer (&schedule->builder, tutti_builder_free);
  g_ptr_array_set_size (schedule->loops, 0);
  schedule->n_written = 0;
  schedule->faulty = FALSE;
}

const TuttiLoop *
tutti_schedule_loop (TuttiSchedule *schedule, uint64_t index, GError **error)
{
  if (index < first_stored (schedule) || schedule->faulty)
    restart (schedule);
  while (index >= schedule->n_written)
    if (!write_next (schedule, error))
      return NULL;
  return &stored_loop (schedule, index)->loop;
}

gboolean
tutti_schedule_hash (TuttiSchedule *schedule, uint64_t *hash, GError **error)
{
  *hash = tutti_schedule_hash_seed (schedule);
  for (uint64_t index = 0; index < schedule->writer.n_loops; index++) {
    const TuttiLoop *loop = index > 0 && schedule->writer.hashes_one_loop
                                ? &(const TuttiLoop){ 0 }
                                : tutti_schedule_loop (schedule, index, error);
    if (loop == NULL)
      return FALSE;
    *hash = tutti_mix (*hash, loop->hash);
  }
  return TRUE;
}
