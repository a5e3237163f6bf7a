/* What the two ways into SimGrid have in common. Their methods may throw. */
#pragma once

#include "sim/simgrid/solver.h"

#include <memory>
#include <xbt/base.h> /* which the next one forgets to include */

#include <simgrid/version.h>

#define TUTTI_HAS_DIRECT_PATH (SIMGRID_VERSION_MAJOR == 3 && SIMGRID_VERSION_MINOR == 32)

namespace tutti
{

class Path
{
public:
  virtual ~Path () = default;
  virtual void *add_link (double bandwidth) = 0;
  virtual void *add_flow (void *const *links, int n_links, int weight, void *tag) = 0;
  virtual void remove_flow (void *flow) = 0;
  virtual void solve (TuttiRateFunc report) = 0;
};

std::unique_ptr<Path> open_public_path ();
std::unique_ptr<Path> open_direct_path ();

} // namespace tutti
