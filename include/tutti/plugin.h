/* A collective algorithm of your own, as a shared object that tutti loads at run time:
 *
 *     cc -shared -fPIC -o mine.so mine.c
 *     tutti sim --cluster dgx-h100 --algo mine.so
 *
 * It defines `const TuttiPlugin tutti_plugin` and links against nothing. For an example, see
 * docs/how-to/add-an-algorithm.md. */
#ifndef TUTTI_PLUGIN_H
#define TUTTI_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_PLUGIN_VERSION 1
#define TUTTI_PLUGIN_MAX_LEVELS 3
#define TUTTI_PLUGIN_MAX_PARAMETERS 8
#define TUTTI_PLUGIN_MAX_VALUES 16

/* Elements of a loop's data. */
typedef struct {
  uint64_t start, count;
} TuttiSpan;

typedef struct TuttiPluginLoop TuttiPluginLoop;

/* Runs the built-in template @name ("mesh", "ring", ...) on @span, within this rank's group on
 * @level. Returns this rank's slice of @span. */
typedef TuttiSpan (*TuttiPluginPhase) (TuttiPluginLoop *loop, const char *name, int level,
                                       TuttiSpan span);

typedef void (*TuttiPluginTransfer) (TuttiPluginLoop *loop, int rank, TuttiSpan span);

/* One loop of one rank's call. Work on @data as if in place, in an order that would be right if run
 * step by step; tutti finds the buffers, and what may overlap. */
struct TuttiPluginLoop {
  const char *op; /* "allreduce", ... */
  int rank, n_ranks, root;
  /* For each level: the size of this rank's group, its place in it, and the root's place in its. */
  int size[TUTTI_PLUGIN_MAX_LEVELS], index[TUTTI_PLUGIN_MAX_LEVELS],
      root_index[TUTTI_PLUGIN_MAX_LEVELS];
  /* Where an operator has a block for each rank, slicing this by level 0, then 1, then 2 leaves a
   * rank with its own block. */
  TuttiSpan data;
  double split;
  const double *parameters; /* in the order of their declaration */

  TuttiPluginPhase reduce_scatter, all_gather, all_reduce;
  TuttiPluginPhase scatter, gather, reduce, broadcast; /* from or to member root_index[level] */
  TuttiPluginTransfer send, recv, recv_reduce;         /* the k-th send meets the k-th receive */
  void (*fence) (TuttiPluginLoop *loop);
  /* The rank of @member, counted modulo its size, of this rank's group on @level. */
  int (*rank_of) (TuttiPluginLoop *loop, int level, int member);
  /* Slice @index, counted modulo @n_slices, of @n_slices nearly equal ones. */
  TuttiSpan (*slice) (TuttiSpan span, int n_slices, int index);
};

typedef struct {
  const char *name, *summary;
  /* What `tune` and `sweep` try. The first is the default; --param may set any number from the
   * least to the greatest, a whole one if all of these are. */
  int n_values;
  double values[TUTTI_PLUGIN_MAX_VALUES];
} TuttiPluginParameter;

typedef struct {
  int version; /* TUTTI_PLUGIN_VERSION */
  const char *summary;
  /* Separated by spaces, out of: allreduce reduce broadcast scatter allgather allgatherv
   * reducescatter reducescatterv. */
  const char *operators;
  void (*write_loop) (TuttiPluginLoop *loop); /* must depend on @loop alone */
  /* The rest may be left zero. */
  int levels;          /* 1 (the default) is all ranks in one group */
  int loops_in_flight; /* each step then follows the same step of the loop before */
  int landing;         /* scratch for arriving messages, in multiples of the data; default 1 */
  int has_split;       /* whether it uses loop->split, which `tune` then searches */
  TuttiPluginParameter parameters[TUTTI_PLUGIN_MAX_PARAMETERS];
} TuttiPlugin;

__attribute__ ((visibility ("default"))) extern const TuttiPlugin tutti_plugin;

#ifdef __cplusplus
}
#endif

#endif
