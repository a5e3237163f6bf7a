#include "exec/transport/memory.h"

#include "base/error.h"
#include "exec/machine.h"
#include "exec/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Past either limit the kernel would kill the process instead of refusing. */
static gboolean
is_within_limits (size_t bytes)
{
  struct rlimit file_size;

  if (getrlimit (RLIMIT_FSIZE, &file_size) == 0 && bytes > file_size.rlim_cur) {
    errno = EFBIG;
    return FALSE;
  }
  if (bytes > tutti_machine_free_memory ()) {
    errno = ENOMEM;
    return FALSE;
  }
  return TRUE;
}

static gboolean
reserve (int fd, size_t bytes)
{
  if (!is_within_limits (bytes))
    return FALSE;
  while (fallocate (fd, 0, 0, (off_t) bytes) != 0)
    if (errno != EINTR)
      return FALSE;
  return TRUE;
}

int
tutti_memory_create (size_t bytes, GError **error)
{
  int fd = memfd_create ("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING);

  if (fd >= 0 && reserve (fd, bytes) && fcntl (fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
    return fd;

  char action[64];
  tutti_close (&fd);
  g_snprintf (action, sizeof action, "reserve %zu bytes of shared memory", bytes);
  tutti_fail_errno (error, action);
  return -1;
}

gboolean
tutti_memory_map (int fd, TuttiMapping *mapping, GError **error)
{
  const int seals = fcntl (fd, F_GET_SEALS);
  struct stat status;

  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat (fd, &status) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "the peer's shared memory is not sealed");

  void *start =
      mmap (NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (start == MAP_FAILED)
    return tutti_fail_errno (error, "map shared memory");
  *mapping = (TuttiMapping){ start, status.st_size };
  return TRUE;
}

void
tutti_memory_unmap (TuttiMapping *mapping)
{
  if (mapping->start != NULL)
    munmap (mapping->start, mapping->bytes);
  mapping->start = NULL;
}

typedef struct {
  char byte;
  struct iovec piece;
  struct msghdr message;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE (sizeof (int))];
} Parcel;

static void
parcel_init (Parcel *parcel)
{
  memset (parcel, 0, sizeof *parcel);
  parcel->piece = (struct iovec){ &parcel->byte, 1 };
  parcel->message = (struct msghdr){ .msg_iov = &parcel->piece,
                                     .msg_iovlen = 1,
                                     .msg_control = parcel->control,
                                     .msg_controllen = CMSG_LEN (sizeof (int)) };
}

gboolean
tutti_descriptor_send (int socket, int fd)
{
  Parcel parcel;

  parcel_init (&parcel);
  struct cmsghdr *header = (struct cmsghdr *) parcel.control;
  *header = (struct cmsghdr){ .cmsg_len = CMSG_LEN (sizeof fd),
                              .cmsg_level = SOL_SOCKET,
                              .cmsg_type = SCM_RIGHTS };
  memcpy (CMSG_DATA (header), &fd, sizeof fd);
  return sendmsg (socket, &parcel.message, MSG_NOSIGNAL) == 1;
}

int
tutti_descriptor_receive (int socket)
{
  Parcel parcel;
  int fd = -1;

  parcel_init (&parcel);
  errno = 0;
  if (recvmsg (socket, &parcel.message, MSG_CMSG_CLOEXEC) != 1)
    return -1;

  const struct cmsghdr *header = CMSG_FIRSTHDR (&parcel.message);
  if (header != NULL && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN (sizeof fd))
    memcpy (&fd, CMSG_DATA (header), sizeof fd);
  else
    errno = parcel.message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
  return fd;
}
