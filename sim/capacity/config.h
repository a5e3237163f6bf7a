/* Reads a model from a Hugging Face config.json, or from a preset. */
#pragma once

#include "sim/capacity/model.h"

/* @source is a preset's name, a Hugging Face config.json, or its folder. */
TuttiLanguageModel *tutti_model_load (const char *source, GError **error);
