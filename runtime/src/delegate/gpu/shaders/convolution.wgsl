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
    teams: Teams,
    input: Image,
    weight: Image,
    output: Image,
    stride: vec4<u32>,
    padding: vec4<u32>,
    dilation: vec4<u32>,
    // The distance between the weights of two groups.
    group_stride: u32,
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

const HAS_GAPS = TRANSPOSED;

// A tap and its channel.
alias Step = vec4<u32>;

struct Column {
    // Where the first tap lies in the image, or in the strided image if the convolution is transposed.
    // A position before the image wraps to one far past it.
    corner: vec3<u32>,
    // The offset of the group's first channel.
    start: u32,
}

fn step_of(k: u32) -> Step {
    return unravel(k, p.weight.sizes);
}

fn advance(step: Step, by: Step) -> Step {
    let sizes = p.weight.sizes;
    var sum = step + by;
    sum = select(sum, sum + vec4(0u, 1u, 0u - sizes.z, 0u), sum.z >= sizes.z);
    sum = select(sum, sum + vec4(1u, 0u - sizes.y, 0u, 0u), sum.y >= sizes.y);
    return select(sum, sum + vec4(0u - sizes.x, 0u, 0u, 1u), sum.x >= sizes.x);
}

fn row_of(group: u32, row: u32) -> u32 {
    return p.weight.offset + group * p.group_stride + row * p.weight.outer;
}

fn column_of(group: u32, column: u32) -> Column {
    let output = unravel(column, p.output.sizes);
    let corner = select(output.xyz * p.stride.xyz - p.padding.xyz, output.xyz + p.padding.xyz, TRANSPOSED);
    return Column(corner, p.input.offset + output.w * p.input.outer + group * p.weight.sizes.w * p.input.strides.w);
}

fn left_at(row: u32, tap: Step) -> u32 {
    return row + dot(tap, p.weight.strides);
}

fn right_at(column: Column, tap: Step) -> u32 {
    let reach = tap.xyz * p.dilation.xyz;
    if TRANSPOSED {
        let moved = column.corner - reach;
        let position = moved / p.stride.xyz;
        let is_hit = all(position * p.stride.xyz == moved) && all(moved < vec3(0x80000000u));
        let at = column.start + dot(vec4(position, tap.w), p.input.strides);
        return select(NOWHERE, at, is_hit && all(position < p.input.sizes.xyz));
    }
    // Of these two products, one is the same for every tap and the other for every column.
    let at = column.start + dot(column.corner, p.input.strides.xyz) + dot(vec4(reach, tap.w), p.input.strides);
    return select(NOWHERE, at, all(column.corner + reach < p.input.sizes.xyz));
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
