! The same calls through each of Fortran's three bindings.
#define CALLS(TAG) \
    integer :: rank, error, out(TAG), in(9); \
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error); \
    out = rank; \
    call MPI_Irecv(in, 9, MPI_INTEGER, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, requests(1), error); \
    call MPI_Isend(out, TAG, MPI_INTEGER, 1 - rank, TAG, MPI_COMM_WORLD, requests(2), error); \
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error); \
    call MPI_Allreduce(MPI_IN_PLACE, out, TAG, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error); \
    if (out(1) /= 1) stop 1

subroutine with_header
    include 'mpif.h'
    integer :: requests(2)
    CALLS(1)
end

subroutine with_module
    use mpi
    integer :: requests(2)
    CALLS(2)
end

subroutine with_f08
    use mpi_f08
    type(MPI_Request) :: requests(2)
    CALLS(3)
end

program bindings
    use mpi_f08
    call MPI_Init()
    call with_header
    call with_module
    call with_f08
    call MPI_Finalize()
end
