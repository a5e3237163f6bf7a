"""What `tutti record` runs inside the script's own Python. It has no interface of its own.

_driver     starts a process for each role, and writes the traces (_roles, _chakra)
_rank       runs the script as one rank, after it has put these in place:
_operators  turns each of torch's operators into a node of the _graph, priced by _kernels
_buffers    tensors that take no memory
_tensors    makes those look as if they were on a GPU, which _cuda stands in for
_group      turns calls into nodes, and passes their few values on through the _mailbox
_files      keeps the script from spoiling checkpoints
"""
