// Unsigned integers of one or two words that order as the elements do. Both zeros have one key,
// and every NaN has the greatest, which no other float has.

struct Parameters {
    len: u32,
    offset: u32,
    words: u32,
    // These three describe an element's last word: all its bits; the sign bit, or 0 if it has
    // none; and the bits of infinity, or 0 if it is not a float.
    mask: u32,
    sign: u32,
    infinity: u32,
    is_bool: u32,
    descending: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

fn key_of(low: u32, high: u32) -> vec2<u32> {
    let size = high & ~p.sign;
    if p.is_bool != 0u {
        return vec2(0u, min(high, 1u));
    } else if p.infinity == 0u {
        return vec2(low, high ^ p.sign);
    } else if size > p.infinity || (size == p.infinity && low != 0u) {
        return vec2(~0u);
    } else if size != high && (size | low) != 0u {
        return ~vec2(low, high);
    }
    return vec2(low, size | p.sign);
}

@compute @workgroup_size(GROUP)
fn keys(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.len {
        return;
    }
    let at = (p.offset + index) * p.words;
    var key = key_of(select(0u, elements[at], p.words == 2u), elements[at + p.words - 1u]);
    key = select(key, ~key, p.descending != 0u);
    results[index * p.words] = key.x;
    results[(index + 1u) * p.words - 1u] = key.y & p.mask;
}
