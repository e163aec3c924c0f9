# Where each chip's maker states its memory. `update.py` leaves out every chip that has no row here,
# and every one for which its row finds no file.
#
# A row has three parts:
# - A regular expression for the start of a chip's name.
# - A repository on GitHub.
# - A regular expression for the end of a file's path there, in either case. `{0}`, `{1}` and so on
#   stand for the groups of the first expression. Where several files fit, the least memory counts.
#
# The files are linker scripts, but for three makers. ST's Cube writes its scripts from a database of
# parts, which gives only sizes. Microchip and Silicon Labs state each part's memory in its header.
#
# Some chips need more than a memory map, and so have no row:
# - The watchdog of MSP432P4, SAM3, SAM4E, SAM4N, SAM4S, SAM E70, SAM G5x and SAM V71 runs from reset.
# - STM32N6 and STM32WB0 do not start from a plain vector table.

- ['(AT32(?:[AF]403A(?=[A-Z]{2}[TU])|[A-Z]+4\d\d))[A-Z]([0-9A-Z])[A-Z]\d', ArteryTek/framework-at32firmlib, '/gcc/linker/{0}x{1}_FLASH\.ld']
- ['AT(SAM(?:D1[01]|D21|DA1|L2[12])\w+)', avrxml/asf, '^sam0/utils/linker_scripts/.*/{0}_flash\.ld']
- ['AT(SAM(?:D51|E5[134])\w+)', zephyrproject-rtos/hal_microchip, '/include/{0}\.h']
- ['(PIC32CX\w+)', zephyrproject-rtos/hal_microchip, '/include/{0}\.h']
- ['(EF[MR]32\w+)', zephyrproject-rtos/hal_silabs, '/Include/{0}([a-z]\w+)?\.h']
- ['(LPC55S?\d\d)', nxp-mcuxpresso/mcux-devices-lpc, '/gcc/{0}(_cm33_core0)?_flash\.ld']
- ['(MCX[AN]\d{3})', nxp-mcuxpresso/mcux-devices-mcx, '/gcc/{0}(_cm33_core0)?_flash\.ld']
- ['(MSPM0\w+)', TexasInstruments/mspm0-sdk, '/linker_files/gcc/{0}\.lds']
- ['(nRF(?:5[123]\d+|9160)_xxA[ABC])', NordicSemiconductor/nrfx, '/mdk/{0}(_application)?\.ld']
- ['(nRF54L\w+)', NordicSemiconductor/nrfx, '/mdk/{0}_xxaa_application\.ld']
# Nordic's files call the die of these two nRF9120.
- ['nRF91[56]1', NordicSemiconductor/nrfx, '/mdk/nrf9120_xxaa\.ld']
- ['(PY32\w+)', OpenPuya/PY32F0xx_Firmware, '^Templates/.*/{0}\.ld']
- ['(STM32(?!N6|WB0)\w+)', STMicroelectronics/STM32_open_pin_data, '^mcu/{0}\w*\.xml']
- ['(XMC4\d+)-\w+x(\d+)', Infineon/mtb-xmclib-cat3, '/TOOLCHAIN_GCC_ARM/{0}x{1}\.ld']
