//! The cycles of a convolution on a Cortex-M55, for each layout of its windows. A tile of pixels goes
//! through all channels, and tiles are fitted to the scratch.

use rushlight_kernels::quantized::scratch::direct::runs;
use rushlight_kernels::quantized::scratch::helium::{
    CHUNK, RowTile, fresh_rows, has_fused_windows, reads_in_place, reserved,
};
use rushlight_kernels::quantized::{Axis, Convolution, Window};

use crate::cost::{
    Costs, Estimate, Scales, linear_products, narrowing, parts, pixel_narrowing, products, when,
};
use crate::kernel::row::Band;

/// The bytes of one pixel's sums.
const SUMS: usize = 32;

/// A band, with the sizes that every layout needs.
pub struct Tiles {
    costs: Costs,
    shape: Convolution,
    scales: Scales,
    /// The scratch that tiles can have.
    space: usize,
    /// The channels of a group.
    inputs: usize,
    outputs: usize,
    pixels: usize,
    depth: usize,
}

/// What is copied for all tiles: so many `pieces` of `length` bytes in so many `planes`, and bytes of padding.
#[derive(Default)]
struct Staged {
    planes: usize,
    pieces: usize,
    length: usize,
    filled: usize,
}

impl Tiles {
    pub fn of(costs: Costs, band: &Band) -> Self {
        let (shape, scales, pixels) = (band.shape(), Scales::of(band.filter()), band.pixels());
        let [inputs, outputs] =
            [shape.input_channels, shape.output_channels].map(|it| it / shape.groups);
        let space = band.scratch.saturating_sub(reserved(&shape));
        Self { costs, shape, scales, space, inputs, outputs, pixels, depth: shape.depth() }
    }

    fn narrowing(&self) -> Estimate {
        narrowing(self.costs, self.scales, self.outputs, self.shape.groups * self.pixels)
    }

    /// The products of so many `tiles`, with their staging and their requantizing.
    fn multiplying(
        &self,
        tiles: usize,
        Staged { planes, pieces, length, filled }: Staged,
    ) -> Estimate {
        let Self {
            costs, shape: Convolution { groups, .. }, scales, outputs, pixels, depth, ..
        } = *self;
        // Tiles of an even number of pixels may be summed and narrowed in one function.
        let each = parts(pixels, tiles);
        let even = (tiles - 1) * (1 - each % 2) + 1 - pixels.saturating_sub((tiles - 1) * each) % 2;
        let is_fused = has_fused_windows(depth) && outputs.is_multiple_of(8) && !scales.is_limited;
        let (fused, blocks) = (when(is_fused, groups * even), outputs.div_ceil(8));
        let (fused_blocks, vectors) = (fused * blocks, depth.div_ceil(16).clamp(2, 4));
        let slow_blocks = scales.signed_of(fused_blocks) + scales.unusual_of(fused_blocks);
        self.narrowing()
            + products(costs, [depth, outputs], pixels, tiles).times(groups as f64)
            + costs.of(
                "helium convolution",
                &[
                    ("start", 1),
                    ("groups", groups),
                    ("odd channels", groups * (outputs % 2)),
                    ("tiles", groups * tiles),
                    ("fused tiles", fused),
                    ("blocks", groups * tiles * blocks - fused_blocks),
                    ("fused blocks of 2 vectors", when(vectors == 2, fused_blocks)),
                    ("fused blocks of 3 vectors", when(vectors == 3, fused_blocks)),
                    ("fused blocks of 4 vectors", when(vectors == 4, fused_blocks)),
                    ("slow fused blocks", slow_blocks.min(fused_blocks)),
                    ("vectors of planes", groups * planes * length.div_ceil(16)),
                    ("ragged pieces", when(!length.is_multiple_of(16), groups * pieces)),
                    ("vectors of pieces", groups * pieces * length.div_ceil(16)),
                    ("filled vectors", groups * filled.div_ceil(16)),
                ],
            )
    }

