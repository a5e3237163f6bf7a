/* Keeps exceptions from reaching C. */
#include "sim/simgrid/solver-private.h"

#include <exception>

struct TuttiSolver {
  TuttiSolverKind kind;
  std::unique_ptr<tutti::Path> path; /* opened on first use, which many simulations never make */
  char *failure;
};

static std::unique_ptr<tutti::Path>
open_path ([[maybe_unused]] TuttiSolverKind kind)
{
#if TUTTI_HAS_DIRECT_PATH
  if (kind == TUTTI_SOLVER_FASTEST)
    return tutti::open_direct_path ();
#endif
  return tutti::open_public_path ();
}

template <typename Step>
static void
attempt (TuttiSolver *solver, Step step)
{
  if (solver->failure != nullptr)
    return;
  try {
    if (!solver->path)
      solver->path = open_path (solver->kind);
    step (*solver->path);
  } catch (const std::exception &exception) {
    solver->failure = g_strdup (exception.what ());
  }
}

gboolean
tutti_solver_has_direct_path (void)
{
  return TUTTI_HAS_DIRECT_PATH;
}

TuttiSolver *
tutti_solver_new (TuttiSolverKind kind)
{
  return new (g_new (TuttiSolver, 1)) TuttiSolver{ kind, nullptr, nullptr };
}

void
tutti_solver_free (TuttiSolver *solver)
{
  g_free (solver->failure);
  solver->~TuttiSolver ();
  g_free (solver);
}

void *
tutti_solver_add_link (TuttiSolver *solver, double bandwidth)
{
  void *link = nullptr;
  attempt (solver, [&] (tutti::Path &path) { link = path.add_link (bandwidth); });
  return link;
}

void *
tutti_solver_add_flow (TuttiSolver *solver, void *const *links, int n_links, int weight, void *tag)
{
  void *flow = nullptr;
  attempt (solver, [&] (tutti::Path &path) { flow = path.add_flow (links, n_links, weight, tag); });
  return flow;
}

void
tutti_solver_remove_flow (TuttiSolver *solver, void *flow)
{
  attempt (solver, [&] (tutti::Path &path) { path.remove_flow (flow); });
}

const char *
tutti_solver_solve (TuttiSolver *solver, TuttiRateFunc report)
{
  if (solver->path)
    attempt (solver, [&] (tutti::Path &path) { path.solve (report); });
  return solver->failure;
}
