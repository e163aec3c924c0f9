# The loops that `mod.rs` describes. Arguments come in a2 to a7, and every register but a0 and a1 is free.

# Names the offset of each word of a struct, as .LTYPE.FIELD. An operand that starts with one needs a `+`.
.macro fields type, names:vararg
  .set .Lnext_field, 0
  .irp name, \names
    .set .L\type\().\name, .Lnext_field
    .set .Lnext_field, .Lnext_field + 4
  .endr
.endm

# Begins a function that has so many bytes of its own, from a1 up. The 32 above them hold spilled registers.
.macro function name, bytes
  .pushsection .text.\name, "ax", @progbits
  .p2align 2
  .global \name
  .hidden \name
  .type \name, @function
\name:
.L\name:
  entry a1, 32 + \bytes
.endm

.macro end_function name
  .size \name, . - \name
  .popsection
.endm

# Repeats the code up to `end` so many times, at no cost a turn. The first instruction of a loop must not
# cross a word, so a `nop.n` may come before. `name` is the function's.
.macro repeat name, count, end
  .fill ((. - .L\name + 3) >> 1) & 1, 2, 0xf03d
  loop \count, \end
.endm

# Sets `mask` to 0xff00ff00.
.macro high_bytes mask, work
  movi \work, 0xff
  slli \mask, \work, 16
  or \mask, \mask, \work
  slli \mask, \mask, 8
.endm

# Splits a word of four weights into halves that are 256 times the weight. The first and the third go to
# `even`, and the second and the fourth stay.
.macro split even, word, mask
  slli \even, \word, 8
  and \word, \word, \mask
  and \even, \even, \mask
.endm

# ---- Staging: 3.5 instructions an input, and 5 for up to three that are left over

function __rushlight_stage, 0
  srli a7, a4, 2
  extui a4, a4, 0, 2
  addi a12, a2, 16
.Lstage_pixel:
  l32i a8, a2, 0
  mov a9, a5
  add a8, a8, a3
  beqz a7, .Lstage_rest
  repeat __rushlight_stage, a7, .Lstage_rest
  .irp at, 0, 2
    l8ui a10, a8, \at
    l8ui a11, a8, \at + 1
    sext a10, a10, 7
    sext a11, a11, 7
    s16i a10, a9, 2 * \at
    s16i a11, a9, 2 * \at + 2
  .endr
  addi a8, a8, 4
  addi a9, a9, 8
.Lstage_rest:
  beqz a4, .Lstage_next
  repeat __rushlight_stage, a4, .Lstage_next
  l8ui a10, a8, 0
  addi a8, a8, 1
  sext a10, a10, 7
  s16i a10, a9, 0
  addi a9, a9, 2
.Lstage_next:
  addi a2, a2, 4
  add a5, a5, a6
  bne a2, a12, .Lstage_pixel
  retw
end_function __rushlight_stage

# ---- Convolution: 1.44 instructions a MAC, or 2.06 if the weights are not whole aligned words
#
# A channel's weights are split into the frame, from a1 + 4 on, and then serve all four pixels.
#
#   a2          the span
#   a3, a4, a5  the channel's weights, bias and sums
#   a6, a12     the quads of inputs, and the pairs of quads
#   a7          the mask
#   a8, a9      the split weights, and the weights or the inputs
#   a10         from the last word that a pixel loads to the word before the next pixel's inputs
#   a11         0 if the weights are whole aligned words
#   m0 to m3    a quad of inputs, and its even and odd weights

fields span, staged, pixel_bytes, inputs, weights, channel_step, weight_step, bias, sums, sums_end

.macro split_word at
  l32i a14, a9, 4 * \at
  split a13, a14, a7
  s32i a13, a8, 8 * \at
  s32i a14, a8, 8 * \at + 4
.endm

# The next weight goes to the half at `at`. a15 is the step.
.macro split_byte at
  l8ui a13, a9, 0
  add a9, a9, a15
  slli a13, a13, 8
  s16i a13, a8, \at
.endm

