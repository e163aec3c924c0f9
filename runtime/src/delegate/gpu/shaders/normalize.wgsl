// `(element - mean) * scale * weight + bias`, in one pass. The scales lie as the means do, and the
// biases as the weights do.

struct Parameters {
    // Strides of the elements, the means, the weights and the result.
    axes: Axes,
    quarters: Quarters,
    element_offset: u32,
    mean_offset: u32,
    weight_offset: u32,
    bias_offset: u32,
    has_weight: u32,
    has_bias: u32,
    // Of all but the means and the scales, which are `float32`.
    dtype: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(2) var<storage> means: array<u32>;
@group(0) @binding(3) var<storage> weights: array<u32>;
@group(0) @binding(4) var<storage> biases: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
// It is only read, but the bindings for reading are all taken.
@group(0) @binding(6) var<storage, read_write> scales: array<u32>;

const PER_THREAD: u32 = 4u;

fn float_of(word: u32) -> Number {
    return decode(Stored(word), p.dtype);
}

@compute @workgroup_size(GROUP)
fn normalize(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.quarters.threads {
        return;
    }
    let places = places_of(index);
    var values = vec4(0u);
    for (var i = 0u; i < PER_THREAD; i++) { // Unrolled.
        let element = float_of(elements[p.element_offset + places.offsets[0][i]]);
        let row = places.offsets[1][i];
        let column = places.offsets[2][i];
        // One that is absent has a placeholder, of which only the first word may be read.
        let weight = select(ONE, float_of(weights[p.weight_offset + column * p.has_weight]), p.has_weight != 0u);
        let bias = select(0u, float_of(biases[p.bias_offset + column * p.has_bias]), p.has_bias != 0u);
        let standard = multiply(subtract(element, means[p.mean_offset + row]), scales[row]);
        values[i] = add(multiply(standard, weight), bias);
    }
    for (var i = 0u; i < PER_THREAD; i++) { // Unrolled.
        if places.exist[i] {
            results[places.offsets[3][i]] = encode(values[i], p.dtype).x;
        }
    }
}
