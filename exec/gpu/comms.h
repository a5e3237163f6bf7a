/* The communicators of one list of GPUs. */
#pragma once

#include "exec/gpu/loader.h"

struct TuttiGpuComms {
  int n_devices;
  int *devices;
  TuttiNcclComm *comms;
  gboolean is_ready;
};
