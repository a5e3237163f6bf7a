/* Trees: binomial ("tree"), chain and double binary. Sums flow up to the root and copies down from
 * it. The double tree is two trees with half of the data each, in which the leaves of one are the
 * inner members of the other. Reduce-scatter is a reduce of each slice to its owner, and all-gather
 * a broadcast from it.
 *
 * Papers: for the binomial tree, Chan, Heimlich, Purkayastha and van de Geijn, "Collective
 * Communication: Theory, Practice, and Experience", 2007. For the other two, Sanders, Speck and
 * Traeff, "Two-Tree Algorithms for Full Bandwidth Broadcast, Reduction and Scan", 2009.
 * Cost, for n bytes in one loop: ceil(log2 p) (alpha + n beta) for the binomial tree, and (p - 1)
 * (alpha + n beta) for the chain. With many loops the chain approaches n beta after p hops, and the
 * double tree after log2 p.
 * Wins: the binomial tree for small n, the chain for large n on few members, and the double tree
 * for large n on many. */
#include "algos/templates/template.h"

#include "base/core/arith.h"

/* Two trees drift out of step, and so keep a link a little less than fully busy. */
#define TREE_FRICTION 1.1

enum { MAX_CHILDREN = 32 };

/* Labels count from the root, which is 0. Those of a subtree are consecutive. */
typedef struct {
  int label, first, count;
} Subtree;

typedef struct {
  int parent;
  Subtree own;
  int n_children;
  Subtree children[MAX_CHILDREN]; /* largest first */
} Neighbours;

typedef struct {
  Neighbours (*neighbours) (int p, int label);
  int n_trees;
  gboolean in_turn; /* a member sends to one child at a time */
} Shape;

static Neighbours
binomial_neighbours (int p, int label)
{
  const int width = label > 0 ? label & -label : 1 << tutti_ceil_log2 (p);
  Neighbours neighbours = { .parent = label - width,
                            .own = { label, label, MIN (width, p - label) } };

  for (int d = width / 2; d >= 1; d /= 2)
    if (label + d < p)
      neighbours.children[neighbours.n_children++] =
          (Subtree){ label + d, label + d, MIN (d, p - label - d) };
  return neighbours;
}

static Neighbours
chain_neighbours (int p, int label)
{
  return (Neighbours){ label - 1,
                       { label, label, p - label },
                       label + 1 < p,
                       { { label + 1, label + 1, p - label - 1 } } };
}

static Subtree
binary_subtree (int p, int label)
{
  const int bit = label & -label;
  return label > 0 ? (Subtree){ label, label - bit + 1, MIN (label + bit, p) - (label - bit + 1) }
                   : (Subtree){ 0, 0, p };
}

/* Labels are in symmetric order, so the odd ones are the leaves. The root has one child. */
static Neighbours
binary_neighbours (int p, int label)
{
  const int bit = label > 0 ? label & -label : 1 << tutti_ceil_log2 (p);
  const int above = (label - bit) | 2 * bit;
  Neighbours neighbours = { .parent = above < p ? above : label - bit,
                            .own = binary_subtree (p, label) };
  int right = bit / 2;

  if (label > 0 && bit > 1)
    neighbours.children[neighbours.n_children++] = binary_subtree (p, label - bit / 2);
  while (right > 0 && label + right >= p)
    right /= 2;
  if (right > 0)
    neighbours.children[neighbours.n_children++] = binary_subtree (p, label + right);
  return neighbours;
}

static const Shape binomial = { binomial_neighbours, 1, TRUE };
static const Shape chain = { chain_neighbours, 1, FALSE };
static const Shape double_binary = { binary_neighbours, 2, FALSE };

static const Shape *
shape_of (const TuttiStep *step)
{
  return step->template == &tutti_chain         ? &chain
         : step->template == &tutti_double_tree ? &double_binary
                                                : &binomial;
}

/* One tree of a shape. The second is the first with all but the root moved by one. */
typedef struct {
  const TuttiStep *step;
  int root, shift;
  Neighbours neighbours;
} Tree;

static int
shifted (int p, int label, int shift)
{
  return label == 0 ? 0 : 1 + tutti_mod (label - 1 + shift, p - 1);
}

/* The deep child comes last, so that the leaf's message waits for its: in the whole tree they
 * arrive together. */
