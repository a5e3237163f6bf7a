/* Which part of a sweep this process is: a task of a Slurm job array, a launcher's rank, or both.
 */
#include "base/core/error.h"
#include "base/core/settings.h"
#include "base/core/workers.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/options/values.h"
#include "exec/bootstrap/launcher.h"

enum { MAX_PARTS = 1 << 20 };

static gboolean
read_array (int *task, int *n_tasks, GError **error)
{
  int id = 0, first = 0, last = 0, step = 1;

  if (!tutti_setting_int ("SLURM_ARRAY_TASK_ID", 0, G_MAXINT - 1, &id, error) ||
      !tutti_setting_int ("SLURM_ARRAY_TASK_MIN", 0, G_MAXINT - 1, &first, error) ||
      !tutti_setting_int ("SLURM_ARRAY_TASK_STEP", 1, G_MAXINT - 1, &step, error) ||
      !tutti_setting_int ("SLURM_ARRAY_TASK_COUNT", 1, G_MAXINT - 1, n_tasks, error))
    return FALSE;
  last = (int) MIN (first + (int64_t) (*n_tasks - 1) * step, G_MAXINT);
  if (!tutti_setting_int ("SLURM_ARRAY_TASK_MAX", 0, G_MAXINT - 1, &last, error))
    return FALSE;
  *task = (id - first) / step;
  if (id < first || *task >= *n_tasks || (last - first) / step + 1 != *n_tasks)
    return tutti_refuse (error, "the tasks of this job array are not evenly numbered; use a range, "
                                "as in --array=1-8, or give each its --part");
  return TRUE;
}

static gboolean
read_environment (TuttiShare *share, GError **error)
{
  int task = 0, n_tasks = 1, rank = 0, n_ranks = 1;

  if (!read_array (&task, &n_tasks, error) || !tutti_launch_rank (&rank, &n_ranks, error))
    return FALSE;
  if ((int64_t) n_tasks * n_ranks > MAX_PARTS)
    return tutti_refuse (error, "a sweep has at most %d parts", MAX_PARTS);
  share->part = task * n_ranks + rank;
  share->n_parts = n_tasks * n_ranks;
  if (n_ranks > 1)
    share->n_jobs = 1;
  else if (!tutti_setting_int ("SLURM_CPUS_ON_NODE", 1, G_MAXINT - 1, &share->n_jobs, error))
    return FALSE;
  return tutti_setting_int ("SLURM_CPUS_PER_TASK", 1, G_MAXINT - 1, &share->n_jobs, error);
}

static gboolean
read_part (TuttiShare *share, const char *text, GError **error)
{
  g_auto (GStrv) words = g_strsplit (text, "/", 2);

  if (g_strv_length (words) != 2)
    return tutti_refuse (error, "--part: write \"%.64s\" as I/N, from 1/N to N/N", text);
  if (!tutti_option_int ("--part", words[1], 1, MAX_PARTS, &share->n_parts, error) ||
      !tutti_option_int ("--part", words[0], 1, share->n_parts, &share->part, error))
    return FALSE;
  share->part--;
  return TRUE;
}

gboolean
tutti_share_read (TuttiShare *share, const char *part, const char *jobs, GError **error)
{
  share->n_jobs = tutti_count_cores ();
  if (part != NULL ? !read_part (share, part, error) : !read_environment (share, error))
    return FALSE;
  share->n_jobs = MIN (share->n_jobs, tutti_count_cores ());
  return tutti_option_int ("--jobs", jobs, 1, TUTTI_MAX_WORKERS, &share->n_jobs, error);
}
