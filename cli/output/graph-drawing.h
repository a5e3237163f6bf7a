#pragma once

#include "cli/output/picture.h"

/* A direct network lies on a circle, and one with switches in rows. Of a large one, the picture has
 * the first vertices. */
void tutti_draw_graph (TuttiPicture *picture);
