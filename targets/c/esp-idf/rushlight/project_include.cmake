# Defines rushlight_add_model for every component, with the chip's board as its default.
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/RushlightConfig.cmake)

if(CONFIG_IDF_TARGET_ESP32 OR CONFIG_IDF_TARGET_ESP32S3)
  set(RUSHLIGHT_BOARD xtensa)
elseif(NOT CONFIG_IDF_TARGET_ARCH_RISCV)
  message(FATAL_ERROR "Rushlight runs on the ESP32, the ESP32-S3, and the RISC-V chips such as the C3, C6 and P4")
elseif(CONFIG_SOC_CPU_HAS_FPU)
  set(RUSHLIGHT_BOARD rv32+f)
else()
  set(RUSHLIGHT_BOARD rv32)
endif()
