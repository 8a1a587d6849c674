! Finds a square root by Newton's method.
!
!     gfortran include/wakeline.f90 examples/markers.f90 -o markers && wakeline run -- ./markers
program newton
  use wakeline
  implicit none
  character(16) :: phase = "solve"
  double precision :: root
  integer :: round

  call wakeline_stop()
  call wakeline_begin("guess")
  root = 1
  call wakeline_end()
  call wakeline_start()

  call wakeline_begin(phase)
  do round = 1, 3
    call wakeline_step()
    call wakeline_begin("improve")
    root = (root + 2 / root) / 2
    call wakeline_counter("root", root)
    call wakeline_end()
  end do
  call wakeline_mark("converged")
  call wakeline_end()
  print "(f6.4)", root
end program