static Neighbours
thin_neighbours (int p, int label, int tree)
{
  const int size = tutti_thin_tree_size (p);
  int index = 0;

  while (index < size - 1 && tutti_thin_tree_label (p, index) != label)
    index++;

  const int depth = (index + 1) / 2, inner = 1 + tree, leaf = 2 - tree;
  Neighbours neighbours = { .parent =
                                depth > 1 ? tutti_thin_tree_label (p, 2 * (depth - 2) + inner) : 0,
                            .own.label = label };
  if (index == 0) {
    neighbours.children[neighbours.n_children++].label = tutti_thin_tree_label (p, inner);
  } else if (index == 2 * (depth - 1) + inner && 2 * depth + 1 < size) {
    neighbours.children[neighbours.n_children++].label =
        tutti_thin_tree_label (p, 2 * depth + leaf);
    neighbours.children[neighbours.n_children++].label =
        tutti_thin_tree_label (p, 2 * depth + inner);
  } else if (index == leaf) {
    neighbours.own.label = 0; /* the root has one child in each tree */
  }
  return neighbours;
}

static Tree
plant (const TuttiStep *step, int root, int shift)
{
  const Shape *shape = shape_of (step);
  const int p = step->size;

  if (shape == &double_binary && step->view->reduced.thins &&
      step->group.level == step->group.layout->n_levels - 1)
    return (Tree){ step, root, 0, thin_neighbours (p, tutti_mod (step->me - root, p), shift) };
  return (Tree){ step, root, shift,
                 shape->neighbours (p, shifted (p, tutti_mod (step->me - root, p), shift)) };
}

static int
member_of (const Tree *tree, int label)
{
  return tree->root + shifted (tree->step->size, label, -tree->shift);
}

/* Without @same, each edge carries the slices of the subtree below it. */
static TuttiSliceSet
load_of (const Tree *tree, Subtree subtree, const TuttiSliceSet *same)
{
  return same != NULL ? *same : tutti_slices (tree->root + subtree.first, subtree.count, 1);
}

static void
flow_up (const Tree *tree, const TuttiSliceSet *same)
{
  const Neighbours *neighbours = &tree->neighbours;
  const TuttiTransferCall receive = same != NULL ? tutti_step_recv_reduce : tutti_step_recv;

  for (int i = neighbours->n_children - 1; i >= 0; i--)
    receive (tree->step, member_of (tree, neighbours->children[i].label),
             load_of (tree, neighbours->children[i], same));
  if (neighbours->own.label > 0)
    tutti_step_send (tree->step, member_of (tree, neighbours->parent),
                     load_of (tree, neighbours->own, same));
}

static void
flow_down (const Tree *tree, const TuttiSliceSet *same)
{
  const Neighbours *neighbours = &tree->neighbours;
  TuttiOpId last = TUTTI_NO_OP;

  if (neighbours->own.label > 0)
    tutti_step_recv (tree->step, member_of (tree, neighbours->parent),
                     load_of (tree, neighbours->own, same));
  for (int i = 0; i < neighbours->n_children; i++) {
    if (shape_of (tree->step)->in_turn)
      tutti_step_after (tree->step, last);
    last = tutti_step_send (tree->step, member_of (tree, neighbours->children[i].label),
                            load_of (tree, neighbours->children[i], same));
  }
}

/* Gives each tree with this @root its share of @slices, to go the way of @flow. */
static void
on_all_trees (const TuttiStep *step, int root, TuttiSliceSet slices,
              void (*flow) (const Tree *tree, const TuttiSliceSet *same))
{
  for (int i = 0, n_trees = shape_of (step)->n_trees; i < n_trees; i++) {
    const Tree tree = plant (step, root, i);
    const TuttiSliceSet share = tutti_share (slices, i, n_trees);
    flow (&tree, &share);
  }
}

static void
reduce (const TuttiStep *step)
{
  on_all_trees (step, step->root, tutti_everything (step), flow_up);
}

static void
broadcast (const TuttiStep *step)
{
  on_all_trees (step, step->root, tutti_everything (step), flow_down);
}

static void
reduce_scatter (const TuttiStep *step)
{
  for (int owner = 0; owner < step->size; owner++)
    on_all_trees (step, owner, tutti_slice (owner), flow_up);
}