    /// The general kernel: its windows lie in the input if they can, and are else staged as patches.
    pub fn general(&self) -> Estimate {
        let Self { costs, ref shape, space, pixels, depth, .. } = *self;
        if !reads_in_place(shape) {
            return self.patches();
        }
        // The last pixels are staged if a window's last vector reads beyond it.
        let stride = shape.window.columns.stride * shape.input_channels;
        let is_staged = shape.groups == 1 && depth <= 64 && !depth.is_multiple_of(16);
        let last = pixels.min(1 + space.saturating_sub(SUMS + depth) / (SUMS + stride));
        let in_input = (pixels - last).next_multiple_of((space / SUMS).max(1));
        let (staged, pieces) =
            (when(is_staged, pixels.saturating_sub(in_input).max(1)), is_staged.into());
        let staging = Staged { pieces, length: staged * stride, ..Staged::default() };
        self.multiplying(parts(pixels - staged, space / SUMS) + pieces, staging)
            + costs.of("helium convolution", &[("planning in place", 1)])
    }

    pub fn pointwise(&self) -> Estimate {
        self.multiplying(parts(self.pixels, self.space / SUMS), Staged::default())
    }

    /// The taps of a window's row that are one run of the input.
    fn together(&self) -> usize {
        let columns = &self.shape.window.columns;
        if columns.dilation == 1 && self.shape.groups == 1 { columns.kernel } else { 1 }
    }

    /// The windows of a row that the image's edges cut. Each is staged on its own.
    fn edges(&self) -> usize {
        let columns = &self.shape.window.columns;
        let [before, after] =
            [columns.padding, columns.padding_after()].map(|it| it.div_ceil(columns.stride));
        (before + after).min(columns.output - 1)
    }

    fn patches(&self) -> Estimate {
        let Convolution { window: Window { rows, columns }, groups, .. } = self.shape;
        let (most, edges, each) =
            (self.space / (SUMS + self.depth), self.edges(), columns.kernel / self.together());
        let across = parts(columns.output, most);
        let staging = Staged {
            planes: rows.output
                * each
                * (edges + across * rows.kernel.min(most).min(columns.output)),
            pieces: self.pixels * rows.kernel * each,
            length: self.together() * self.inputs,
            filled: rows.output * edges * self.depth,
        };
        let copies = groups * rows.output * (edges + across) * each;
        self.multiplying(across * parts(rows.output, most / columns.output), staging)
            + self.costs.of(
                "helium patches",
                &[("groups", groups), ("copies", copies), ("rows", groups * rows.output)],
            )
    }

    /// Strips that run along each row of outputs, or down each column.
    pub fn strips(&self, is_along_row: bool) -> Estimate {
        let Self { costs, shape, space, inputs, pixels, depth, .. } = *self;
        let Convolution { window: Window { rows, columns }, groups, .. } = shape;
        // A strip's lines each hold the taps `across`, of which so many lie `together` in the input.
        let (along, across, together): (Axis, Axis, _) =
            if is_along_row { (columns, rows, 1) } else { (rows, columns, self.together()) };
        let (line, each) = (across.kernel * inputs, across.kernel / together);
        let most = 1 + space.saturating_sub(SUMS + depth) / (SUMS + along.stride * line);
        let pieces = along.dilation.min(along.output) * parts(along.undilated_outputs(), most);
        let tiles = across.output * pieces;
        let lines = ((pixels - tiles.min(pixels)) * along.stride + tiles * along.kernel).max(1);
        // Pieces of a few bytes that follow each other in the input are scattered, 16 bytes at a time.
        let is_packed =
            is_along_row && (groups, along.dilation) == (1, 1) && inputs <= 5 && each <= 16;
        let staging = Staged {
            planes: tiles * each,
            pieces: when(!is_packed, lines * each),
            length: when(!is_packed, together * inputs),
            filled: when(across.is_padded(), lines * line / across.output),
        };
        let (packed, vectors) = (when(is_packed, tiles), parts(lines.div_ceil(tiles), 16 / inputs));
        self.multiplying(tiles, staging)
            + costs.of(
                "helium strips",
                &[
                    ("groups", groups),
                    ("pieces", groups * pieces),
                    ("tiles", groups * tiles),
                    ("packed tiles", packed),
                    ("packed taps", packed * each),
                    ("packed vectors", packed * each * vectors),
                ],
            )
    }

