/* The registry of templates. A line here makes one an algorithm by itself, and a part for the
 * executors. Among equally fast algorithms, `auto` takes the earlier. */
#pragma once

/* clang-format off */
#define TUTTI_FOR_EACH_TEMPLATE(X) \
  X (tutti_ring) \
  X (tutti_nhr) \
  X (tutti_mesh) \
  X (tutti_mesh_oneshot) \
  X (tutti_ordered) \
  X (tutti_rhd) \
  X (tutti_doubling) \
  X (tutti_bruck) \
  X (tutti_pairwise) \
  X (tutti_tree) \
  X (tutti_double_tree) \
  X (tutti_chain)
/* clang-format on */