function __rushlight_products, 528
  l32i a3, a2, +.Lspan.weights
  l32i a4, a2, +.Lspan.bias
  l32i a5, a2, +.Lspan.sums
  l32i a8, a2, +.Lspan.inputs
  l32i a9, a2, +.Lspan.channel_step
  l32i a10, a2, +.Lspan.pixel_bytes
  l32i a12, a2, +.Lspan.weight_step
  addi a6, a8, 3
  srli a6, a6, 2
  subx8 a10, a6, a10
  neg a10, a10
  addi a10, a10, -4
  or a11, a8, a9
  or a11, a11, a3
  extui a11, a11, 0, 2
  addi a12, a12, -1
  or a11, a11, a12
  srli a12, a6, 1
  high_bytes a7, a8
.Lproducts_channel:
  mov a9, a3
  addi a8, a1, 4
  bnez a11, .Lproducts_by_bytes
  bbci a6, 0, .Lproducts_by_pairs
  split_word 0
  addi a9, a9, 4
  addi a8, a8, 8
  beqz a12, .Lproducts_pixels
.Lproducts_by_pairs:
  repeat __rushlight_products, a12, .Lproducts_pixels
  split_word 0
  split_word 1
  addi a9, a9, 8
  addi a8, a8, 16
.Lproducts_pixels:
  l32i a9, a2, +.Lspan.staged
  l32i a15, a4, 0
  movi a14, 0
  addi a9, a9, -4
  .irp pixel, 0, 1, 2, 3
    mov a8, a1
    ldinc m0, a9
    ldinc m2, a8
    ldinc m3, a8
    wsr a14, acclo
    repeat __rushlight_products, a6, .Lproducts_sum_\pixel
    mula.dd.ll.ldinc m1, a9, m0, m2
    mula.dd.hl.ldinc m0, a9, m0, m3
    mula.dd.lh.ldinc m2, a8, m1, m2
    mula.dd.hh.ldinc m3, a8, m1, m3
.Lproducts_sum_\pixel:
    add a9, a9, a10
    rsr a13, acclo
    srai a13, a13, 8
    add a13, a13, a15
    s32i a13, a5, 4 * \pixel
  .endr
  l32i a8, a2, +.Lspan.channel_step
  l32i a9, a2, +.Lspan.sums_end
  addi a4, a4, 4
  addi a5, a5, 16
  add a3, a3, a8
  sub a9, a9, a5
  bnez a9, .Lproducts_channel
  retw
.Lproducts_by_bytes:
  l32i a14, a2, +.Lspan.inputs
  l32i a15, a2, +.Lspan.weight_step
  srli a13, a14, 2
  extui a14, a14, 0, 2
  beqz a13, .Lproducts_last_quad
  repeat __rushlight_products, a13, .Lproducts_last_quad
  .irp at, 0, 4, 2, 6
    split_byte \at
  .endr
  addi a8, a8, 8
.Lproducts_last_quad:
  # Zeros fill it, so whatever follows a pixel's inputs adds nothing.
  movi a13, 0
  s32i a13, a8, 0
  s32i a13, a8, 4
  beqz a14, .Lproducts_pixels
  split_byte 0
  beqi a14, 1, .Lproducts_split
  split_byte 4
  beqi a14, 2, .Lproducts_split
  split_byte 2
.Lproducts_split:
  j .Lproducts_pixels
end_function __rushlight_products

# ---- One row: 2.25 instructions a MAC, or 2.75 for weights that are not aligned
#
#   a2, a3      the word before the inputs, and their quads
#   a4, a5      the row of weights, and the step to the next
#   a6, a7      the sums and their end
#   a8, a9      the inputs and the weights
#   a10, a15    the mask, and zero
#   m0, m1      a quad of inputs

.macro add_quad
  split a11, a12, a10
  mula.da.ll m0, a11
  mula.da.hl.ldinc m0, a8, m0, a12
  mula.da.lh m1, a11
  mula.da.hh.ldinc m1, a8, m1, a12
.endm

function __rushlight_dots, 0
  high_bytes a10, a8
  addi a2, a2, -4
  movi a15, 0
