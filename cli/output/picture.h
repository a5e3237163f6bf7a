/* An SVG picture of a cluster, while it is drawn. */
#pragma once

#include "topologies/cluster/cluster.h"

enum { TUTTI_PICTURE_WIDTH = 1000, TUTTI_PICTURE_MARGIN = 20, TUTTI_PICTURE_BOX = 26 };

/* Links lie under boxes. */
typedef struct {
  const TuttiCluster *cluster;
  GString *links, *boxes;
  double y; /* where the next part starts */
} TuttiPicture;

void tutti_put_text (TuttiPicture *picture, const char *class, double x, double y,
                     const char *format, ...) G_GNUC_PRINTF (5, 6);

/* A negative @number is left out. */
void tutti_put_box (TuttiPicture *picture, const char *class, double x, double y, double width,
                    const char *name, int number);
