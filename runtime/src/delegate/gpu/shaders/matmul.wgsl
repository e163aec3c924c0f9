// `beta * bias + alpha * left @ right`, into a row-major result.

struct Parameters {
    extent: Extent,
    teams: Teams,
    // Each operand's strides for batch, row and column, then its offset.
    left: vec4<u32>,
    right: vec4<u32>,
    bias: vec4<u32>,
    has_bias: u32,
    alpha: f32,
    beta: f32,
}

const HAS_GAPS = false;

alias Step = u32;
alias Column = u32;

fn step_of(k: u32) -> Step {
    return k;
}

fn advance(step: Step, by: Step) -> Step {
    return step + by;
}

fn row_of(batch: u32, row: u32) -> u32 {
    return dot(vec4(batch, row, 0u, 1u), p.left);
}

fn column_of(batch: u32, column: u32) -> Column {
    return dot(vec4(batch, 0u, column, 1u), p.right);
}

fn left_at(row: u32, step: Step) -> u32 {
    return row + step * p.left.z;
}

fn right_at(column: Column, step: Step) -> u32 {
    return column + step * p.right.y;
}

fn finish(batch: u32, row: u32, column: u32, sum: f32) {
    var value = p.alpha * sum;
    if p.has_bias != 0u {
        value += p.beta * biases[dot(vec4(batch, row, column, 1u), p.bias)];
    }
    results[(batch * p.extent.rows + row) * p.extent.columns + column] = value;
}
