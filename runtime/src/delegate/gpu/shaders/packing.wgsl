// Elements of 8 or 16 bits, between the host's packed form and a word for each.

struct Parameters {
    elements: u32,
    // The first element that `pack` takes.
    offset: u32,
    bits: u32,
}

@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

// A thread for each element.
@compute @workgroup_size(GROUP)
fn unpack(thread: Thread) {
    let index = thread_index(thread);
    if index < p.elements {
        let bit = index * p.bits;
        results[index] = extractBits(source[bit / 32u], bit % 32u, p.bits);
    }
}

// A thread for each packed word. The last element also fills what is left of its word.
@compute @workgroup_size(GROUP)
fn pack(thread: Thread) {
    let index = thread_index(thread);
    let first = index * select(2u, 4u, p.bits == 8u);
    if first >= p.elements {
        return;
    }
    let at = p.offset + min(first + vec4(0u, 1u, 2u, 3u), vec4(p.elements - 1u));
    var word = insertBits(source[at.x], source[at.y], p.bits, p.bits);
    if p.bits == 8u {
        word = insertBits(word, source[at.z], 16u, 8u) | (source[at.w] << 24u);
    }
    results[index] = word;
}
