# Firmware for a Raspberry Pi Pico that reads a handwritten digit. See docs/build-systems.md for the commands.
cmake_minimum_required(VERSION 3.20)
include($ENV{PICO_SDK_PATH}/pico_sdk_init.cmake)
project(digits C CXX ASM)
pico_sdk_init()

# The wheel installs the package too, where CMake finds it without this hint.
find_package(Rushlight REQUIRED HINTS ${CMAKE_CURRENT_SOURCE_DIR}/../../targets/c/cmake NO_CMAKE_FIND_ROOT_PATH)

add_executable(digits main.c)
target_link_libraries(digits pico_stdlib)
# These two spare installing the C++ library.
set_target_properties(digits PROPERTIES LINKER_LANGUAGE C)
target_compile_definitions(digits PRIVATE PICO_CXX_DISABLE_ALLOCATION_OVERRIDES=1)
rushlight_add_model(digits ../digits/digits_int8.pte)
pico_enable_stdio_usb(digits 1)
pico_add_extra_outputs(digits)
