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
    stripes: Stripes,
    operands: array<Operand, 3>,
    dtype: u32,
    offset: u32,
}

@group(0) @binding(1) var<storage> first: array<u32>;
@group(0) @binding(2) var<storage> second: array<u32>;
@group(0) @binding(3) var<storage> third: array<u32>;
@group(0) @binding(5) var<storage, read_write> result: array<u32>;

// `number` is a constant wherever this is called, so the choice costs nothing.
fn word_of(number: u32, at: u32) -> u32 {
    switch number {
        case 0u: { return first[at]; }
        case 1u: { return second[at]; }
        default: { return third[at]; }
    }
}

fn load(number: u32, offset: u32) -> Stored {
    let operand = p.operands[number];
    let at = operand.offset + offset;
    if operand.is_scalar != 0u {
        return operand.scalar;
    } else if known(operand.dtype) == I64 {
        return Stored(word_of(number, 2u * at), word_of(number, 2u * at + 1u));
    }
    return Stored(word_of(number, at), 0u);
}

fn value(number: u32, stored: Stored) -> Number {
    let operand = p.operands[number];
    let own = decode(stored, operand.dtype);
    if known(operand.dtype) == known(operand.meets_in) {
        return own;
    }
    return decode(encode(own, operand.meets_in), operand.meets_in);
}

fn store(offset: u32, operands: array<Stored, 3>) {
    let stored = encode(apply(value(0u, operands[0]), value(1u, operands[1]), value(2u, operands[2])), p.dtype);
    let at = words(p.offset + offset, p.dtype);
    result[at.x] = stored.x;
    if known(p.dtype) == I64 {
        result[at.y] = stored.y;
    }
}

@compute @workgroup_size(GROUP)
fn map(thread: Thread) {
    let places = places_of(thread);
    for (var stripe = 0u; reaches(places, stripe); stripe += AT_ONCE) {
        var loaded: array<array<Stored, 3>, AT_ONCE>;
        for (var i = 0u; i < AT_ONCE; i++) { // Unrolled.
            let at = offsets_in(places, stripe + i);
            loaded[i] = array(load(0u, at.x), load(1u, at.y), load(2u, at.z));
        }
        for (var i = 0u; i < AT_ONCE; i++) { // Unrolled.
            if reaches(places, stripe + i) {
                store(offsets_in(places, stripe + i).w, loaded[i]);
            }
        }
    }
}