.Ldots_row:
  mov a8, a2
  ldinc m0, a8
  ldinc m1, a8
  wsr a15, acclo
  extui a11, a4, 0, 2
  sub a9, a4, a11
  bnez a11, .Ldots_unaligned
  repeat __rushlight_dots, a3, .Ldots_sum
  l32i a12, a9, 0
  addi a9, a9, 4
  add_quad
.Ldots_sum:
  l32i a12, a6, 0
  add a4, a4, a5
  rsr a11, acclo
  srai a11, a11, 8
  add a11, a11, a12
  s32i a11, a6, 0
  addi a6, a6, 4
  bne a6, a7, .Ldots_row
  retw
.Ldots_unaligned:
  # Each word that this reads holds some of the row's weights.
  ssa8l a4
  l32i a13, a9, 0
  repeat __rushlight_dots, a3, .Ldots_unaligned_end
  l32i a14, a9, 4
  addi a9, a9, 4
  src a12, a14, a13
  mov a13, a14
  add_quad
.Ldots_unaligned_end:
  j .Ldots_sum
end_function __rushlight_dots

# ---- Requantization with a regular scale: 17 instructions, or 5 if a ReLU cuts the sum off
#
# It scales the sum's magnitude by halves of 16 bits. Neither it nor the multiplier is above 2^31, so the
# three lower products fit one word together.
#
#   a8, a9      the multiplier, and in the low half of a9 its high half
#   SAR         one less than the right shift
#   a11         the sum, and then the output
#   a12 to a14  work
#   a15         a struct with a `ZeroPoint`, whose offset is `zero_point`

.macro load_scale multiplier, shift
  l32i a8, \multiplier, 0
  l32i a12, \shift, 0
  extui a9, a8, 16, 16
  neg a12, a12
  addi a12, a12, -1
  ssr a12
.endm

# Sets a11 to its scaled magnitude in halves, rounded down. a13 has the top half of the lowest product.
.macro scale_magnitude
  extui a12, a11, 16, 16
  mul16u a11, a11, a9
  mul16u a14, a12, a8
  mul16u a12, a12, a9
  add a13, a13, a11
  add a13, a13, a14
  addmi a13, a13, 0x4000
  srli a13, a13, 15
  addx2 a11, a12, a13
  srl a11, a11
.endm

# A negative sum goes to the label `negative`, where `requantize_negative` stands.
.macro requantize zero_point, negative, done
  bltz a11, \negative
  mul16u a13, a11, a8
  extui a13, a13, 16, 16
  scale_magnitude
  l32i a12, a15, +\zero_point
  add a11, a11, a12
  srai a11, a11, 1
  clamps a11, a11, 7
\done:
.endm

.macro requantize_negative zero_point, done
  l32i a12, a15, +\zero_point + 4
  bge a11, a12, \done\().above_floor
  movi a11, -128
  j \done
\done\().above_floor:
  # The product's ties round up, which for its magnitude is down: that loses 1 before it is rounded.
  neg a11, a11
  mul16u a13, a11, a8
  extui a12, a13, 0, 16
  extui a13, a13, 16, 16
  addi a14, a13, -1
  moveqz a13, a14, a12
  scale_magnitude
  l32i a12, a15, +\zero_point
  addi a11, a11, 1
  sub a11, a12, a11
  srai a11, a11, 1
  clamps a11, a11, 7
  j \done
.endm

fields sums, sums, end, used_bytes, unused_bytes, multipliers, shifts, output, output_step, zero_point

#   a2, a3      the next sum and its output
#   a4, a5, a6  the channel's multiplier, shift and first output
#   a7, a10     the sums of a channel, and the step of its outputs
function __rushlight_requantize, 0
  mov a15, a2
  l32i a2, a15, +.Lsums.sums
  l32i a7, a15, +.Lsums.used_bytes
  l32i a4, a15, +.Lsums.multipliers
  l32i a5, a15, +.Lsums.shifts
  l32i a6, a15, +.Lsums.output
  l32i a10, a15, +.Lsums.output_step
  srli a7, a7, 2
