// Integers and bools compute in 64 bits, and wrap when they are stored.

alias Number = Long;

const ONE: Number = Number(1u, 0u);

fn decode(stored: Stored, dtype: u32) -> Number {
    return decode_integer(stored, dtype);
}

fn encode(value: Number, dtype: u32) -> Stored {
    return encode_integer(value, dtype);
}

fn truth(condition: bool) -> Number {
    return Number(u32(condition), 0u);
}

fn is_nan(a: Number) -> bool {
    return false;
}

fn is_infinite(a: Number) -> bool {
    return false;
}

fn equal(a: Number, b: Number) -> bool {
    return all(a == b);
}

fn less(a: Number, b: Number) -> bool {
    return bitcast<i32>(a.y) < bitcast<i32>(b.y) || (a.y == b.y && a.x < b.x);
}

// An unsigned integer that orders as the number does, or in reverse.
alias Key = Long;

fn key_of(a: Number, reversed: bool) -> Key {
    return select(a, ~a, reversed) ^ Key(0u, 1u << 31u);
}

fn is_below(a: Key, b: Key) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn negate(a: Number) -> Number {
    return negate_long(a);
}

fn magnitude(a: Number) -> Number {
    return select(a, negate(a), less(a, Number()));
}

fn add(a: Number, b: Number) -> Number {
    let low = a.x + b.x;
    return Number(low, a.y + b.y + u32(low < a.x));
}

fn multiply(a: Number, b: Number) -> Number {
    // The high word of `a.x * b.x`, from products of 16-bit halves.
    let low = vec2(a.x, b.x) & vec2(0xffffu);
    let high = vec2(a.x, b.x) >> vec2(16u);
    let middle = high.x * low.y + ((low.x * low.y) >> 16u);
    let other = low.x * high.y + (middle & 0xffffu);
    let carry = high.x * high.y + (middle >> 16u) + (other >> 16u);
    return Number(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}