    /// How many tiles of whole rows there are, unless not one row fits.
    pub fn row_tiles(&self, tile: Option<RowTile>) -> Option<usize> {
        let rows = self.shape.window.rows.output;
        Some(parts(rows, tile?.height(rows, self.space)?))
    }

    pub fn spread(&self) -> Estimate {
        let (Window { rows, columns }, vectors) = (self.shape.window, self.depth.div_ceil(16));
        let tiles = self.row_tiles(RowTile::spread(&self.shape)).unwrap_or(rows.output);
        let (strips, length) = (tiles * columns.output, columns.kernel * self.inputs);
        let lines = (self.pixels - strips) * rows.stride + strips * rows.kernel;
        self.multiplying(
            tiles,
            Staged { planes: strips, pieces: lines, length, filled: lines * length },
        ) + self.costs.of(
            "helium spread strips",
            &[
                ("start", 1),
                ("tiles", tiles),
                ("edges", tiles * self.edges()),
                ("vectors of strips", strips * vectors),
                ("vectors", self.pixels * vectors),
            ],
        )
    }

    /// With a table of the windows' addresses.
    pub fn indirect(&self) -> Estimate {
        let Self {
            costs, shape: shape @ Convolution { window: Window { rows, columns }, .. }, ..
        } = *self;
        let (run, chunks) = (columns.kernel * self.inputs, self.depth / CHUNK);
        let (edges, fresh) = (columns.padding + columns.padding_after(), fresh_rows(&rows));
        let tiles = self.row_tiles(RowTile::indirect(&shape)).unwrap_or(rows.output);
        let each = columns.output * parts(rows.output, tiles);
        let pixels = rows.output * columns.output + tiles * (each % 2);
        let (lines, tall) =
            (tiles * rows.kernel + (rows.output - tiles) * fresh, (rows.output - tiles).min(tiles));
        let (pairs, blocks) =
            (shape.output_channels.div_ceil(2), shape.output_channels.div_ceil(8));
        let (kept, thirds) = (rows.kernel - fresh, run / CHUNK);
        self.narrowing()
            + costs.of(
                "helium indirect convolution",
                &[
                    ("start", 1),
                    ("tiles", tiles),
                    ("tall tiles", tall),
                    ("blocks", tiles * blocks),
                    ("pairs", pairs * tiles),
                    ("chunks of pairs", pairs * tiles * chunks),
                    ("chunks of pixels", pairs * pixels * chunks),
                    ("lines", lines),
                    ("kept chunks", tall * kept * thirds),
                    ("chunks of lines", lines * thirds),
                    ("edges", lines * edges),
                    ("chunks of edges", lines * edges * thirds),
                    ("new addresses", lines * thirds * columns.output.div_ceil(4)),
                    ("kept addresses", (rows.output - tiles) * columns.output * kept * thirds),
                ],
            )
    }
}

/// A dense convolution of a few pixels, each of which is a linear layer. In a stock call the bias is not
/// folded, so each run of inputs also sums its weights.
pub fn few_pixels(costs: Costs, band: &Band, is_folded: bool) -> Estimate {
    let (shape, scales) = (band.shape(), Scales::of(band.filter()));
    let (Window { rows, columns }, outputs) = (shape.window, shape.output_channels);
    let (pixels, pairs) = (rows.output * columns.output, outputs.div_ceil(2));
    let mut sum = costs.of(
        "helium few pixels",
        &[("start", 1), ("pixels", pixels), ("blocks", pixels * outputs.div_ceil(128))],
    );
    let lines: usize = runs(rows).map(|(height, taps)| height * taps).sum();
    for (width, taps) in runs(columns) {
        let length = taps * shape.input_channels;
        let rest = (length % 128).div_ceil(16);
        let each = match is_folded {
            true => linear_products(costs, length, outputs, 1),
            false => costs.of(
                "helium unfolded products",
                &[
                    ("start", 1),
                    ("chunks", pairs * (length / 128)),
                    ("part chunks", pairs * rest.min(1)),
                    ("last vectors", pairs * rest),
                ],
            ),
        };
        sum += each.times((lines * width) as f64);
    }
    sum + pixel_narrowing(costs, scales, outputs, pixels)
}
