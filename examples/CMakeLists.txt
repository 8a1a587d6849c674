# wakeline sdk --prefix sdk
# cmake -S examples -B build -DCMAKE_PREFIX_PATH="$PWD/sdk" && cmake --build build
cmake_minimum_required(VERSION 3.11...3.31)
project(wakeline_examples C CXX Fortran)

find_package(wakeline 0.1 REQUIRED COMPONENTS markers)

foreach(language c cpp f90)
  add_executable(markers_${language} markers.${language})
  target_link_libraries(markers_${language} PRIVATE wakeline::markers)
endforeach()
