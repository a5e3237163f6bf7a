/* What the files behind hccl/hccl.h share. They check HCCL's arguments, read its settings, and
 * translate both for exec/runtime. */
#pragma once

#include "exec/api/acl/acl.h"
#include "exec/runtime/group.h"
#include "hccl/hccl.h"

#define TUTTI_WORLD_NAME "hccl_world_group"

/* result.c */
HcclResult tutti_result_of (const GError *error);
/* Reports @error, and frees it. Returns: its code. */
HcclResult tutti_report (GError *error);

/* Calls a function of the run time, whose last argument is a GError, and is the result's code. */
#define TUTTI_RESULT(function, ...)                                                                \
  G_GNUC_EXTENSION ({                                                                              \
    GError *error_ = NULL;                                                                         \
    G_LIKELY (function (__VA_ARGS__, &error_)) ? HCCL_SUCCESS : tutti_report (error_);             \
  })

/* @call names the public function, for the message. */
static inline HcclResult
tutti_hccl_comm (const char *call, HcclComm handle, TuttiCommunicator **comm)
{
  if (G_LIKELY ((*comm = tutti_handle_check (handle, &tutti_communicator_kind)) != NULL))
    return HCCL_SUCCESS;
  if (handle == NULL)
    return tutti_reject (HCCL_E_PTR, "%s: comm is NULL", call);
  return tutti_reject (HCCL_E_PARA, "%s: " TUTTI_NO_COMMUNICATOR, call);
}

#define TUTTI_REQUIRE_COMM(handle) TUTTI_FIND (TuttiCommunicator, tutti_hccl_comm, handle)

/* config.c. @config may be NULL. */
gboolean tutti_hccl_config_read (TuttiCommConfig *settings, const HcclCommConfig *config,
                                 GError **error);
/* Gives the level of HCCL_DETERMINISTIC, or TUTTI_NO_LEVEL. */
gboolean tutti_hccl_forced_level (int *level, GError **error);
/* Returns: (transfer full): the ports, as int, that the variables offer to a bootstrap server; none
 * if they leave that open. */
GArray *tutti_hccl_ports (GError **error);

/* algo-setting.c. Fills in a setting for each operator. */
gboolean tutti_algo_setting_parse (const char *text, TuttiAlgoSetting *algos, GError **error);

/* gpu-memory.c. Refuses buffers in a GPU's memory. */
HcclResult tutti_hccl_check_memory (const char *call, const void *input, const void *output);

/* init.c */
HcclResult tutti_hccl_root_info (HcclRootInfo *info, TuttiRootKind kind);

/* table.c. Starts from a @bootstrap of zeros. */
HcclResult tutti_bootstrap_by_table (TuttiBootstrap *bootstrap, const char *path, uint32_t rank,
                                     const TuttiDevice *device);

/* ranges.c and windows.c, under the lock, for a communicator that is going. */
void tutti_ranges_forget (TuttiCommunicator *comm);
void tutti_windows_forget (TuttiCommunicator *comm);
