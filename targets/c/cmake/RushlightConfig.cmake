# rushlight_add_model(<target> <model> [BOARD <board>] [OPTIONS <flag of `rushlight library`>...])
#
# Compiles the model for the board's core whenever it changes, and links it into the target, whose
# sources can then include "rushlight_models.h". Call it once for each model. They share one library, so
# they have one board, and the options apply to all. BOARD defaults to RUSHLIGHT_BOARD.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "Rushlight needs CMake 3.20 or later")
endif()

# The wheel has this file in share/rushlight/cmake, and the command in bin.
set(_rushlight_prefix ${CMAKE_CURRENT_LIST_DIR}/../../..)
find_program(RUSHLIGHT rushlight HINTS ${_rushlight_prefix}/bin ${_rushlight_prefix}/Scripts
  NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# pico-sdk has chosen the core by now. On an RP2350, its functions pass floats in the core's registers.
if(NOT DEFINED RUSHLIGHT_BOARD)
  if(PICO_PLATFORM STREQUAL rp2040)
    set(RUSHLIGHT_BOARD m0plus)
  elseif(PICO_PLATFORM STREQUAL rp2350-arm-s)
    set(RUSHLIGHT_BOARD m33)
    if(NOT CMAKE_C_FLAGS MATCHES "-mfloat-abi=hard")
      list(APPEND RUSHLIGHT_OPTIONS --soft-float)
    endif()
  elseif(PICO_PLATFORM STREQUAL rp2350-riscv)
    set(RUSHLIGHT_BOARD rv32)
  endif()
endif()

function(rushlight_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "" BOARD OPTIONS)
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "rushlight_add_model takes one model, then BOARD and OPTIONS")
  endif()
  get_target_property(earlier ${target} RUSHLIGHT_BOARD)
  set(board "${given_BOARD}")
  foreach(default IN ITEMS "${earlier}" "${RUSHLIGHT_BOARD}")
    if(NOT board)
      set(board "${default}")
    endif()
  endforeach()
  if(NOT board)
    message(FATAL_ERROR "rushlight_add_model needs a BOARD, such as m4")
  elseif(earlier AND NOT earlier STREQUAL board)
    message(FATAL_ERROR "${target} has a model for ${earlier}, and cannot have one for ${board}")
  endif()

  get_filename_component(model "${model}" ABSOLUTE)
  set_property(TARGET ${target} PROPERTY RUSHLIGHT_BOARD ${board})
  set_property(TARGET ${target} APPEND PROPERTY RUSHLIGHT_MODELS "${model}")
  set_property(TARGET ${target} APPEND PROPERTY RUSHLIGHT_OPTIONS ${given_OPTIONS})
  # External weights are inputs of the build too.
  list(FIND given_OPTIONS --data position)
  if(position GREATER_EQUAL 0)
    math(EXPR position "${position} + 1")
    list(GET given_OPTIONS ${position} data)
    get_filename_component(data "${data}" ABSOLUTE)
    set_property(TARGET ${target} APPEND PROPERTY RUSHLIGHT_DATA "${data}")
  endif()
  if(earlier)
    return()
  endif()

  # The properties are read once all calls have been made.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/rushlight/${target}")
  set(models "$<TARGET_PROPERTY:${target},RUSHLIGHT_MODELS>")
  set(files "${folder}/librushlight.a" "${folder}/rushlight.h" "${folder}/rushlight_models.h")
  add_custom_command(
    OUTPUT ${files}
    COMMAND "${RUSHLIGHT}" library "${models}" --board ${board} ${RUSHLIGHT_OPTIONS}
      "$<TARGET_PROPERTY:${target},RUSHLIGHT_OPTIONS>" -o "${folder}"
    DEPENDS "${RUSHLIGHT}" "${models}" "$<TARGET_PROPERTY:${target},RUSHLIGHT_DATA>"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${target}_rushlight DEPENDS ${files})
  add_dependencies(${target} ${target}_rushlight)
  target_include_directories(${target} PUBLIC "${folder}")
  # As a property, it suits a target that uses either signature of target_link_libraries.
  foreach(property IN ITEMS LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
    set_property(TARGET ${target} APPEND PROPERTY ${property} "${folder}/librushlight.a")
  endforeach()
endfunction()
