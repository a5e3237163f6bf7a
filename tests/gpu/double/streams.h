/* What streams.c and graphs.c share. */
#pragma once

#include "tests/gpu/double/gpu.h"

enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { NON_BLOCKING = 1, EXTERNAL = 1, NO_STEP = -1 };

typedef struct {
  Node *node;
  int device;
  unsigned long capture; /* the id of the one in which it was last recorded, or 0 */
  int step;
} Event;

/* A node of a graph. */
typedef struct {
  int device;
  Action action;
  GArray *needs;           /* of int */
  Event *awaited, *signal; /* external events */
} GraphStep;

typedef struct Stream Stream;

typedef struct {
  unsigned long id;
  int mode;
  gboolean is_invalid;
  GThread *thread;
  Stream *origin;
  GArray *steps; /* of GraphStep */
} Graph;

struct Stream {
  int device;
  gboolean is_blocking;
  Node *tail;
  Graph *capture;
  int step; /* its tail in the capture */
};

extern GSList *streams, *events, *captures; /* all that exist, or are open */

/* NULL, and CUDA's two other special handles, are the default stream of @device. */
Stream *find_stream (void *handle, int device);

/* Queues @action after the stream's tail and after @need, which may be NULL. */
int stream_queue (Stream *stream, Action action, Node *need);
