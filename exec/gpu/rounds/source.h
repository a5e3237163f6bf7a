#pragma once

/* The text of table.h and kernel.cu. */
extern const char tutti_kernel_source[] __attribute__ ((visibility ("hidden")));
