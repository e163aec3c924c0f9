//! Convolution without staging, where each row of a window is whole chunks: for example 3x3, with
//! channels in sixteens.
//!
//! A table has the address of each chunk of each pixel, so a tile can be several rows of any stride.
//! Only the chunks that the image's left or right edge cuts are copied.
//!
//! ```text
//! scratch: | sums | table: [kernel row, chunk, pixel] | a chunk of padding | chunks that are cut |
//! ```

use core::mem::offset_of;

use super::copy::{copy, fill};
use super::products::{self, CHUNK, Tile, multiply};
use crate::layer::{Convolution, Travel, Window};
use crate::plan::helium::{PIXEL_SUMS, RowTile, fresh_rows};

const ENTRY: usize = size_of::<*const i8>();

/// Some lines of a table. A line has the entries of one row of a tile for one row of the kernel. Each
/// group of fields is in the order of the registers that hold it. Distances are in bytes.
#[repr(C)]
struct Lines {
    /// The first line's first entry.
    to: *mut *const i8,
    /// Its row of the input, which is `rows` or more in the padding.
    row: usize,
    /// From the start of that row to the first pixel's window. It is negative in the padding.
    offset: usize,
    /// The chunks in a row of a window. It is not zero.
    chunks: usize,
    rows: usize,
    input: *const i8,

    /// From one line to the next, in the table and in rows.
    to_step: usize,
    row_step: usize,
    /// How many there are. It is not zero.
    left: usize,

    /// The pixels of a line. It is not zero.
    count: usize,
    /// From one pixel's window to the next's.
    step: usize,
    /// Of an input row, less a chunk.
    length: usize,
    /// From one chunk's entries to the next's.
    pitch: usize,
    /// A chunk of padding.
    padding: *const i8,
    /// The negative of how many of the last pixels read padding.
    last: isize,
    /// How many of the others do, which are the first.
    first: usize,
}

/// Computes a layer of one group, unless it has another shape, or no row fits a tile.
///
/// # Safety
///
/// The tile has the layer's constants, and `space` bytes for its sums beside the spare ones. `input` and
/// `output` are the layer's.
#[inline(always)]
pub(super) unsafe fn try_convolve(
    tile: &mut Tile,
    shape: &Convolution,
    (input, output): (*const i8, *mut i8),
    zero_point: i8,
    space: usize,
) -> bool {
    let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
    let (count, run) = (columns.output, columns.kernel * channels);
    let height = RowTile::indirect(shape).and_then(|it| it.height(rows.output, space));
    let Some(height) = height else { return false };
    let (chunks, row_bytes, fresh) = (run / CHUNK, columns.input * channels, fresh_rows(rows));
    let (all_chunks, before, after) =
        (chunks * rows.kernel, columns.padding, columns.padding_after());
    let most = (count * height + 1) & !1;

    let table = tile.sums.wrapping_byte_add((most + 2) * PIXEL_SUMS).cast::<*const i8>();
    let padding = table.wrapping_add(most * all_chunks).cast::<i8>();
    tile.kernel = Some(products::listed);
    (tile.windows, tile.output) = (table.cast(), output);
    tile.requantizer.stride = shape.output_channels;
    let mut y = 0;
    // SAFETY: `space` holds the sums and the entries of a tile, with one more pixel, the padding, and a
    // chunk for each pixel that reads padding in each fresh line. Each entry leads to a chunk of the
    // input, of the padding or of those.
    unsafe {
        fill(padding, zero_point, CHUNK);
        loop {
            let lines = height.min(rows.output - y);
            tile.pixels = count * lines;
            let pitch = ((tile.pixels + 1) & !1) * ENTRY;
            // The tile's first row, for every row of the kernel.
            let mut part = Lines {
                to: table,
                row: rows.position(y, 0),
                offset: (before * channels).wrapping_neg(),
                chunks,
                rows: rows.input,
                input,
                to_step: chunks * pitch,
                row_step: rows.dilation,
                left: rows.kernel,
                count,
                step: columns.stride.wrapping_mul(channels),
                length: row_bytes - CHUNK,
                pitch,
                padding,
                last: -(after.min(count.saturating_sub(before)) as isize),
                first: before.min(count),
            };
            let stage = list(&mut part, padding.add(CHUNK));
            if lines > 1 {
                list_others(&mut part, table, stage, [fresh, lines - 1], rows);
            }
            if tile.pixels % 2 == 1 {
                list_spare(table.add(tile.pixels), all_chunks, pitch, padding);
            }
            tile.stride = (all_chunks - 1) * pitch + ENTRY;
            multiply(tile);
            y += lines;
            if y == rows.output {
                return true;
            }
            tile.output = tile.output.add(tile.pixels * shape.output_channels);
        }
    }
}

