/* Reads a model from a Hugging Face config.json. */
#pragma once

#include "sim/capacity/model.h"

gboolean tutti_config_read (const char *text, TuttiModel *model, GError **error);
