/* What a schedule needs of its builder. */
#pragma once

#include "algos/schedule/builder.h"
#include "base/core/arena.h"
#include "base/core/list.h"

typedef struct {
  TuttiLoop loop;
  TuttiOpId first_id;
  TUTTI_LIST (TuttiOp) ops;
  TuttiArena arena;
} TuttiStoredLoop;

/* Borrows both. */
TuttiBuilder *tutti_builder_new (const TuttiCall *call, const TuttiWriter *writer);
void tutti_builder_free (TuttiBuilder *builder);

/* Writes the next loop over what @stored held. Operations before @first_open are complete by the
 * time that it starts. */
gboolean tutti_builder_write (TuttiBuilder *builder, uint64_t index, TuttiOpId first_open,
                              TuttiStoredLoop *stored, GError **error);
