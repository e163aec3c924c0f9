// Batches of f32 matrix products. Another file says where the operands and the results lie:
//
// - `Step` is a place along the depth. `step_of` makes one, and `advance` adds two without dividing.
// - `row_of` and `column_of` do the part of an address that stays the same along the depth.
// - `left_at` and `right_at` do the rest, or give `NOWHERE`. That stands for a zero or, if `HAS_GAPS`,
//   for no product at all. The two differ where the other operand is infinite or NaN.
// - `finish` writes a sum.

struct Extent {
    batches: u32,
    rows: u32,
    columns: u32,
    depth: u32,
    // Whether neighbours along the depth are neighbours in memory, for each operand.
    left_along: u32,
    @size(12) right_along: u32,
}

@group(0) @binding(1) var<storage> lefts: array<f32>;
@group(0) @binding(2) var<storage> rights: array<u32>;
@group(0) @binding(3) var<storage> biases: array<f32>;
@group(0) @binding(5) var<storage, read_write> results: array<f32>;

const NOWHERE: u32 = ~0u;
// A gap is read as a negative zero, and so a real one is read as a positive zero.
const GAP: u32 = 0x80000000u;

// These two give zero past the depth. They do not branch, so that several loads overlap.
fn left(row: u32, step: Step, is_inside: bool) -> f32 {
    return select(0.0, lefts[select(0u, left_at(row, step), is_inside)], is_inside);
}

fn right(column: Column, step: Step, is_inside: bool) -> f32 {
    let at = right_at(column, step);
    let exists = is_inside && at != NOWHERE;
    let bits = rights[select(0u, at, exists)];
    if HAS_GAPS {
        return bitcast<f32>(select(GAP, select(bits, 0u, bits == GAP), exists));
    }
    return bitcast<f32>(select(0u, bits, exists));
}

fn is_gap(value: f32) -> bool {
    return HAS_GAPS && bitcast<u32>(value) == GAP;
}
