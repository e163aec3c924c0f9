// `apply` on up to three broadcast operands.

struct Operand {
    // The value of an operand that is not a tensor.
    scalar: Stored,
    is_scalar: u32,
    dtype: u32,
    // The dtype that it is rounded to before use.
    meets_in: u32,
    @size(12) offset: u32,
}

struct Parameters {
    axes: Axes,
    quarters: Quarters,
    operands: array<Operand, 3>,
    dtype: u32,
    offset: u32,
}

@group(0) @binding(1) var<storage> first: array<u32>;
@group(0) @binding(2) var<storage> second: array<u32>;
@group(0) @binding(3) var<storage> third: array<u32>;
@group(0) @binding(5) var<storage, read_write> result: array<u32>;

// Four elements, by their first words and their second.
struct Four {
    low: vec4<u32>,
    high: vec4<u32>,
}

// `number` is a constant wherever this is called, so the choice costs nothing.
fn word_of(number: u32, at: u32) -> u32 {
    switch number {
        case 0u: { return first[at]; }
        case 1u: { return second[at]; }
        default: { return third[at]; }
    }
}

fn words_of(number: u32, at: vec4<u32>) -> vec4<u32> {
    return vec4(word_of(number, at.x), word_of(number, at.y), word_of(number, at.z), word_of(number, at.w));
}

fn load(number: u32, offsets: vec4<u32>) -> Four {
    let operand = p.operands[number];
    let at = operand.offset + offsets;
    if operand.is_scalar != 0u {
        return Four(operand.scalar.xxxx, operand.scalar.yyyy);
    } else if known(operand.dtype) == I64 {
        return Four(words_of(number, 2u * at), words_of(number, 2u * at + 1u));
    }
    return Four(words_of(number, at), vec4(0u));
}

fn value(number: u32, four: Four, i: u32) -> Number {
    let operand = p.operands[number];
    let own = decode(Stored(four.low[i], four.high[i]), operand.dtype);
    if known(operand.dtype) == known(operand.meets_in) {
        return own;
    }
    return decode(encode(own, operand.meets_in), operand.meets_in);
}

@compute @workgroup_size(GROUP)
fn map(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.quarters.threads {
        return;
    }
    let places = places_of(index);
    let a = load(0u, places.offsets[0]);
    let b = load(1u, places.offsets[1]);
    let c = load(2u, places.offsets[2]);
    let offsets = p.offset + places.offsets[3];
    for (var i = 0u; i < 4u; i++) {
        let stored = encode(apply(value(0u, a, i), value(1u, b, i), value(2u, c, i)), p.dtype);
        if places.exist[i] {
            let at = words(offsets[i], p.dtype);
            result[at.x] = stored.x;
            if known(p.dtype) == I64 {
                result[at.y] = stored.y;
            }
        }
    }
}
