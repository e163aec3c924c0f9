// `beta * bias + alpha * left @ right`, into a row-major result.

struct Parameters {
    extent: Extent,
    // Each operand's strides for batch, row and column, then its offset.
    left: vec4<u32>,
    right: vec4<u32>,
    bias: vec4<u32>,
    has_bias: u32,
    alpha: f32,
    beta: f32,
}

fn left(batch: u32, row: u32, k: u32) -> f32 {
    return lefts[dot(vec4(batch, row, k, 1u), p.left)];
}

fn right(batch: u32, k: u32, column: u32) -> f32 {
    return rights[dot(vec4(batch, k, column, 1u), p.right)];
}

fn finish(batch: u32, row: u32, column: u32, sum: f32) {
    var value = p.alpha * sum;
    if p.has_bias != 0u {
        value += p.beta * biases[dot(vec4(batch, row, column, 1u), p.bias)];
    }
    results[(batch * p.extent.rows + row) * p.extent.columns + column] = value;
}
