/* SimGrid's max-min solver, for C. It gives flows their rates; how far they have come is the
 * caller's affair. SimGrid's own clock stays at zero, because it cannot be set back, and a later
 * start would change the last bits of a result. */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

typedef enum {
  TUTTI_SOLVER_FASTEST, /* calls the solver directly, if this version of SimGrid is known */
  TUTTI_SOLVER_PUBLIC,  /* keeps to SimGrid's installed headers; one is open at a time */
} TuttiSolverKind;

typedef struct TuttiSolver TuttiSolver;
typedef void (*TuttiRateFunc) (void *tag, double rate);

/* Whether the two kinds differ in this build. */
gboolean tutti_solver_has_direct_path (void);

TuttiSolver *tutti_solver_new (TuttiSolverKind kind);
void tutti_solver_free (TuttiSolver *solver);

/* These return handles. After a failure they do nothing, and tutti_solver_solve() reports it. A
 * flow gets the rate of @weight equal ones together. */
void *tutti_solver_add_link (TuttiSolver *solver, double bandwidth);
void *tutti_solver_add_flow (TuttiSolver *solver, void *const *links, int n_links, int weight,
                             void *tag);
void tutti_solver_remove_flow (TuttiSolver *solver, void *flow);

/* Tells @report the rate of each flow that the changes since the last call may have affected. It
 * recurses as deep as there are links. Returns: NULL, or why the solver failed. */
const char *tutti_solver_solve (TuttiSolver *solver, TuttiRateFunc report);

G_END_DECLS
