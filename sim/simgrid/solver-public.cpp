/* The way into SimGrid that needs only its installed headers: endless transfers between two hosts,
 * over whatever links the caller names. A process has one engine, which is never destroyed. */
#include "sim/simgrid/solver-private.h"

#include <array>
#include <csignal>
#include <mutex>
#include <simgrid/kernel/resource/Model.hpp>
#include <simgrid/kernel/routing/NetZoneImpl.hpp>
#include <simgrid/s4u/Comm.hpp>
#include <simgrid/s4u/Engine.hpp>
#include <simgrid/s4u/Host.hpp>
#include <stdexcept>
#include <unordered_map>
#include <xbt/log.h>

#if SIMGRID_VERSION < 33400
#define TIMING_PRECISION "surf/precision"
#else
#define TIMING_PRECISION "precision/timing"
#endif

namespace s4u = simgrid::s4u;
namespace resource = simgrid::kernel::resource;
namespace routing = simgrid::kernel::routing;

namespace
{

constexpr uint64_t ENDLESS_BYTES = uint64_t{ 1 } << 60;

/* Puts back the handlers that a new engine replaces. */
class HostHandlers
{
  static constexpr std::array<int, 3> signals{ SIGINT, SIGSEGV, SIGBUS };
  std::array<struct sigaction, signals.size ()> actions{};
  stack_t stack{};
  std::terminate_handler terminate = std::get_terminate ();

public:
  HostHandlers ()
  {
    for (size_t i = 0; i < signals.size (); i++)
      sigaction (signals[i], nullptr, &actions[i]);
    sigaltstack (nullptr, &stack);
  }

  ~HostHandlers ()
  {
    for (size_t i = 0; i < signals.size (); i++)
      sigaction (signals[i], &actions[i], nullptr);
    sigaltstack (&stack, nullptr);
    std::set_terminate (terminate);
  }
};

struct Zone final : routing::NetZoneImpl {
  std::vector<resource::StandardLinkImpl *> next_route;

  explicit Zone (const std::string &name) : NetZoneImpl (name)
  {
  }

  void
  get_local_route (const routing::NetPoint * /* from */, const routing::NetPoint * /* to */,
                   routing::Route *route, double * /* latency */) override
  {
    route->link_list_ = next_route;
  }
};

#if SIMGRID_VERSION_MAJOR >= 4

/* The engine makes the root zone, and the models with it, which other zones inherit. */
Zone *
make_host_zone (s4u::Engine *engine)
{
  routing::NetZoneImpl *root = engine->get_netzone_root ()->get_impl ();
  auto *zone = new Zone ("hosts");
  zone->set_parent (root);
  return zone;
}

s4u::Host *
make_host (Zone *zone, const std::string &name)
{
  return zone->get_iface ()->add_host (name, 1.0);
}

s4u::Link *
make_link (Zone *zone, const std::string &name, double bandwidth)
{
  return zone->get_iface ()->add_link (name, bandwidth);
}

#else

/* The first zone becomes the root, and makes the models. */
Zone *
make_host_zone (s4u::Engine * /* engine */)
{
  return new Zone ("hosts");
}

s4u::Host *
make_host (Zone *zone, const std::string &name)
{
  return zone->get_iface ()->create_host (name, 1.0);
}

s4u::Link *
make_link (Zone *zone, const std::string &name, double bandwidth)
{
  return zone->get_iface ()->create_link (name, bandwidth);
}

#endif

struct Platform {
  s4u::Engine *engine;
  Zone *host_zone;
  Zone *link_zone; /* apart from the root, which takes no more links once the engine has run */
  s4u::Host *from, *to;
  resource::Model *model = nullptr;
  std::vector<s4u::Link *> links;

  Platform ()
  {
    if (s4u::Engine::has_instance ())
      throw std::runtime_error ("this program already has a SimGrid engine of its own");

    const HostHandlers handlers;
    xbt_log_control_set ("root.thres:critical");
    engine = new s4u::Engine ("tutti");
    for (const char *option : { "network/model:CM02", "network/crosstraffic:0",
                                TIMING_PRECISION ":1e-15", "debug/clean-atexit:0" })
      s4u::Engine::set_config (option);
    host_zone = make_host_zone (engine);
    from = make_host (host_zone, "from");
    to = make_host (host_zone, "to");
    engine->get_netzone_root ()->seal ();
    link_zone = new Zone ("links");
    link_zone->set_network_model (host_zone->get_network_model ());
    for (resource::Model *candidate : engine->get_all_models ())
      if (candidate->get_name () == "Network_CM02")
        model = candidate;
    if (model == nullptr)
      throw std::runtime_error ("the model Network_CM02 is missing");
  }
};

std::mutex platform_mutex;

Platform &
the_platform ()
{
  static auto *platform = new Platform;
  return *platform;
}

class PublicPath final : public tutti::Path
{
  struct Flow {
    s4u::CommPtr transfer;
    void *tag;
  };

  std::lock_guard<std::mutex> lock{ platform_mutex };
  Platform &platform = the_platform ();
  size_t n_links_used = 0;
  std::unordered_map<const resource::Action *, Flow> flows;
  std::vector<s4u::CommPtr> cancelled; /* must live until the engine has collected them */

  void
  collect_and_solve ()
  {
    if (!cancelled.empty ())
      platform.engine->run_until (0);
    cancelled.clear ();
    platform.model->next_occurring_event (0);
  }

public:
  ~PublicPath () override
  {
    try {
      while (!platform.model->get_started_action_set ()->empty ())
        remove_flow (&platform.model->get_started_action_set ()->front ());
      collect_and_solve ();
    } catch (const std::exception &exception) {
      g_warning ("SimGrid: %s", exception.what ());
    }
  }

  void *
  add_link (double bandwidth) override
  {
    if (n_links_used == platform.links.size ())
      platform.links.push_back (
          make_link (platform.link_zone, std::to_string (n_links_used), bandwidth)->seal ());
    return platform.links[n_links_used++]->set_bandwidth (bandwidth)->get_impl ();
  }

  void *
  add_flow (void *const *links, int n_links, int weight, void *tag) override
  {
    platform.host_zone->next_route.clear ();
    for (int i = 0; i < n_links; i++)
      platform.host_zone->next_route.push_back (
          static_cast<resource::StandardLinkImpl *> (links[i]));

    const Flow flow{ s4u::Comm::sendto_async (platform.from, platform.to, ENDLESS_BYTES), tag };
    resource::Action *action = &platform.model->get_started_action_set ()->back ();
    if (weight > 1)
      action->set_sharing_penalty (1.0 / weight);
    flows.emplace (action, flow);
    return action;
  }

  void
  remove_flow (void *flow) override
  {
    const auto *action = static_cast<resource::Action *> (flow);
    cancelled.push_back (flows.at (action).transfer);
    flows.erase (action);
    cancelled.back ()->cancel ();
  }

  /* Solving puts each affected flow on the heap of finishing times, which is otherwise empty. */
  void
  solve (TuttiRateFunc report) override
  {
    collect_and_solve ();
    while (!platform.model->get_action_heap ().empty ()) {
      const resource::Action *action = platform.model->get_action_heap ().pop ();
      report (flows.at (action).tag, action->get_rate ());
    }
  }
};

} // namespace

std::unique_ptr<tutti::Path>
tutti::open_public_path ()
{
  return std::make_unique<PublicPath> ();
}
