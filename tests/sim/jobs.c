#include "tests/sim/jobs.h"

TuttiChoice
choice_of (const char *algo)
{
  TuttiChoice choice = tutti_choice_open ();

  choice.algo = g_intern_string (algo);
  return choice;
}

TuttiJob *
job_of (const TuttiCluster *cluster, TuttiRequest request, TuttiChoice choice)
{
  g_autoptr (GError) error = NULL;
  TuttiJob *job = tutti_job_new (cluster, &request, &choice,
                                 (TuttiLimits){ AMPLE_BUFFER, FALSE, TUTTI_FOR_TUTTI }, &error);

  assert_no_error (error);
  return job;
}

TuttiPrediction
predict (TuttiJob *job, const TuttiSimOptions *options)
{
  g_autoptr (GError) error = NULL;
  TuttiPrediction prediction = { 0 };

  if (!tutti_simulate (job, options, &prediction, &error))
    g_prefix_error (&error, "%s with %s: ", tutti_operator_names[job->request.op],
                    job->recipes[0]->name);
  tutti_job_free (job);
  assert_no_error (error);
  return prediction;
}