static void
all_gather (const TuttiStep *step)
{
  for (int owner = 0; owner < step->size; owner++)
    on_all_trees (step, owner, tutti_slice (owner), flow_down);
}

void
tutti_tree_scatter (const TuttiStep *step)
{
  const Tree tree = plant (step, step->root, 0);
  flow_down (&tree, NULL);
}

void
tutti_tree_gather (const TuttiStep *step)
{
  const Tree tree = plant (step, step->root, 0);
  flow_up (&tree, NULL);
}

static void
barrier (const TuttiStep *step)
{
  const Neighbours neighbours = binomial_neighbours (step->size, step->me);
  TuttiOpId heard = TUTTI_NO_OP;

  for (int i = neighbours.n_children - 1; i >= 0; i--) {
    tutti_step_after (step, heard);
    heard = tutti_step_await (step, neighbours.children[i].label);
  }
  if (step->me > 0) {
    tutti_step_after (step, heard);
    tutti_step_signal (step, neighbours.parent);
    heard = tutti_step_await (step, neighbours.parent);
  }
  for (int i = 0; i < neighbours.n_children; i++) {
    tutti_step_after (step, heard);
    tutti_step_signal (step, neighbours.children[i].label);
  }
}

static gboolean
moves_everything (TuttiPhase phase)
{
  return phase == TUTTI_PHASE_REDUCE || phase == TUTTI_PHASE_BROADCAST;
}

static void
binomial_cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  for (int d = 1; d < p; d *= 2) {
    const double slices = MIN (d, p - d), n = phase == TUTTI_PHASE_BARRIER ? 2 : 1;
    if (phase <= TUTTI_PHASE_ALL_GATHER)
      tutti_cost_rounds (sum, (double) (p - 1) / tutti_ceil_log2 (p), d, bytes / p,
                         tutti_phase_reduces (phase));
    else
      tutti_cost_rounds (sum, n, d, moves_everything (phase) ? bytes : bytes * slices / p,
                         tutti_phase_reduces (phase));
  }
}

static void
chain_cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  if (phase <= TUTTI_PHASE_ALL_GATHER) {
    tutti_ring.cost (sum, phase, p, bytes);
    return;
  }
  tutti_cost_rounds (sum, 1, 1, bytes, tutti_phase_reduces (phase));
  tutti_cost_relays (sum, p - 2, 1, moves_everything (phase) ? bytes : bytes / 2,
                     tutti_phase_reduces (phase));
}

/* Half of all edges have length 1, a quarter length 2, and so on. */
static void
double_binary_cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  if (!moves_everything (phase)) {
    binomial_cost (sum, phase, p, bytes);
    return;
  }
  tutti_cost_rounds (sum, 2, 1 << (tutti_ceil_log2 (p) - 1) / 2, TREE_FRICTION * bytes / 2,
                     tutti_phase_reduces (phase));
  for (int d = 2; d < p; d *= 2)
    tutti_cost_relays (sum, 1, d, bytes, tutti_phase_reduces (phase));
}

static int
chain_depth (int p)
{
  return p - 1;
}

/* A hop shares its links with the other tree, and so takes up to two loops' time. */
static int
double_binary_depth (int p)
{
  return 2 * tutti_ceil_log2 (p);
}

const TuttiTemplate tutti_tree = {
  .name = "tree",
  .summary = "binomial tree",
  .phases = { reduce_scatter, all_gather, tutti_tree_scatter, tutti_tree_gather, NULL, reduce,
              broadcast, barrier },
  .cost = binomial_cost,
};

const TuttiTemplate tutti_chain = {
  .name = "chain",
  .summary = "a line from the root, with loops in flight",
  .phases = { reduce_scatter, all_gather, tutti_tree_scatter, tutti_tree_gather, NULL, reduce,
              broadcast },
  .cost = chain_cost,
  .depth = chain_depth,
};

const TuttiTemplate tutti_double_tree = {
  .name = "double-tree",
  .summary = "two binary trees, with loops in flight",
  .phases = { reduce_scatter, all_gather, tutti_tree_scatter, tutti_tree_gather, NULL, reduce,
              broadcast },
  .cost = double_binary_cost,
  .symmetry_kind = TUTTI_THINNABLE,
  .depth = double_binary_depth,
};
