// Pooling of f32 planes, with a thread for each result. Pairs are for rows, then columns.

struct Parameters {
    // They give a result's row and column, the start of its input plane, and its own offset.
    axes: Axes,
    sizes: vec2<i32>,
    strides: vec2<u32>,
    kernel: vec2<i32>,
    stride: vec2<i32>,
    padding: vec2<i32>,
    dilation: vec2<i32>,
    output_sizes: vec2<i32>,
    rank: u32,
    count: u32,
    offset: u32,
    counts_padding: u32,
    // What an average divides by, or 0 for its number of taps.
    divisor: f32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> positions: array<u32>;

fn fetch(plane: u32, row: i32, column: i32) -> Number {
    return elements[p.offset + plane + dot(vec2(u32(row), u32(column)), p.strides)];
}

fn window_sum(plane: u32, start: vec2<i32>, end: vec2<i32>) -> f32 {
    var sum = 0.0;
    for (var row = start.x; row < end.x; row++) {
        for (var column = start.y; column < end.y; column++) {
            sum += real(fetch(plane, row, column));
        }
    }
    return sum;
}

@compute @workgroup_size(GROUP)
fn average(thread: Thread) {
    if thread_index(thread) >= p.count {
        return;
    }
    let at = locate(thread_index(thread), 0u, p.rank);
    let corner = vec2<i32>(at.xy) * p.stride - p.padding;
    let start = max(corner, vec2(0));
    let end = min(corner + p.kernel, p.sizes);
    let padded = min(corner + p.kernel, p.sizes + p.padding) - corner;
    let taps = select(end - start, padded, p.counts_padding != 0u);
    let divisor = select(p.divisor, f32(taps.x) * f32(taps.y), p.divisor == 0.0);
    results[at.w] = divide(number(window_sum(at.z, start, end)), number(divisor));
}

@compute @workgroup_size(GROUP)
fn adaptive_average(thread: Thread) {
    if thread_index(thread) >= p.count {
        return;
    }
    let at = locate(thread_index(thread), 0u, p.rank);
    let start = vec2<i32>(at.xy) * p.sizes / p.output_sizes;
    let end = ((vec2<i32>(at.xy) + 1) * p.sizes + p.output_sizes - 1) / p.output_sizes;
    let taps = end - start;
    results[at.w] = divide(number(window_sum(at.z, start, end)), number(f32(taps.x * taps.y)));
}

// As in PyTorch, the first of equal elements wins, but the last NaN.
@compute @workgroup_size(GROUP)
fn largest(thread: Thread) {
    if thread_index(thread) >= p.count {
        return;
    }
    let at = locate(thread_index(thread), 0u, p.rank);
    let corner = vec2<i32>(at.xy) * p.stride - p.padding;
    let start = corner + (max(-corner, vec2(0)) + p.dilation - 1) / p.dilation * p.dilation;
    let end = min(corner + (p.kernel - 1) * p.dilation + 1, p.sizes);
    var best = negate(INFINITE);
    var found = start;
    for (var row = start.x; row < end.x; row += p.dilation.x) {
        for (var column = start.y; column < end.y; column += p.dilation.y) {
            let value = fetch(at.z, row, column);
            if less(best, value) || is_nan(value) {
                best = value;
                found = vec2(row, column);
            }
        }
    }
    results[at.w] = best;
    positions[at.w] = u32(found.x * p.sizes.y + found.y);
}
