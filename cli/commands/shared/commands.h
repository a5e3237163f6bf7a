/* The subcommands, each in its own file or folder. main.c lists them. */
#pragma once

#include "cli/options/options.h"

extern const TuttiCommand tutti_algos_command, tutti_calibrate_command, tutti_capacity_command,
    tutti_doctor_command, tutti_export_command, tutti_launch_command, tutti_probe_command,
    tutti_record_command, tutti_replay_command, tutti_run_command, tutti_share_command,
    tutti_sim_command, tutti_sweep_command, tutti_topo_command, tutti_tune_command,
    tutti_validate_command, tutti_verify_command;
