# Start-up, the exception vectors, and what the firmware's Rust cannot say without assembly.

# A call rotates the register window by 4, 8 or 12, and the core raises an exception when the window
# reaches registers of an older frame. Such a frame's a0 to a3 then go below its callee's stack pointer,
# which is in \callee. Its other registers go below the place that its own caller's a0 to a3 have.
.macro save_area access, callee
  \access a0, \callee, -16
  \access a1, \callee, -12
  \access a2, \callee, -8
  \access a3, \callee, -4
.endm

.macro extra_area access, caller
  \access a4, \caller, -32
  \access a5, \caller, -28
  \access a6, \caller, -24
  \access a7, \caller, -20
.endm

.section .vectors, "ax", @progbits
.p2align 10
.Lvectors:
  save_area s32e, a5
  rfwo
.org 0x40
  save_area l32e, a5
  rfwu
.org 0x80
  save_area s32e, a9
  l32e a0, a1, -12
  extra_area s32e, a0
  rfwo
.org 0xc0
  save_area l32e, a9
  l32e a7, a1, -12
  extra_area l32e, a7
  rfwu
# The compiler makes no call that rotates by 12. Every other exception is a fault.
.irp vector, 0x100, 0x140, 0x300, 0x340, 0x3c0
.org \vector
  j .Lfault
.endr

.p2align 2
.Lvector_base: .long .Lvectors
.Lstack: .long _stack_start - 32
.Ldata: .long __sdata
.Ldata_end: .long __edata
.Ldata_image: .long __sidata
.Lmain: .long main
.Lreport: .long report_exception
# The window exceptions are on, and every interrupt is masked.
.Lstatus: .long 1 << 18 | 15

# Makes this the only frame, at the top of the stack.
.macro first_frame
  movi a0, 0
  wsr a0, windowbase
  rsync
  movi a0, 1
  wsr a0, windowstart
  l32r a0, .Lstatus
  wsr a0, ps
  rsync
  l32r a1, .Lstack
  addi a0, a1, 32
  s32e a0, a1, -12
.endm

.global _start
.type _start, @function
_start:
  first_frame
  l32r a2, .Lvector_base
  wsr a2, vecbase
  l32r a2, .Ldata
  l32r a3, .Ldata_end
  l32r a4, .Ldata_image
.Lcopy:
  beq a2, a3, .Lcopied
  l32i a5, a4, 0
  s32i a5, a2, 0
  addi a2, a2, 4
  addi a4, a4, 4
  j .Lcopy
.Lcopied:
  l32r a8, .Lmain
  callx8 a8

.Lfault:
  first_frame
  rsr a10, exccause
  rsr a11, epc1
  l32r a8, .Lreport
  callx8 a8
.size _start, . - _start

.section .text.simcall, "ax", @progbits
.p2align 2
.global simcall
simcall:
  entry a1, 32
  # LLVM's assembler does not know `simcall`.
  .byte 0x00, 0x51, 0x00
  retw

.section .text.stack_pointer, "ax", @progbits
.p2align 2
.global stack_pointer
stack_pointer:
  entry a1, 32
  addi a2, a1, 32
  retw

# The compiler calls this where other cores have a trap instruction.
.section .text.abort, "ax", @progbits
.p2align 2
.global abort
abort:
  # An illegal instruction.
  .byte 0, 0, 0
