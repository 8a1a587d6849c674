# Defines wakeline::markers and wakeline::tool, whichever components are asked for.
cmake_policy(PUSH)
cmake_policy(VERSION 3.11...3.31)
get_filename_component(_wakeline_include "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_wakeline_include "${_wakeline_include}/../../../include" ABSOLUTE)

foreach(_wakeline_component markers tool)
  set(wakeline_${_wakeline_component}_FOUND TRUE)
  if(NOT TARGET wakeline::${_wakeline_component})
    add_library(wakeline::${_wakeline_component} INTERFACE IMPORTED)
    target_include_directories(wakeline::${_wakeline_component} INTERFACE "${_wakeline_include}")
  endif()
endforeach()

# A compiled module fits only the compiler that made it, so the project builds its own.
if(CMAKE_Fortran_COMPILER_LOADED)
  if(NOT TARGET wakeline_fortran)
    add_library(wakeline_fortran STATIC EXCLUDE_FROM_ALL "${_wakeline_include}/wakeline.f90")
    set_target_properties(wakeline_fortran PROPERTIES
      Fortran_FORMAT FREE
      Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/wakeline_fortran"
      INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/wakeline_fortran"
      POSITION_INDEPENDENT_CODE ON)
  endif()
  set_property(TARGET wakeline::markers PROPERTY INTERFACE_LINK_LIBRARIES wakeline_fortran)
endif()

foreach(_wakeline_component IN LISTS ${CMAKE_FIND_PACKAGE_NAME}_FIND_COMPONENTS)
  if(${CMAKE_FIND_PACKAGE_NAME}_FIND_REQUIRED_${_wakeline_component} AND NOT wakeline_${_wakeline_component}_FOUND)
    set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
    set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE
      "Wakeline has no component ${_wakeline_component}. Ask for markers, tool or both.")
  endif()
endforeach()

unset(_wakeline_component)
unset(_wakeline_include)
cmake_policy(POP)
