/* What mps2-an385, mps2-an386 and mps3-an547 have in common. fence.rs owns the RAM above this. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 512K
  RAM : ORIGIN = 0x20000000, LENGTH = 256K
  TESTS : ORIGIN = 0x21000000, LENGTH = 1M
}

/* The flash has no room for the tests' own code beside every kernel. */
SECTIONS
{
  .tests : { *(.text.*rushlight_board_tests*) } > TESTS
}
