// Elements of `WORDS` words, and unsigned integers that order as they do. Both zeros have one key,
// and every NaN has the greatest, which no other float has. Keys are made as they are needed, and
// never stored.

struct Encoding {
    // The first element.
    offset: u32,
    // These three describe an element's last word: its greatest value, which for a bool is 1; the sign
    // bit, or 0 if it has none; and the bits of infinity, or 0 if it is not a float.
    mask: u32,
    sign: u32,
    infinity: u32,
    @size(16) descending: u32,
}

// The low word, or 0 if there is only one; then the last word.
alias Element = vec2<u32>;
// The low word, then the high one.
alias Key = vec2<u32>;

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

fn element_at(index: u32) -> Element {
    let at = (p.encoding.offset + index) * WORDS;
    return Element(select(0u, elements[at], WORDS == 2u), elements[at + WORDS - 1u]);
}

fn put_element(index: u32, element: Element) {
    if WORDS == 2u {
        results[2u * index] = element.x;
    }
    results[(index + 1u) * WORDS - 1u] = element.y;
}

fn is_nan(element: Element) -> bool {
    let size = (element.y & ~p.encoding.sign) | min(element.x, 1u);
    return (p.encoding.infinity != 0u) & (size > p.encoding.infinity);
}

// It does not branch, so that the loads of several elements overlap.
fn key_of(element: Element) -> Key {
    let sign = p.encoding.sign;
    let is_float = p.encoding.infinity != 0u;
    let is_zero = is_float & ((element.x | (element.y & ~sign)) == 0u);
    let last = select(min(element.y, p.encoding.mask), 0u, is_zero);
    // Negative floats are in the reverse order of their bits.
    var key = vec2(element.x, last) ^ select(vec2(0u, sign), vec2(~0u), is_float & ((last & sign) != 0u));
    key = select(key, vec2(~0u), is_nan(element));
    key = select(key, ~key, p.encoding.descending != 0u) & vec2(~0u, p.encoding.mask);
    return select(Key(key.y, 0u), key, WORDS == 2u);
}

fn is_below(a: Key, b: Key) -> bool {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}
