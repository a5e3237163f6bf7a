/* The platform is one star zone. SimGrid has one route for each pair of hosts, and two devices may
 * have many. So each way has a host of its own, whose links lead to a common end. */
#include "sim/reference/engine.h"

#include <cmath>
#include <simgrid/kernel/resource/Model.hpp>
#include <simgrid/s4u.hpp>
#include <simgrid/version.h>

#if __has_include(<simgrid/simcall.hpp>)
#include <simgrid/simcall.hpp>
#else
#include <simgrid/simix.hpp>
#endif

namespace s4u = simgrid::s4u;

#if SIMGRID_VERSION < 33400
#define TIMING_PRECISION "surf/precision"
#else
#define TIMING_PRECISION "precision/timing"
#endif

#if SIMGRID_VERSION_MAJOR < 4
#define add_host create_host
#define add_link create_link
#endif

namespace
{

constexpr double FLOPS = 1e12, NO_LIMIT = 1e18;

/* SimGrid moves whole bytes, and a share of a message need not be whole. Its own models depend on
 * sizes and rates, and so keep the real unit. */
constexpr double FLUID_UNITS_PER_BYTE = 1024;

s4u::Engine *engine;
s4u::NetZone *zone;
s4u::Host *common_end;
double units_per_byte = 1;
uint64_t n_transfers_ended;

std::string
new_name ()
{
  static uint64_t n_names;
  return std::to_string (n_names++);
}

void
choose_model (TuttiNetworkModel model)
{
  const bool is_plain = model == TUTTI_MODEL_FLUID || model == TUTTI_MODEL_RAW;

  /* That is how SimGrid defines `raw`, which 3.32 does not know by name. */
  s4u::Engine::set_config (std::string ("network/model:") +
                           (is_plain ? "CM02" : tutti_network_model_names[model]));
  if (is_plain) {
    s4u::Engine::set_config ("network/crosstraffic:0");
    s4u::Engine::set_config ("network/TCP-gamma:0");
  }
  /* The lazy update can overlook links of transfers whose latencies end together. */
  if (model == TUTTI_MODEL_FLUID)
    units_per_byte = FLUID_UNITS_PER_BYTE;
  else
    s4u::Engine::set_config ("network/optim:Full");
}

/* One of the two is null. */
void
add_route (s4u::Host *from, s4u::Host *to, const GPtrArray *links, const s4u::Link *first)
{
  std::vector<s4u::LinkInRoute> route;

  if (first != nullptr)
    route.emplace_back (first);
  for (guint i = 0; i < links->len; i++)
    route.emplace_back (static_cast<s4u::Link *> (links->pdata[i]));
#if SIMGRID_VERSION_MAJOR >= 4
  zone->add_route (from, to, route, false);
#else
  zone->add_route (from != nullptr ? from->get_netpoint () : nullptr,
                   to != nullptr ? to->get_netpoint () : nullptr, nullptr, nullptr, route, false);
#endif
}

/* A transfer has no weight in SimGrid's interface, but its action in the model has. No other actor
 * runs during a simcall, so that action is the newest. */
s4u::CommPtr
start_weighted (s4u::Host *way, uint64_t units, int weight)
{
  return simgrid::kernel::actor::simcall_answered ([=] {
    s4u::CommPtr transfer = s4u::Comm::sendto_async (way, common_end, units);
    for (simgrid::kernel::resource::Model *model : engine->get_all_models ())
      if (model->get_name () == "Network_CM02")
        model->get_started_action_set ()->back ().set_sharing_penalty (1.0 / weight);
    return transfer;
  });
}

} // namespace

gboolean
tutti_simgrid_open (TuttiNetworkModel model)
{
  if (s4u::Engine::has_instance ())
    return FALSE;
  xbt_log_control_set ("root.thres:critical");
  engine = new s4u::Engine ("tutti");
  /* The kernel allows a process too few mappings for a guard page under every actor's stack. */
  for (const char *option :
       { TIMING_PRECISION ":1e-15", "contexts/guard-size:0", "debug/clean-atexit:0" })
    s4u::Engine::set_config (option);
  choose_model (model);
#if SIMGRID_VERSION_MAJOR >= 4
  zone = engine->get_netzone_root ()->add_netzone_star ("cluster");
#else
  zone = s4u::create_star_zone ("cluster");
#endif
  common_end = tutti_simgrid_add_host (1);
  return TRUE;
}

sg_host_t
tutti_simgrid_add_host (double speed)
{
  return zone->add_host (new_name (), speed * FLOPS)->seal ();
}

sg_link_t
tutti_simgrid_add_link (double bandwidth)
{
  return zone->add_link (new_name (), bandwidth * units_per_byte)->seal ();
}

sg_host_t
tutti_simgrid_add_way (const GPtrArray *forth, const GPtrArray *back, double latency)
{
  s4u::Host *start = tutti_simgrid_add_host (1);
  s4u::Link *delay = zone->add_link (new_name (), NO_LIMIT * units_per_byte);

  delay->set_latency (latency)->set_sharing_policy (s4u::Link::SharingPolicy::FATPIPE)->seal ();
  add_route (start, nullptr, forth, delay);
  add_route (nullptr, start, back, nullptr);
  return start;
}

void
tutti_simgrid_spawn (sg_host_t host, unsigned stack_kibibytes, void (*code) (void *data),
                     void *data)
{
  s4u::Actor::init ("tutti", host)->set_stacksize (stack_kibibytes)->start ([=] { code (data); });
}

void
tutti_simgrid_run (void)
{
  zone->seal ();
  engine->run ();
}

void
tutti_simgrid_stop_others (void)
{
  s4u::Actor::kill_all ();
}

/* An actor needs one of SimGrid's scheduling rounds for each transfer that it waits for. */
void
tutti_simgrid_settle (void)
{
  uint64_t seen;

  do {
    seen = n_transfers_ended;
    s4u::this_actor::yield ();
    s4u::this_actor::yield ();
  } while (seen != n_transfers_ended);
}

void
tutti_simgrid_sleep (double seconds)
{
  s4u::this_actor::sleep_for (seconds);
}

/* A transfer of nothing would never end. */
void
tutti_simgrid_carry (const sg_host_t *ways, int n_ways, int weight, double bytes)
{
  const auto units = static_cast<uint64_t> (std::max (std::round (bytes * units_per_byte), 1.0));
  std::vector<s4u::CommPtr> transfers (n_ways);

  for (int i = 0; i < n_ways; i++)
    transfers[i] = weight > 1 ? start_weighted (ways[i], units, weight)
                              : s4u::Comm::sendto_async (ways[i], common_end, units);
  for (const s4u::CommPtr &transfer : transfers) {
    transfer->wait ();
    n_transfers_ended++;
  }
}

void
tutti_simgrid_work (sg_host_t host, double seconds)
{
  s4u::this_actor::exec_init (seconds * FLOPS)->set_host (host)->wait ();
}
