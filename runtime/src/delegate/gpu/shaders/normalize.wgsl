// `(element - mean) * scale * weight + bias`, in one pass. The scales lie as the means do, and the
// biases as the weights do.

struct Parameters {
    // Strides of the elements, the means, the weights and the result.
    axes: Axes,
    stripes: Stripes,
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

// The stored words that one result is made of.
struct Operands {
    element: u32,
    mean: u32,
    scale: u32,
    weight: u32,
    bias: u32,
}

// An absent weight or bias has a placeholder, of which only the first word may be read.
fn operands_at(element: u32, mean: u32, weight: u32) -> Operands {
    return Operands(
        elements[p.element_offset + element],
        means[p.mean_offset + mean],
        scales[mean],
        weights[p.weight_offset + weight * p.has_weight],
        biases[p.bias_offset + weight * p.has_bias],
    );
}

fn float_of(word: u32) -> Number {
    return decode(Stored(word), p.dtype);
}

fn normalized(stored: Operands) -> Number {
    let weight = select(ONE, float_of(stored.weight), p.has_weight != 0u);
    let bias = select(0u, float_of(stored.bias), p.has_bias != 0u);
    let standard = multiply(subtract(float_of(stored.element), stored.mean), stored.scale);
    return add(multiply(standard, weight), bias);
}

@compute @workgroup_size(GROUP)
fn normalize(thread: Thread) {
    let places = places_of(thread);
    for (var stripe = 0u; reaches(places, stripe); stripe += AT_ONCE) {
        var loaded: array<Operands, AT_ONCE>;
        for (var i = 0u; i < AT_ONCE; i++) { // Unrolled.
            let at = offsets_in(places, stripe + i);
            loaded[i] = operands_at(at.x, at.y, at.z);
        }
        for (var i = 0u; i < AT_ONCE; i++) { // Unrolled.
            if reaches(places, stripe + i) {
                results[offsets_in(places, stripe + i).w] = encode(normalized(loaded[i]), p.dtype).x;
            }
        }
    }
}
