/* What lowered calls need on one GPU: scratch, kernels, and events that give the scratch to one
 * call at a time. */
#pragma once

#include "algos/call/call.h"
#include "exec/gpu/rounds/table.h"

typedef struct TuttiWorkspace TuttiWorkspace;

TuttiWorkspace *tutti_workspace_new (int device, uint64_t scratch_bytes, GError **error);

/* Frees nothing on the GPU if queued work has not ended after @timeout seconds. */
void tutti_workspace_free (TuttiWorkspace *workspace, double timeout);

/* Fills in the scratch and the spill buffer. */
void tutti_workspace_get_buffers (const TuttiWorkspace *workspace, char **buffers);

/* What is queued on @stream between these two runs after all earlier such work, on any stream. */
gboolean tutti_workspace_acquire (TuttiWorkspace *workspace, void *stream, GError **error);
gboolean tutti_workspace_release (TuttiWorkspace *workspace, void *stream, GError **error);

gboolean tutti_workspace_launch (TuttiWorkspace *workspace, TuttiDtype dtype, unsigned n_blocks,
                                 const TuttiKernelArguments *arguments,
                                 const TuttiKernelWord *table, void *stream, GError **error);
