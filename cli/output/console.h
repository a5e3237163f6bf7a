/* What the command says beside its results. */
#pragma once

#include <glib.h>

/* A line on standard error. It adds the options for the settings that a library's message names. */
void tutti_note (const char *format, ...) G_GNUC_PRINTF (1, 2);

/* Draws a progress bar on standard error if that is a terminal. @done runs from 0 to 1. */
void tutti_progress (double done, const char *label);

/* Wipes the bar. Notes and tables do so themselves. */
void tutti_progress_end (void);

/* Sends notes and what tutti_console_print() gets to these strings, until they are NULL again. */
void tutti_console_capture (GString *output, GString *notes);

/* Returns: whether @key, which is static text, is new since the start or the last capture. */
gboolean tutti_console_is_first_mention (const char *key);

/* Fails if anything written to standard output was lost. */
gboolean tutti_console_flush (GError **error);
gboolean tutti_console_print (const char *text, GError **error);
