program regions
  character(len=16) :: padded = "solve"
  integer :: checks(4) = 99
  call PAPIf_hl_region_begin(padded, checks(1))
  call PAPIf_hl_read("solve", checks(2))
  call PAPIf_hl_region_end("solve", checks(3))
  call PAPIf_hl_stop(checks(4))
  print *, checks
end program
