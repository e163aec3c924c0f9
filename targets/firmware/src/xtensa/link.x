/* Lays out an image for QEMU's Xtensa simulator, whose loader clears all other memory. */
INCLUDE memory.x
ENTRY(_start)

_stack_start = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text :
  {
    KEEP(*(.vectors));
    . = ALIGN(4);
    *(.literal .literal.*);
    *(.text .text.*);
  } > FLASH

  .rodata : ALIGN(4)
  {
    *(.rodata .rodata.*);
    . = ALIGN(4);
  } > FLASH

  .data : ALIGN(4)
  {
    __sdata = .;
    *(.data .data.*);
    . = ALIGN(4);
    __edata = .;
  } > RAM AT > FLASH
  __sidata = LOADADDR(.data);

  .bss (NOLOAD) : ALIGN(4)
  {
    *(.bss .bss.*);
    . = ALIGN(4);
    __sheap = .;
  } > RAM
}
