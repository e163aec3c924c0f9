// A convolution as a product for each group: a row for each filter, a column for each position of
// each image, and a depth of channels times taps. Nothing is unrolled in memory.

// Three spatial dimensions are in `xyz`, and channels in `w`.
struct Image {
    sizes: vec4<u32>,
    strides: vec4<u32>,
    // The stride between images, or between filters.
    outer: u32,
    offset: u32,
}

struct Parameters {
    extent: Extent,
    input: Image,
    weight: Image,
    output: Image,
    stride: vec4<u32>,
    padding: vec4<u32>,
    dilation: vec4<u32>,
    // The distance between the weights of two groups.
    group_stride: u32,
    transposed: u32,
    has_bias: u32,
    bias_offset: u32,
    bias_stride: u32,
}

// The position in `xyz` of row-major `index`, and in `w` how many whole volumes lie before it.
fn unravel(index: u32, sizes: vec4<u32>) -> vec4<u32> {
    let line = index / sizes.z;
    let plane = line / sizes.y;
    let volume = plane / sizes.x;
    return vec4(plane, line, index, volume) - vec4(vec3(volume, plane, line) * sizes.xyz, 0u);
}

fn left(group: u32, row: u32, k: u32) -> f32 {
    let start = p.weight.offset + group * p.group_stride + row * p.weight.outer;
    return lefts[start + dot(unravel(k, p.weight.sizes), p.weight.strides)];
}

fn right(group: u32, k: u32, column: u32) -> f32 {
    let tap = unravel(k, p.weight.sizes);
    let output = unravel(column, p.output.sizes);
    let reach = tap.xyz * p.dilation.xyz - p.padding.xyz;
    // A position before the image wraps to one far past it.
    var position = output.xyz * p.stride.xyz + reach;
    var inside = true;
    if p.transposed != 0u {
        let moved = output.xyz - reach;
        position = moved / p.stride.xyz;
        inside = all(position * p.stride.xyz == moved) && all(moved < vec3(0x80000000u));
    }
    if !inside || any(position >= p.input.sizes.xyz) {
        return 0.0;
    }
    let channel = group * p.weight.sizes.w + tap.w;
    return rights[p.input.offset + output.w * p.input.outer + dot(vec4(position, channel), p.input.strides)];
}

fn finish(group: u32, row: u32, column: u32, sum: f32) {
    let output = unravel(column, p.output.sizes);
    let channel = group * p.extent.rows + row;
    var value = sum;
    if p.has_bias != 0u {
        value += biases[p.bias_offset + channel * p.bias_stride];
    }
    results[output.w * p.output.outer + dot(vec4(output.xyz, channel), p.output.strides)] = value;
}
