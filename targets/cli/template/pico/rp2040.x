
/* The ROM runs the second stage of the bootloader from the start of flash. */
MEMORY { BOOT2 : ORIGIN = 0x10000000, LENGTH = 256 }
SECTIONS { .boot2 : { KEEP(*(.boot2)); } > BOOT2 } INSERT BEFORE .text;