.Lrequantize_channel:
  load_scale a4, a5
  mov a3, a6
  repeat __rushlight_requantize, a7, .Lrequantize_next
  l32i a11, a2, 0
  addi a2, a2, 4
  requantize .Lsums.zero_point, .Lrequantize_negative, .Lrequantized
  s8i a11, a3, 0
  add a3, a3, a10
.Lrequantize_next:
  l32i a12, a15, +.Lsums.unused_bytes
  l32i a13, a15, +.Lsums.end
  addi a4, a4, 4
  addi a5, a5, 4
  addi a6, a6, 1
  add a2, a2, a12
  bne a2, a13, .Lrequantize_channel
  retw
.Lrequantize_negative:
  requantize_negative .Lsums.zero_point, .Lrequantized
end_function __rushlight_requantize

# ---- A 3x3 depthwise layer: 26 instructions an output with a stride of 1, and requantization
#
#   a2, a3, a4  the next input, the line's end, and the step
#   a5, a6      the offsets of the two inputs beside it
#   a7          the next output
#   a12 to a14  three inputs across
#   m0 to m3    the weights, by their place along and then across. The ninth is the high half of a9.
#   ACC, a10    the sum that has one place along, and with a stride of 1 the sum that has two
#
# The others are as for requantization. The frame has the weights on their way to those registers, the bias,
# the outputs of a line, the lines that are left, and the line's first input and output.

fields frame, weights, weights_1, weights_2, weights_3, weights_4, bias, outputs, lines, input, output
fields lines, count, input, beside, beside_1, input_step, input_length, input_line_step, padding, output, pixel_end, output_step, output_length, output_line_step, weights, tap_step, side_tap_step, masks, masks_1, masks_2, bias, bias_step, multipliers, shifts, depth_multiplier, to_serve, input_zero_point, zero_point

.macro load_inputs
  add a13, a2, a5
  add a14, a2, a6
  l8ui a12, a2, 0
  l8ui a13, a13, 0
  l8ui a14, a14, 0
  add a2, a2, a4
  sext a12, a12, 7
  sext a13, a13, 7
  sext a14, a14, 7
.endm

.macro load_padding
  l32i a12, a15, +.Llines.input_zero_point
  mov a13, a12
  mov a14, a12
.endm

# Loads the first or the second `place` of a line, which may lie in the padding before it or after it.
.macro load_early place
  l32i a12, a15, +.Llines.padding
  bgei a12, \place + 1, .Lpadded_\@
  bne a2, a3, .Linside_\@
.Lpadded_\@:
  load_padding
  j .Lloaded_\@
.Linside_\@:
  load_inputs
.Lloaded_\@:
.endm

# Moves the accumulator to `register`, and starts the next sum with the first weights.
.macro start_sum register
  l32i \register, a1, +.Lframe.bias
  xsr \register, acclo
  mula.da.ll m0, a12
  mula.da.hl m0, a13
  mula.da.ll m1, a14
.endm

.macro add_middle
  mula.da.hl m1, a12
  mula.ad.ll a13, m2
  mula.ad.lh a14, m2
.endm

.macro add_last
  mula.ad.ll a12, m3
  mula.ad.lh a13, m3
  mula.aa.lh a14, a9
.endm

# Adds `step` to a field of the lines, whose value is in `register`.
.macro advance register, field, step
  addi \register, \register, \step
  s32i \register, a15, +.Llines.\field
.endm

