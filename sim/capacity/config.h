/* Reads a model from a Hugging Face config.json. */
#pragma once

#include "base/json.h"
#include "sim/capacity/model.h"

gboolean tutti_config_read (const cJSON *json, TuttiModel *model, GError **error);
