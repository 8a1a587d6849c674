! Markers for Wakeline, in Fortran 2008. Compile this file with the program; there is nothing to
! link. In a program that is not being recorded, the calls do nothing. MIT licence.
module wakeline
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: wakeline_begin, wakeline_end, wakeline_mark, wakeline_counter, wakeline_step
  public :: wakeline_start, wakeline_stop

  ! Records a value, such as a residual or the length of a queue.
  interface wakeline_counter
    module procedure counter_double, counter_float, counter_int32, counter_int64
  end interface

  type, bind(c) :: markers
    integer(c_size_t) :: size
    type(c_funptr) :: begin, end, mark, counter, step, start, stop, begin_text, mark_text, counter_text
  end type

  ! One word, so that threads may race to fill it.
  integer(c_intptr_t), parameter :: unasked = -1
  integer(c_intptr_t), volatile, save :: address = unasked

  interface
    ! Wakeline answers a call that the kernel would merely refuse.
    integer(c_int) function fcntl(descriptor, command, answer) bind(c, name="fcntl")
      import :: c_int, c_intptr_t
      integer(c_int), value :: descriptor, command
      integer(c_intptr_t), intent(inout) :: answer
    end function
  end interface

  abstract interface
    subroutine plain() bind(c)
    end subroutine

    subroutine named(name, length) bind(c)
      import :: c_char, c_size_t
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine

    subroutine valued(name, length, value) bind(c)
      import :: c_char, c_size_t, c_double
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
      real(c_double), value :: value
    end subroutine
  end interface

! Each procedure is recursive so that its variables are its thread's own.
contains

  ! Opens a region on this thread. Regions nest. Trailing blanks are no part of a name.
  recursive subroutine wakeline_begin(name)
    character(*), intent(in) :: name
    type(markers), pointer :: table
    if (found(table)) call call_named(table%begin_text, name)
  end subroutine

  ! Closes this thread's innermost region. With none open, it does nothing.
  recursive subroutine wakeline_end()
    type(markers), pointer :: table
    if (found(table)) call call_plain(table%end)
  end subroutine

  ! Marks an instant.
  recursive subroutine wakeline_mark(name)
    character(*), intent(in) :: name
    type(markers), pointer :: table
    if (found(table)) call call_named(table%mark_text, name)
  end subroutine

  ! Marks the boundary between two steps of the main loop.
  recursive subroutine wakeline_step()
    type(markers), pointer :: table
    if (found(table)) call call_plain(table%step)
  end subroutine

  ! Start and stop recording, for the whole job on this host.
  recursive subroutine wakeline_start()
    type(markers), pointer :: table
    if (found(table)) call call_plain(table%start)
  end subroutine

  recursive subroutine wakeline_stop()
    type(markers), pointer :: table
    if (found(table)) call call_plain(table%stop)
  end subroutine

  recursive subroutine counter_double(name, value)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    type(markers), pointer :: table
    procedure(valued), pointer :: verb
    if (.not. found(table)) return
    call c_f_procpointer(table%counter_text, verb)
    call verb(name, len_trim(name, c_size_t), value)
  end subroutine

  recursive subroutine counter_float(name, value)
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value
    call counter_double(name, real(value, c_double))
  end subroutine

  recursive subroutine counter_int32(name, value)
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: value
    call counter_double(name, real(value, c_double))
  end subroutine

  recursive subroutine counter_int64(name, value)
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: value
    call counter_double(name, real(value, c_double))
  end subroutine

  recursive logical function found(table)
    type(markers), pointer, intent(out) :: table
    integer(c_intptr_t) :: answer
    integer(c_int) :: refusal
    answer = address
    if (answer == unasked) then
      answer = 0
      refusal = fcntl(-1_c_int, int(z'57414b45', c_int), answer)
      address = answer
    end if
    found = answer /= 0
    nullify (table)
    if (found) call c_f_pointer(transfer(answer, c_null_ptr), table)
  end function

  recursive subroutine call_plain(entry)
    type(c_funptr), intent(in) :: entry
    procedure(plain), pointer :: verb
    call c_f_procpointer(entry, verb)
    call verb()
  end subroutine

  recursive subroutine call_named(entry, name)
    type(c_funptr), intent(in) :: entry
    character(*), intent(in) :: name
    procedure(named), pointer :: verb
    call c_f_procpointer(entry, verb)
    call verb(name, len_trim(name, c_size_t))
  end subroutine
end module
