# Firmware in C that reads a handwritten digit. See docs/c.md for the commands.
cmake_minimum_required(VERSION 3.20)
project(digits C)

find_program(RUSHLIGHT rushlight REQUIRED)
set(model ${CMAKE_CURRENT_SOURCE_DIR}/../../../examples/digits/digits_int8.pte)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/rushlight)

add_custom_command(
  OUTPUT ${generated}/librushlight.a ${generated}/rushlight.h ${generated}/rushlight_models.h
  COMMAND ${RUSHLIGHT} library ${model} --board m4 -o ${generated}
  DEPENDS ${model} ${RUSHLIGHT}
  VERBATIM)

add_executable(digits.elf main.c startup.c ${generated}/rushlight_models.h)
target_include_directories(digits.elf PRIVATE ${generated})
target_link_libraries(digits.elf PRIVATE ${generated}/librushlight.a)
target_compile_options(digits.elf PRIVATE -std=c11 -Os -Wall -Wextra -Wpedantic -Werror)
# The linker drops the functions that the firmware does not call. rdimon prints by semihosting.
target_link_options(digits.elf PRIVATE
  -Wl,--gc-sections,-z,noexecstack --specs=nano.specs --specs=rdimon.specs
  -T ${CMAKE_CURRENT_SOURCE_DIR}/mps2-an386.ld)
