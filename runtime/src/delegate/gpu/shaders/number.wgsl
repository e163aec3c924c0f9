// What floats and integers define alike.

fn is_set(a: Number) -> bool {
    return !equal(a, Number());
}

fn subtract(a: Number, b: Number) -> Number {
    return add(a, negate(b));
}

// NaN wins, as it does in `minimum`.
fn maximum(a: Number, b: Number) -> Number {
    return select(a, b, less(a, b) || is_nan(b));
}

fn minimum(a: Number, b: Number) -> Number {
    return select(a, b, less(b, a) || is_nan(b));
}
