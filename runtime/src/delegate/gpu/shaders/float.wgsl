// Floats compute in f32, and are held as its bits. Metal compiles with fast math, which assumes
// that no float is NaN or infinite, so every comparison and choice here is made on integers.

alias Number = u32;

const SIGN: u32 = 0x80000000u;
const ONE: u32 = 0x3f800000u;
const INFINITE: u32 = 0x7f800000u;
const NOT_A_NUMBER: u32 = 0x7fc00000u;

fn real(a: Number) -> f32 {
    return bitcast<f32>(a);
}

fn number(x: f32) -> Number {
    return bitcast<u32>(x);
}

fn truth(condition: bool) -> Number {
    return select(0u, ONE, condition);
}

fn magnitude(a: Number) -> Number {
    return a & ~SIGN;
}

fn negate(a: Number) -> Number {
    return a ^ SIGN;
}

fn is_nan(a: Number) -> bool {
    return magnitude(a) > INFINITE;
}

fn is_infinite(a: Number) -> bool {
    return magnitude(a) == INFINITE;
}

// An integer that orders as the float does, and is the same for both zeros.
fn ordinal(a: Number) -> i32 {
    return select(i32(magnitude(a)), -i32(magnitude(a)), a >= SIGN);
}

// An unsigned integer that orders as the float does, or in reverse. Either way, NaN has the greatest.
alias Key = u32;

fn key_of(a: Number, reversed: bool) -> Key {
    return select(bitcast<u32>(ordinal(select(a, negate(a), reversed))), NOT_A_NUMBER, is_nan(a)) ^ SIGN;
}

fn is_below(a: Key, b: Key) -> bool {
    return a < b;
}

fn equal(a: Number, b: Number) -> bool {
    return ordinal(a) == ordinal(b) && !is_nan(a);
}

fn less(a: Number, b: Number) -> bool {
    return ordinal(a) < ordinal(b) && !is_nan(a) && !is_nan(b);
}

fn add(a: Number, b: Number) -> Number {
    return number(real(a) + real(b));
}

fn multiply(a: Number, b: Number) -> Number {
    return number(real(a) * real(b));
}

// `value / 2^bits`, rounded to the nearest with ties to even.
fn shift_rounded(value: u32, bits: u32) -> u32 {
    return (value + (1u << (bits - 1u)) - 1u + ((value >> bits) & 1u)) >> bits;
}

fn from_half(stored: u32) -> Number {
    let size = stored & 0x7fffu;
    var bits = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    if size < 0x400u {
        bits = number(f32(size) * 0x1p-24f);
    }
    return bits | ((stored & 0x8000u) << 16u);
}

fn to_half(a: Number) -> u32 {
    let size = magnitude(a);
    var bits = 0u;
    if size >= 0x47800000u {
        bits = select(0x7c00u, 0x7e00u, is_nan(a));
    } else if size >= 0x38800000u {
        bits = shift_rounded(size - 0x38000000u, 13u);
    } else if size >= 0x33000000u {
        bits = shift_rounded((size & 0x7fffffu) | 0x800000u, 126u - (size >> 23u));
    }
    return bits | ((a >> 16u) & 0x8000u);
}

fn from_long(value: Long) -> Number {
    let size = select(value, negate_long(value), value.y >= SIGN);
    var bits = number(f32(size.x));
    if size.y != 0u {
        // The top 32 bits, and a last one that is set if any below it is, round as the whole does.
        let unused = countLeadingZeros(size.y);
        let top = (size.y << unused) | ((size.x >> 1u) >> (31u - unused));
        bits = number(f32(top | u32((size.x << unused) != 0u))) + ((32u - unused) << 23u);
    }
    return bits | (value.y & SIGN);
}

// Truncates and saturates to a signed integer of 32 or 64 bits; NaN gives zero.
fn to_long(a: Number, wide: bool) -> Long {
    let exponent = magnitude(a) >> 23u;
    if exponent < 127u || is_nan(a) {
        return Long();
    } else if exponent >= select(158u, 190u, wide) {
        let greatest = select(Long(~SIGN, 0u), Long(~0u, ~SIGN), wide);
        return select(greatest, ~greatest, a >= SIGN);
    }
    let top = (a << 8u) | SIGN;
    var size = Long(top >> (158u - exponent), 0u);
    if exponent > 158u {
        size = Long(top << (exponent - 158u), top >> (190u - exponent));
    }
    return select(size, negate_long(size), a >= SIGN);
}

fn decode(stored: Stored, dtype: u32) -> Number {
    switch known(dtype) {
        case F32: { return stored.x; }
        case F16: { return from_half(stored.x); }
        case BF16: { return stored.x << 16u; }
        default: { return from_long(decode_integer(stored, dtype)); }
    }
}

fn encode(a: Number, dtype: u32) -> Stored {
    switch known(dtype) {
        case F32: { return Stored(a); }
        case F16: { return Stored(to_half(a)); }
        case BF16: { return Stored(select(shift_rounded(a, 16u), 0x7fc0u, is_nan(a))); }
        case BOOL: { return Stored(min(magnitude(a), 1u)); }
        default: { return encode_integer(to_long(a, dtype == I64 || dtype == U32), dtype); }
    }
}
