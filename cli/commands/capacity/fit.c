/* --measured-step and --fit. */
#include "base/core/error.h"
#include "base/text/units.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"
#include "cli/output/console.h"
#include "sim/capacity/step/step-fit.h"

/* A fit that leaves the step further off, or moves it by a larger factor, is doubtful. */
#define MAX_MISS 0.01
#define MAX_PLAUSIBLE_FACTOR 2

gboolean
tutti_measured_step_read (const TuttiOptions *options, TuttiCapacityOptions *asked, GError **error)
{
  const char *text = tutti_option_text (options, "measured-step");

  asked->fit_path = tutti_option_text (options, "fit");
  if (text == NULL && asked->fit_path == NULL)
    return TRUE;
  if (text == NULL || asked->fit_path == NULL)
    return tutti_refuse (error, "--measured-step and --fit go together, as in --measured-step "
                                "12.5s --fit mine.json");
  if (asked->searches || asked->target > 0)
    return tutti_refuse (error, "--fit needs the layout that was timed; give its --tp, --pp and "
                                "--dp, and no search or target");
  if (!tutti_quantity_parse (text, TUTTI_SECONDS, &asked->measured, error))
    return tutti_fail_at (error, "--measured-step: ");
  return asked->measured > 0 || tutti_refuse (error, "--measured-step must be more than 0 s");
}

static gboolean
check_possible (const TuttiTraining *training, const TuttiCluster *cluster, double seconds,
                GError **error)
{
  const double fp8 = training->precision == TUTTI_TRAIN_FP8 ? cluster->device.kernels.fp8_flops : 0;
  const double least = tutti_model_token_flops (training->model, training->length) *
                       training->global_batch * training->length /
                       (MAX (cluster->device.flops, fp8) * tutti_cluster_size (cluster));

  return seconds >= least * (1 - MAX_MISS) ||
         tutti_refuse (error,
                       "--measured-step: %g s is less than the %.3g s that the devices need at "
                       "their peak; check the unit, --global-batch, --seq-len and --precision",
                       seconds, least);
}

static void
note_fit (const TuttiCapacityOptions *asked, double unfitted, double predicted)
{
  tutti_note ("wrote %s, on which this step takes %.3f s in place of %.3f s", asked->fit_path,
              predicted, unfitted);
  if (fabs (predicted / asked->measured - 1) > MAX_MISS)
    tutti_note ("warning: the nearest that any such device comes is %.3f s; check the layout and "
                "the network",
                predicted);
  else if (MAX (unfitted / predicted, predicted / unfitted) > MAX_PLAUSIBLE_FACTOR)
    tutti_note ("warning: so large a change suggests another cause; check the layout, and the "
                "network with `tutti calibrate`");
}

gboolean
tutti_measured_step_fit (const TuttiCapacityOptions *asked, const TuttiOptions *options,
                         cJSON *description, TuttiStudy *study, TuttiTrainingStep *step,
                         GError **error)
{
  const TuttiTraining training = step->training;
  const TuttiSetup setup = tutti_study_setup (study, options);
  double unfitted;

  if (!check_possible (&training, study->cluster, asked->measured, error) ||
      !tutti_step_fit (&training, &setup, asked->measured, description, &unfitted, error))
    return FALSE;

  tutti_description_set_nodes (description, study->cluster->nodes);

  /* The job may use only a part of each node or domain, so it takes only the device. */
  g_autoptr (TuttiCluster) fitted = tutti_cluster_from_json (description, NULL, error);
  if (fitted == NULL)
    return FALSE;
  study->cluster->device = fitted->device;

  g_autoptr (TuttiTimes) times = tutti_times_new (&setup, FALSE);
  if (!tutti_step_predict (&training, times, step, error) ||
      !tutti_json_save (description, asked->fit_path, error))
    return FALSE;
  note_fit (asked, unfitted, step->seconds);
  return TRUE;
}
