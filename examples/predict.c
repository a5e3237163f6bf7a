/* Predicts HCCL's default AllReduce on a preset, tunes it, and saves the plan as argv[1]. */
#include <stdio.h>
#include <tutti/tutti.h>

static int
show (const char *what, const TuttiAnswer *answer)
{
  if (answer != NULL)
    printf ("%s: %s takes %.1f us (%.1f to %.1f); the bound is %.1f us\n", what, answer->algo,
            answer->time_us, answer->time_low_us, answer->time_high_us, answer->bound_us);
  return answer != NULL;
}

int
main (int argc, char **argv)
{
  TuttiModel *model = tutti_model_open ("ascend-910b", (const char *[]){ "nodes=2", NULL }, 0);
  TuttiQuery open = TUTTI_QUERY_INIT;

  open.op = "allreduce";
  open.bytes = 1 << 20;
  TuttiQuery usual = open;
  usual.algo = "vendor";

  const int went_well = model != NULL && show ("default", tutti_model_simulate (model, &usual)) &&
                        show ("tuned", tutti_model_tune (model, &open)) &&
                        tutti_model_verify (model, &open) == 0 &&
                        (argc < 2 || tutti_model_save_plan (model, argv[1]) == 0);
  if (!went_well)
    (void) fprintf (stderr, "%s\n", tutti_last_error ());
  tutti_model_close (model);
  return !went_well;
}