/// Writes the entries of so many more `lines` of a tile, once `part` has gone through its first row.
/// Only the last `fresh` rows of the kernel read input rows that are new.
///
/// # Safety
///
/// The table has room for them, and `stage` for the chunks that an edge cuts.
#[inline(always)]
unsafe fn list_others(
    part: &mut Lines,
    table: *mut *const i8,
    mut stage: *mut i8,
    [fresh, lines]: [usize; 2],
    rows: &Travel,
) {
    let (tap_entries, line) = (part.to_step, part.count * ENTRY);
    let (mut to, mut row) = (part.to, part.row.wrapping_add(rows.stride));
    (part.to_step, part.row_step) = (line, rows.stride);
    // SAFETY: both loops go back through the table, from its end to its start.
    unsafe {
        for _ in 0..fresh {
            (to, row) = (to.byte_sub(tap_entries), row.wrapping_sub(rows.dilation));
            (part.to, part.row, part.left) = (to.byte_add(line), row, lines);
            stage = list(part, stage);
        }
        // An earlier row of the kernel reads what a later one does for the line before.
        while to > table {
            to = to.byte_sub(part.pitch);
            copy(to.byte_add(fresh * tap_entries).cast(), to.byte_add(line).cast(), lines * line);
        }
    }
}

/// Gives the spare pixel after an odd number its entries.
///
/// # Safety
///
/// So many words, `pitch` bytes apart, are writable.
#[inline(never)]
unsafe fn list_spare(to: *mut *const i8, chunks: usize, pitch: usize, padding: *const i8) {
    // SAFETY: these are the words.
    (0..chunks).for_each(|chunk| unsafe { *to.byte_add(chunk * pitch) = padding });
}

/// Writes the lines, and moves `to`, `row` and `left` past them. It copies the chunks that an edge cuts to
/// `stage`, and returns their end.
///
/// Registers: r0-r9 the line, r10 the pixel at an edge, r11 its chunk's offset; q0 four entries, q1
/// their distances. The stack holds the last two fields of `lines`, and its address.
#[unsafe(naked)]
unsafe extern "C" fn list(lines: &mut Lines, stage: *mut i8) -> *mut i8 {
    assembly!(
        "push {{r4-r11, lr}}",
        "mov r2, r1",
        "mov r12, r0",
        "adds r0, #{count}",
        "ldm r0, {{r3, r4, r6-r8, r10, r11}}",
        "push {{r10-r12}}",
        "movs r0, #0",
        "vidup.u32 q1, r0, #1",
        "vmul.i32 q1, q1, r4",
        "10:",
        "ldm r12, {{r0, r1, r5, r9-r11}}",
        "cmp r1, r10",
        "bhs 7f",
        "add r10, r6, #48",
        "mla r1, r1, r10, r11",
        "1:",
        "add r10, r1, r5",
        "vadd.i32 q0, q1, r10",
        "lsl r11, r4, #2",
        "mov r10, r0",
        "dlstp.32 lr, r3",
        "2:",
        "vstrw.32 q0, [r10], #16",
        "vadd.i32 q0, q0, r11",
        "letp lr, 2b",
        "ldrd r10, lr, [sp]",
        "sub lr, r10",
        "wls lr, lr, 5f",
        "3:",
        "and r12, r3, r10, asr #31",
        "add r12, r10",
        "mla r11, r12, r4, r5",
        "add r10, #1",
        "cmp r11, r6",
        "bls 4f",
        // A chunk that starts so far before the row, or after its last whole chunk, is all padding.
        "str r8, [r0, r12, lsl #2]",
        "cmn r11, #48",
        "ble 4f",
        "adds r6, #48",
        "cmp r11, r6",
        "bge 6f",
        "str r2, [r0, r12, lsl #2]",
        "add r12, r1, r11",
        "csel r12, r12, r8, lo",
        ".rept 2",
        "vldrb.u8 q0, [r12]",
        "add r11, #16",
        "cmp r11, r6",
        "vstrb.8 q0, [r2], #16",
        "add r12, r1, r11",
        "csel r12, r12, r8, lo",
        ".endr",
        "vldrb.u8 q0, [r12]",
        "vstrb.8 q0, [r2], #16",
        "6:",
        "subs r6, #48",
        "4:",
        "le lr, 3b",
        "5:",
        "adds r5, #48",
        "add r0, r7",
        "subs r9, #1",
        "bne 1b",
        "8:",
        "ldr r12, [sp, #8]",
        "ldrd r0, r1, [r12]",
        "ldrd r10, r11, [r12, #{to_step}]",
        "ldr r5, [r12, #{left}]",
        "add r0, r10",
        "add r1, r11",
        "subs r5, #1",
        "strd r0, r1, [r12]",
        "str r5, [r12, #{left}]",
        "bne 10b",
        "mov r0, r2",
        "pop {{r1-r11, pc}}",
        // A row of padding.
        "7:",
        "vdup.32 q0, r8",
        "9:",
        "mov r10, r0",
        "dlstp.32 lr, r3",
        "2:",
        "vstrw.32 q0, [r10], #16",
        "letp lr, 2b",
        "add r0, r7",
        "subs r9, #1",
        "bne 9b",
        "b 8b",
        to_step = const offset_of!(Lines, to_step),
        left = const offset_of!(Lines, left),
        count = const offset_of!(Lines, count),
    )
}