# Loads a channel's weights, scale and bias, and moves those fields on to the next channel.
.macro load_channel
  l32i a2, a15, +.Llines.weights
  l32i a3, a15, +.Llines.tap_step
  l32i a7, a15, +.Llines.side_tap_step
  mov a8, a2
  advance a8, weights, 1
  # It sums the weights, for the zero point's share of the bias.
  movi a10, 0
  .irp across, 0, 1, 2
    l32i a11, a15, +.Llines.masks + 4 * \across
    add a13, a2, a3
    addx2 a14, a3, a2
    l8ui a12, a2, 0
    l8ui a13, a13, 0
    l8ui a14, a14, 0
    add a2, a2, a7
    .irp weight, a12, a13, a14
      sext \weight, \weight, 7
      and \weight, \weight, a11
      add a10, a10, \weight
    .endr
    s16i a12, a1, 2 * \across
    s16i a13, a1, 2 * \across + 6
    s16i a14, a1, 2 * \across + 12
  .endr
  addi a2, a1, -4
  .irp weights, m0, m1, m2, m3
    ldinc \weights, a2
  .endr
  l32i a2, a15, +.Llines.multipliers
  l32i a3, a15, +.Llines.shifts
  load_scale a2, a3
  advance a2, multipliers, 4
  advance a3, shifts, 4
  slli a14, a14, 16
  or a9, a9, a14
  l32i a2, a15, +.Llines.bias
  l32i a3, a15, +.Llines.bias_step
  l32i a12, a15, +.Llines.input_zero_point
  l32i a13, a2, 0
  mull a10, a10, a12
  add a2, a2, a3
  s32i a2, a15, +.Llines.bias
  sub a13, a13, a10
  s32i a13, a1, +.Lframe.bias
.endm

.macro slide name, stride
function \name, 48
  mov a15, a2
  l32i a4, a15, +.Llines.input_step
  l32i a5, a15, +.Llines.beside
  l32i a6, a15, +.Llines.beside_1
  l32i a12, a15, +.Llines.output_length
  l32i a13, a15, +.Llines.output_step
  quou a12, a12, a13
  s32i a12, a1, +.Lframe.outputs
.L\name\().channel:
  load_channel
  l32i a2, a15, +.Llines.input
  l32i a7, a15, +.Llines.output
  l32i a11, a15, +.Llines.count
.L\name\().line:
  l32i a3, a15, +.Llines.input_length
  s32i a11, a1, +.Lframe.lines
  s32i a2, a1, +.Lframe.input
  s32i a7, a1, +.Lframe.output
  add a3, a3, a2
  load_early 0
  start_sum a10
  .if \stride == 1
    load_early 1
    add_middle
    start_sum a10
  .endif
  l32i a11, a1, +.Lframe.outputs
  j .L\name\().outputs
  # These lie here since a branch on two registers reaches only 128 bytes.
.L\name\().padded_middle:
  load_padding
  j .L\name\().middle
  .if \stride == 2
.L\name\().padded_last:
    load_padding
    j .L\name\().last
  .endif
.L\name\().outputs:
  repeat \name, a11, .L\name\().next_line
  beq a2, a3, .L\name\().padded_middle
  load_inputs
.L\name\().middle:
  add_middle
  .if \stride == 1
    xsr a10, acclo
  .else
    beq a2, a3, .L\name\().padded_last
    load_inputs
  .endif
.L\name\().last:
  add_last
  start_sum a11
  requantize .Llines.zero_point, .L\name\().negative, .L\name\().requantized
  l32i a12, a15, +.Llines.output_step
  s8i a11, a7, 0
  add a7, a7, a12
.L\name\().next_line:
  l32i a11, a1, +.Lframe.lines
  l32i a2, a1, +.Lframe.input
  l32i a7, a1, +.Lframe.output
  l32i a12, a15, +.Llines.input_line_step
  l32i a13, a15, +.Llines.output_line_step
  addi a11, a11, -1
  add a2, a2, a12
  add a7, a7, a13
  bnez a11, .L\name\().line
  # The next channel may read the same input.
  l32i a12, a15, +.Llines.to_serve
  addi a12, a12, -1
  bnez a12, .L\name\().next_channel
  l32i a13, a15, +.Llines.input
  l32i a12, a15, +.Llines.depth_multiplier
  advance a13, input, 1
.L\name\().next_channel:
  s32i a12, a15, +.Llines.to_serve
  l32i a12, a15, +.Llines.output
  l32i a13, a15, +.Llines.pixel_end
  advance a12, output, 1
  sub a13, a13, a12
  bnez a13, .L\name\().channel
  retw
.L\name\().negative:
  requantize_negative .Llines.zero_point, .L\name\().requantized
end_function \name
.endm

slide __rushlight_slide_1, 1
slide __rushlight_slide_2, 2
