# The core of each chip, which probe-rs does not describe. `update.py` reads this.
#
# Under each of probe-rs's architectures stand rows of three:
# - The board that uses the most of the core, and nothing that the core lacks. For a chip with two
#   cores, that is the core that boots.
# - A regular expression for the start of a chip's name. Keep it narrow, so that a new family is
#   looked up and does not inherit an answer.
# - The source. In a maker's CMSIS header, the facts are the `core_cm*.h` that it includes,
#   `__FPU_PRESENT` and `__DSP_PRESENT`. In an SVD file, they are in `<cpu>`.

armv6m:
  - [m0, 'nRF51', 'nrf51.h']
  - [m0, 'STM32F0', 'stm32f0*.h']
  - [m0plus, 'ATSAM(D1[01]|D21|DA1|L2[12])', 'samd*.h, saml2*.h']
  - [m0plus, 'EFM32HG', 'efm32hg*.h']
  - [m0plus, 'MSPM0', 'mspm0*.h']
  - [m0plus, 'PY32F0', 'py32f0*.h']
  - [m0plus, 'STM32[CGLU]0', 'stm32c0*.h and so on']

armv7m:
  - [m3, 'STM32(F[12]|L1)', 'The only core of its architecture']

armv7em:
  - [m4+nofp, 'AT32(F415|F42[15]|WB415)', 'at32f415.h and so on']
  - [m4+nofp, 'nRF528(05|1[01]|20)', 'nrf52805.h and so on']
  - [m4+nofp, 'STM32WL[5E]', 'stm32wl5*.h, stm32wle*.h']
  - [m4, 'AT32(A403A|F40[2357]|F4[12]3|F43[57])', 'at32a403a.h and so on']
  - [m4, 'ATSAM(D51|E5[134])', 'samd51*.h and so on']
  - [m4, 'EFM32(GG11|PG12?)B|EFR32[BFM]G1[234]?[PV]', 'efm32*.h, efr32*.h, EFR32*.svd']
  - [m4, 'nRF528(3[23]|40)', 'nrf52.h, nrf52833.h, nrf52840.h']
  - [m4, 'PIC32CX1025SG', 'pic32cx1025sg*.h']
  - [m4, 'STM32(F3|[FGL]4|WB[135])', 'stm32f3*.h and so on']
  - [m4, 'XMC4[1-578]', 'XMC4*.svd']
  - [m7, 'STM32[FH]7', 'stm32f7*.h, stm32h7*.h']

armv8m:
  # A Cortex-M33 with neither FPU nor DSP.
  - [m3, 'MCXA1[45][23]', 'MCXA142_COMMON.h and so on']
  - [m33, 'EFM32PG2[26]|EFR32[BFM]G2[1-46]', 'efm32pg2*.h, efr32?g2*.h']
  - [m33, 'LPC55(2[68]|S16|S2[68]|S6[69])', 'LPC55*_COMMON.h']
  - [m33, 'MCXA(1[45][456]|1[678][56]|2[567][56]|577)|MCXN(236|526|947)', 'MCX*_COMMON.h']
  - [m33, 'nRF(5340|54L15|54LM20|91[56])', 'nrf5*_application.h, nrf9120.h, nrf9160.h']
  - [m33, 'STM32([HLU]5|U3|WBA[56])', 'stm32h5*.h and so on']
