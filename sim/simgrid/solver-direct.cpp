/* The fast way into SimGrid: its linear max-min system, without an engine, hosts or routes. The
 * library exports that class but installs no header for it, so this file is tied to one version. */
#include "sim/simgrid/solver-private.h"

#if TUTTI_HAS_DIRECT_PATH

#include <simgrid/kernel/resource/Model.hpp>
#include <string_view>

namespace lmm = simgrid::kernel::lmm;
namespace resource = simgrid::kernel::resource;

class simgrid::kernel::lmm::System
{
public:
  static System *build (std::string_view solver, bool selective_update);
  Constraint *constraint_new (resource::Resource *owner, double bound);
  Variable *variable_new (resource::Action *owner, double penalty, double bound, size_t n_links);
  void expand (Constraint *constraint, Variable *variable, double weight, bool force_creation);
  void solve ();
};

namespace
{

struct Flow final : resource::Action {
  void *tag;

  Flow (resource::Model *model, void *flow_tag) : Action (model, 1, false), tag (flow_tag)
  {
  }

  void
  update_remains_lazy (double /* now */) override
  {
  }
};

class DirectPath final : public tutti::Path
{
  resource::Model model{ "tutti" };
  lmm::System *system = lmm::System::build ("maxmin", true);

public:
  DirectPath ()
  {
    model.set_maxmin_system (system);
  }

  ~DirectPath () override
  {
    model.get_started_action_set ()->clear_and_dispose (std::default_delete<resource::Action> ());
  }

  void *
  add_link (double bandwidth) override
  {
    return system->constraint_new (nullptr, bandwidth);
  }

  void *
  add_flow (void *const *links, int n_links, int weight, void *tag) override
  {
    auto *flow = new Flow (&model, tag);
    flow->set_variable (system->variable_new (flow, 1.0 / weight, -1, n_links));
    for (int i = 0; i < n_links; i++)
      system->expand (static_cast<lmm::Constraint *> (links[i]), flow->get_variable (), 1, false);
    return flow;
  }

  void
  remove_flow (void *flow) override
  {
    delete static_cast<Flow *> (flow);
  }

  void
  solve (TuttiRateFunc report) override
  {
    system->solve ();
    model.get_modified_set ()->clear_and_dispose ([report] (resource::Action *action) {
      report (static_cast<Flow *> (action)->tag, action->get_rate ());
    });
  }
};

} // namespace

std::unique_ptr<tutti::Path>
tutti::open_direct_path ()
{
  return std::make_unique<DirectPath> ();
}

#endif
