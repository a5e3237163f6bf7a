/* The share of a job's time that advances it, between checkpoints, failures and restarts. */
#pragma once

/* Seconds, for the whole job. Failures are independent, and may strike at any time. */
typedef struct {
  double mtbf;       /* the mean time between failures; may be infinite */
  double checkpoint; /* for which one stops the job */
  double restart;    /* from a failure until the job is back at its last checkpoint */
} TuttiFailures;

/* With a checkpoint after each @interval seconds of work. */
double tutti_goodput (TuttiFailures failures, double interval);

/* Returns: the best interval that is a whole number of steps. @failures has a finite mtbf. */
double tutti_best_checkpoint_interval (TuttiFailures failures, double step);
