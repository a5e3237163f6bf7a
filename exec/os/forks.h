/* A child that a rank forks, such as a data loader, would keep the rank's sockets open after its
 * death, and so hide that from the other ranks. */
#pragma once

/* In any child forked from now on, @fd is /dev/null. Forget it before it is closed. */
void tutti_forks_withhold (int fd);
void tutti_forks_forget (int fd);
