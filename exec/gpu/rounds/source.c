#include "exec/gpu/rounds/source.h"

__asm__(".pushsection .rodata\n"
        ".globl tutti_kernel_source\n"
        ".hidden tutti_kernel_source\n"
        "tutti_kernel_source:\n"
        ".incbin \"" TUTTI_KERNEL_FOLDER "/table.h\"\n"
        ".incbin \"" TUTTI_KERNEL_FOLDER "/kernel.cu\"\n"
        ".byte 0\n"
        ".popsection");
