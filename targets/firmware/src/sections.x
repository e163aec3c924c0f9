/* Follows the start-up crate's script, so these come last in flash. */
SECTIONS
{
  .model : ALIGN(32)
  {
    KEEP(*(.model .model.*));
    . = ALIGN(32);
    _free_flash = .;
  } > FLASH
}
