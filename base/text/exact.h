/* Numbers as text that reads back as the very same double, which cJSON's own does not promise. */
#pragma once

#include "base/text/json.h"

/* Returns: (transfer full): the text of a finite @value; whole numbers have no exponent. */
char *tutti_exact_format (double value);

/* Turns the numbers inside @json into raw text, for printing. */
void tutti_exact_json (cJSON *json);
